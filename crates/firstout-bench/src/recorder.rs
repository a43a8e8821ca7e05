//! Saves a run as it goes, so that a run that is killed loses no sample.
//!
//! Rewriting the artifact after each sample would write bytes by the square of their number. So a sample is appended
//! to a journal, and the artifact is rewritten once the journal has grown to a share of it.

use firstout_process::{CpuTicks, cpu_ticks};
use firstout_results::{Artifact, Body, Credentials, Outcome, Platform, Sample, Status, Warning};

use crate::bench::now;
use crate::{BenchError, ResultFolder, platform};

/// The artifact is rewritten when it would grow by this fraction of its samples.
const REWRITE_AT_ONE_IN: usize = 4;

pub(crate) struct Recorder<'a> {
    folder: &'a ResultFolder,
    platform: Platform,
    captured_at: String,
    ticks_at_start: CpuTicks,
    /// `None` until the plan has saved its body.
    artifact: Option<Artifact>,
    /// The samples in the artifact on disk, and those only in the journal.
    saved: usize,
    journaled: usize,
    warnings: Vec<Warning>,
    pub(crate) credentials: Credentials,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(folder: &'a ResultFolder, platform: Platform) -> Result<Self, BenchError> {
        Ok(Self {
            folder,
            platform,
            captured_at: now(),
            ticks_at_start: cpu_ticks().map_err(BenchError::harness("read the host's load"))?,
            artifact: None,
            saved: 0,
            journaled: 0,
            warnings: Vec::new(),
            credentials: Credentials::default(),
        })
    }

    pub(crate) fn body(&self) -> &Body {
        &self.artifact.as_ref().expect("a plan saves before it samples").body
    }

    /// Replaces the body.
    pub(crate) fn save(&mut self, body: Body) -> Result<(), BenchError> {
        (self.saved, self.journaled) = (body.processes().len(), 0);
        self.folder.save(self.artifact.insert(Artifact::new(self.captured_at.clone(), self.platform.clone(), body)))
    }

    pub(crate) fn record(&mut self, sample: Sample) -> Result<(), BenchError> {
        let artifact = self.artifact.as_mut().expect("a plan saves before it samples");
        self.journaled += 1;
        if self.journaled * REWRITE_AT_ONE_IN < self.saved {
            let appended = self.folder.append(self.saved + self.journaled, &sample);
            artifact.body.record(sample);
            return appended;
        }
        artifact.body.record(sample);
        self.saved += std::mem::take(&mut self.journaled);
        self.folder.save(artifact)
    }

    pub(crate) fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Concludes and writes the result. `failure` is what ended the plan, if it did not end by itself or by an interrupt.
    pub(crate) fn publish(self, status: Status, failure: Option<BenchError>) -> Result<Artifact, BenchError> {
        let Some(mut artifact) = self.artifact else { return Err(failure.expect("a plan saves before it samples")) };
        artifact.credentials = self.credentials;
        artifact.platform.load_during_run = platform::load_since(self.ticks_at_start);
        artifact.warnings = [artifact.platform.warnings(), self.warnings].concat();
        artifact.conclude(status);
        // What failed after the last sample takes nothing from the result.
        if failure.is_some() && artifact.decision().outcome != Outcome::Invalid {
            artifact.status = Status::Complete;
        }
        artifact.warnings.extend(failure.map(BenchError::into_warning));
        Ok(self.folder.publish(artifact))
    }
}
