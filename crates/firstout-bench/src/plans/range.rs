//! `measure PRESET@FROM..TO`: the rounds and pairs that the search for steps asks for.

use std::collections::BTreeMap;

use firstout_process::ReservedCore;
use firstout_results::modes::{NotInstalled, Range, RangeConfig};
use firstout_results::{Artifact, Body, Metric, Protocol, Sample, Schedule, Text};
use firstout_targets::{Release, TargetError};

use super::Exploring;
use super::pairs::{lead, new_seed};
use crate::arm::Arm;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::sample::{SampleSpec, Script};
use crate::{Bench, BenchError, ResolvedTarget, ResultFolder};

/// Each pair holds two agents in memory, which is about 1 GiB.
const MOST_PAIRS_AT_ONCE: usize = 3;

/// The releases of a range, installed.
pub struct RangePlan {
    /// Oldest first.
    targets: Vec<ResolvedTarget>,
    not_installed: Vec<NotInstalled>,
    protocol: Protocol,
    rounds: usize,
}

impl RangePlan {
    /// A release that cannot be installed is left out, as long as two others can.
    pub fn install(releases: &[Release], protocol: Protocol, rounds: usize) -> Result<Self, BenchError> {
        let mut plan = Self { targets: Vec::new(), not_installed: Vec::new(), protocol, rounds };
        for release in releases {
            match release.load() {
                Err(TargetError::Release(error))
                    if error.concerns_one_release() && plan.not_installed.len() + 2 < releases.len() =>
                {
                    plan.not_installed.push(NotInstalled { name: release.name(), reason: Text::private(error) });
                }
                loaded => plan.targets.push(ResolvedTarget::new(loaded?)?),
            }
        }
        Ok(plan)
    }
}

impl Bench {
    pub fn range(&self, plan: RangePlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let RangePlan { targets, not_installed, protocol, rounds } = plan;
        let exploring = Exploring { metric: Metric::PRIMARY, wait_only: false, budget: None, time_limit: None };
        let cores = self.cores_to_share(exploring, MOST_PAIRS_AT_ONCE);
        let range = Range::new(RangeConfig {
            protocol: protocol.clone(),
            measured_runs: rounds,
            order_seed: new_seed(),
            no_work: cores.as_ref().err().copied(),
            variants: targets.iter().map(|target| target.variant.clone()).collect(),
            not_installed,
        });
        let cores = cores.unwrap_or_default();
        self.run(folder.into(), |harness| {
            harness.recorder.save(Body::Range(range))?;
            let mut arms = BTreeMap::new();
            for target in targets {
                let name = target.variant.name.clone();
                arms.insert(name, harness.arm(SampleSpec::new(target, &protocol, Script::Turns { sessions: 1 }))?);
            }
            while let Body::Range(range) = harness.recorder.body()
                && let blanks = range.next_runs(cores.len())
                && !blanks.is_empty()
                && !harness.is_tainted
            {
                harness.expect(range.samples_left(), None);
                take(harness, &mut arms, &blanks, &cores)?;
            }
            Ok(())
        })
    }
}

fn take(
    harness: &mut Harness<'_>,
    arms: &mut BTreeMap<String, Arm>,
    blanks: &[Sample],
    cores: &[ReservedCore],
) -> Result<(), Halt> {
    let mut samples: Vec<_> = arms
        .iter_mut()
        .filter_map(|(name, arm)| Some((arm, blanks.iter().find(|blank| blank.variant == *name)?)))
        .collect();
    samples.sort_by_key(|(_, blank)| (blank.sample_index, blank.order_position));
    if blanks.iter().all(|blank| blank.schedule == Schedule::Together) {
        let lead = lead(harness.recorder.body());
        return harness.take_together(samples, cores, lead);
    }
    for (arm, blank) in samples {
        if !harness.is_tainted {
            harness.take(arm, blank)?;
        }
    }
    Ok(())
}
