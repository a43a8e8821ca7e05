//! `baseline`: one target, with a cold and a warm session in each process.

use firstout_results::modes::Baseline;
use firstout_results::{Artifact, Body, Protocol, Timeouts};

use crate::bench::RunContext;
use crate::sample::{SampleSpec, Script, blank_sample};
use crate::{Bench, BenchError, ResolvedTarget, ResultFolder};

impl Bench {
    pub fn baseline(
        &self,
        target: &ResolvedTarget,
        timeouts: Timeouts,
        folder: &ResultFolder,
    ) -> Result<Artifact, BenchError> {
        self.baseline_at(target, timeouts, folder.into())
    }

    pub(super) fn baseline_at(
        &self,
        target: &ResolvedTarget,
        timeouts: Timeouts,
        context: RunContext<'_>,
    ) -> Result<Artifact, BenchError> {
        self.run(context, |harness| {
            let (target, protocol) = (harness.with_cache(target), Protocol::new(0, timeouts));
            let baseline = Baseline::new(protocol.clone(), target.variant.clone());
            let (warmups, runs) = (baseline.config.warmup_runs, baseline.config.measured_runs);
            harness.expect(warmups + runs, None);
            harness.recorder.save(Body::Single(baseline))?;
            let mut arm = harness.arm(SampleSpec::new(target.clone(), &protocol, Script::ColdAndWarm))?;
            for (measured, index) in
                (1..=warmups).map(|index| (false, index)).chain((1..=runs).map(|index| (true, index)))
            {
                if !harness.take(&mut arm, &blank_sample(&target, measured, index))? {
                    break;
                }
            }
            Ok(())
        })
    }
}
