//! What a plan works with: it takes samples one after another, and saves the artifact in between.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use firstout_process::{CpuTicks, Keeper, Scratch, cpu_ticks};
use firstout_results::{
    Arms, Artifact, Body, Credentials, Failure, FailureCode, Outcome, PROMPT_LENGTH, Platform, ProcessRun, Protocol,
    Status, Timeouts, text,
};
use tokio::time::timeout;

use crate::bench::{Place, now};
use crate::provider::{Provider, Rules};
use crate::residence::Residence;
use crate::sample::{Launcher, Observer, Sample, Script, Slot};
use crate::sandbox::{Endpoint, Sandbox};
use crate::{Bench, BenchError, Progress, RealAccess, Subject, platform};

/// Why a plan ends before its time. A failed sample is no such reason: it is data.
pub(crate) enum Halt {
    Interrupted,
    Failed(BenchError),
}

impl From<BenchError> for Halt {
    fn from(error: BenchError) -> Self {
        Self::Failed(error)
    }
}

pub(crate) struct Harness<'a> {
    bench: &'a Bench,
    place: Place<'a>,
    scratch: Scratch,
    /// Numbers folders and prompts, at a fixed width so that no arm gets the longer path.
    serial: usize,
    /// Keepers whose trees could not be verified as gone.
    unverified: Vec<Keeper>,
    /// By the name of the subject that lives there.
    residences: HashMap<String, Residence>,
    captured_at: String,
    platform: Platform,
    artifact: Option<Artifact>,
    credentials: Credentials,
    ticks_at_start: CpuTicks,
    started: Instant,
    taken: usize,
    planned: usize,
}

impl<'a> Harness<'a> {
    pub(crate) fn new(bench: &'a Bench, place: Place<'a>, platform: Platform) -> Result<Self, BenchError> {
        let scratch = Scratch::create(&std::env::temp_dir());
        let mut credentials = Credentials::default();
        credentials.add(place.real.into_iter().flat_map(RealAccess::credentials));
        Ok(Self {
            bench,
            credentials,
            place,
            scratch: scratch.map_err(BenchError::harness("make a folder in TMPDIR"))?,
            serial: 0,
            unverified: Vec::new(),
            residences: HashMap::new(),
            captured_at: now(),
            platform,
            artifact: None,
            ticks_at_start: cpu_ticks().map_err(BenchError::harness("read the host's load"))?,
            started: Instant::now(),
            taken: 0,
            planned: 0,
        })
    }

    /// Sets how many more samples the plan may take, for the progress.
    pub(crate) fn expect(&mut self, samples: usize) {
        self.planned = self.taken + samples;
    }

    /// `subject` with an empty compile cache that nothing else uses.
    pub(crate) fn with_cache(&mut self, subject: &Subject) -> Subject {
        subject.with_compile_cache(self.new_path())
    }

    pub(crate) fn with_caches(&mut self, arms: Arms<&Subject>) -> Arms<Subject> {
        arms.map(|subject| self.with_cache(subject))
    }

    /// From now on the samples of `subject` share one home, in place of a fresh one each.
    pub(crate) fn move_in(
        &mut self,
        subject: &Subject,
        protocol: &Protocol,
        uses_spare: bool,
    ) -> Result<(), BenchError> {
        let residence = Residence::new(self.new_path(), subject, protocol, uses_spare);
        self.residences.insert(subject.variant.name.clone(), residence.map_err(BenchError::harness("prepare a home"))?);
        Ok(())
    }

    pub(crate) fn move_out(&mut self) -> Result<(), BenchError> {
        let residences = std::mem::take(&mut self.residences);
        let mut unused = residences.values().filter(|_| !self.is_tainted());
        unused.try_for_each(|it| Scratch::remove(&it.sandbox.root)).map_err(BenchError::harness("remove a home"))
    }

    pub(crate) fn mask_in_reports(&mut self, subject: &Subject) {
        self.credentials.add_all(&subject.credentials);
    }

    /// Whether a tree may still be running, in which case no further sample would be sound.
    pub(crate) fn is_tainted(&self) -> bool {
        !self.unverified.is_empty()
    }

    pub(crate) fn save(&mut self, body: Body) -> Result<(), BenchError> {
        let artifact = self.artifact.insert(Artifact::new(self.captured_at.clone(), self.platform.clone(), body));
        self.place.folder.save(artifact)
    }

    pub(crate) async fn take(&mut self, sample: Sample<'_>, slot: Slot<'_>) -> Result<ProcessRun, Halt> {
        self.take_observed(sample, slot, &mut ()).await
    }

