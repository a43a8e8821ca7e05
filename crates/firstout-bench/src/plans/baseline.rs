//! `baseline`: one target, with a cold and a warm session in each process.

use firstout_results::modes::Baseline;
use firstout_results::{Artifact, Body, Protocol, Timeouts};

use crate::bench::Place;
use crate::sample::{Sample, Script, Slot};
use crate::{Bench, BenchError, ResultFolder, Subject};

impl Bench {
    pub fn baseline(
        &self,
        subject: &Subject,
        timeouts: Timeouts,
        folder: &ResultFolder,
    ) -> Result<Artifact, BenchError> {
        self.baseline_at(subject, timeouts, folder.into())
    }

    pub(super) fn baseline_at(
        &self,
        subject: &Subject,
        timeouts: Timeouts,
        place: Place<'_>,
    ) -> Result<Artifact, BenchError> {
        self.run(place, async |harness| {
            let (subject, protocol) = (harness.with_cache(subject), Protocol::new(0, timeouts));
            let sample = Sample { subject: &subject, protocol: &protocol, script: Script::ColdAndWarm };
            let mut baseline = Baseline::new(protocol.clone(), subject.variant.clone());
            let (warmups, runs) = (baseline.config.warmup_runs, baseline.config.measured_runs);
            harness.expect(warmups + runs);
            harness.save(Body::Single(baseline.clone()))?;
            for (measured, index) in
                (1..=warmups).map(|index| (false, index)).chain((1..=runs).map(|index| (true, index)))
            {
                let run = harness
                    .take(sample, Slot { variant: &subject.variant.name, measured, index, ..Slot::default() })
                    .await?;
                let valid = run.is_valid();
                if measured { &mut baseline.runs } else { &mut baseline.warmup_runs }.push(run);
                harness.save(Body::Single(baseline.clone()))?;
                if !valid {
                    break;
                }
            }
            Ok(())
        })
    }
}