    pub(crate) async fn take_observed(
        &mut self,
        sample: Sample<'_>,
        slot: Slot<'_>,
        observer: &mut impl Observer,
    ) -> Result<ProcessRun, Halt> {
        self.bench.interrupts.check()?;
        self.mask_in_reports(sample.subject);
        let mut run = slot.blank_run(sample.subject);
        self.report_progress(&run.label());
        let root = self.new_path();
        if let Err(failure) = self.sample_in(root.clone(), sample, &mut run, observer).await {
            run.failure.get_or_insert(failure);
        }
        if self.is_tainted() {
            run.diagnostics.deferred_temp_root = Some(root.display().to_string());
        } else if let Err(error) =
            Scratch::remove(&root).or_else(|error| if root.exists() { Err(error) } else { Ok(()) })
        {
            run.cleanup.fail(FailureCode::HarnessError.because(text!("cannot remove the sample's folder: {}", &error)));
        }
        self.taken += 1;
        // A sample that an interrupt cut short says nothing about the target.
        if !run.is_valid() {
            self.bench.interrupts.check()?;
        }
        Ok(run)
    }

    async fn sample_in(
        &mut self,
        root: PathBuf,
        sample: Sample<'_>,
        run: &mut ProcessRun,
        observer: &mut impl Observer,
    ) -> Result<(), Failure> {
        let prompts = self.prompts(sample.script);
        let (scratch, interrupts, credentials) = (&self.scratch, &self.bench.interrupts, &self.credentials);
        if let Some(residence) = self.residences.get_mut(&sample.subject.variant.name) {
            let (sandbox, ledger) = (&residence.sandbox, Some(&residence.provider.ledger));
            let launcher = Launcher { sample, sandbox, scratch, ledger, prompts: &prompts, interrupts, credentials };
            self.unverified.extend(residence.launch(&launcher, run).await?);
            residence.learn_from(run);
            return Ok(());
        }
        let settings = &sample.subject.settings;
        let rules = Rules::new(settings, matches!(sample.script, Script::Idle { .. }));
        let provider = self.place.real.is_none().then(|| Provider::start(rules, sample.protocol)).transpose()?;
        let fake = || Endpoint::Fake { url: provider.as_ref().map_or("", |provider| &provider.url) };
        let sandbox = Sandbox::new(root, settings, self.place.real.map_or_else(fake, Endpoint::Real));
        sandbox.furnish(settings)?;

        let ledger = provider.as_ref().map(|provider| &provider.ledger);
        let launcher =
            Launcher { sample, sandbox: &sandbox, scratch, ledger, prompts: &prompts, interrupts, credentials };
        self.unverified.extend(launcher.launch(run, observer).await?);

        let limit = Duration::from_millis(sample.protocol.timeouts_ms.provider_shutdown);
        if let Some(provider) = provider
            && timeout(limit, provider.stop()).await.is_err()
        {
            run.cleanup.fail(FailureCode::CleanupTimeout.because("the fake Provider did not close its sockets"));
        }
        Ok(())
    }

    fn prompts(&mut self, script: Script) -> Vec<String> {
        let turns = match script {
            Script::Turns { sessions } => sessions,
            Script::ColdAndWarm => 2,
            Script::Idle { .. } => 0,
        };
        let mut prompt = || match self.place.real {
            Some(real) => real.prompt.clone(),
            None => format!("{:x<PROMPT_LENGTH$}", format!("Reply briefly. Benchmark marker {}. ", self.new_serial())),
        };
        (0..turns).map(|_| prompt()).collect()
    }

    fn new_serial(&mut self) -> String {
        self.serial += 1;
        format!("{:06}", self.serial)
    }

    fn new_path(&mut self) -> PathBuf {
        let name = self.new_serial();
        self.scratch.path().join(name)
    }

    fn report_progress(&self, next: &str) {
        let (done, total) = (self.taken, self.planned.max(self.taken + 1));
        let time_left = (done > 0).then(|| self.started.elapsed().mul_f64((total - done) as f64 / done as f64));
        (self.bench.report)(&Progress { stage: self.place.stage, next, done, total, time_left });
    }

    /// Tries once more to end whatever is left, and publishes the result.
    pub(crate) fn finish(mut self, ending: Result<(), Halt>) -> Result<Artifact, BenchError> {
        let patience = Duration::from_millis(Timeouts::new(None).emergency_cleanup);
        let load = platform::load_since(self.ticks_at_start);
        // Each keeper goes on killing its tree, and holds the folder until it has succeeded.
        self.unverified.clear();
        let removal = format!("remove {}", self.scratch.path().display());
        let removed = self.scratch.close(patience).map_err(BenchError::harness(removal));
        let is_whole = ending.is_ok();
        let failure = if let Err(Halt::Failed(error)) = ending { Some(error) } else { None };
        let Some(mut artifact) = self.artifact else { return Err(failure.expect("a plan saves before it samples")) };
        artifact.credentials = self.credentials;
        artifact.platform.load_during_run = load;
        artifact.warnings = artifact.platform.warnings();
        artifact.conclude(if is_whole { Status::Complete } else { Status::Interrupted });
        // What failed after the last sample takes nothing from the result.
        if failure.is_some() && artifact.decision().outcome != Outcome::Invalid {
            artifact.status = Status::Complete;
        }
        artifact.warnings.extend(failure.into_iter().chain(removed.err()).map(BenchError::into_warning));
        Ok(self.place.folder.publish(artifact))
    }
}
