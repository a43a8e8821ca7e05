//! `gate`: runs the experiments that the decision tree asks for, each into a folder of its own.

use firstout_results::modes::{Evidence, Experiment, Gate, GateConfig, GateStatus, PairedConfig, Rss};
use firstout_results::{Arms, Artifact, Body, Platform, Protocol, Status, Timeouts, Warning};

use super::{Comparison, RssPlan};
use crate::bench::{RunContext, now};
use crate::target::{require_distinct, variants};
use crate::{Bench, BenchError, RealAccess, ResolvedTarget, ResultFolder, read_artifact};

/// A checked plan for `gate`.
pub struct GatePlan {
    arms: Arms<ResolvedTarget>,
    timeouts: Timeouts,
    settle_ms: u64,
    real: Option<RealAccess>,
}

impl GatePlan {
    pub fn new(
        arms: Arms<ResolvedTarget>,
        timeouts: Timeouts,
        settle_ms: u64,
        real: Option<RealAccess>,
    ) -> Result<Self, BenchError> {
        require_distinct(arms.as_ref())?;
        if real.is_some() {
            RealAccess::check(&arms.control).and(RealAccess::check(&arms.candidate))?;
        }
        Ok(Self { arms, timeouts, settle_ms, real })
    }

    /// Prompts that go to the real Provider if every earlier gate passes, warm-ups included.
    pub fn paid_requests(&self) -> Option<usize> {
        let scenarios = [Experiment::RealDwell100, Experiment::RealDwell0].into_iter().filter_map(Experiment::scenario);
        self.real.as_ref().map(|_| scenarios.map(|(_, pairs)| 2 * (PairedConfig::WARMUP_PAIRS + pairs)).sum())
    }

    /// A gate that was cut short, or that lacks only its real Provider.
    pub fn can_resume(earlier: &Artifact) -> bool {
        let Body::Gate(gate) = &earlier.body else { return false };
        earlier.status != Status::Complete || gate.stopping_step().is_some_and(|step| step.status == GateStatus::NotRun)
    }

    fn config(&self) -> GateConfig {
        GateConfig {
            timeouts_ms: self.timeouts,
            settle_ms: self.settle_ms,
            real_provider: self.real.as_ref().map(|real| real.provider.clone()),
            variants: variants(self.arms.as_ref()),
        }
    }

    /// Takes over the finished experiments of `earlier`, if it measured the same things on the same machine.
    fn resume(
        gate: &mut Gate,
        earlier: &Artifact,
        platform: &Platform,
        folder: &ResultFolder,
    ) -> Result<Vec<(Experiment, Artifact)>, BenchError> {
        let Body::Gate(old) = &earlier.body else { return Ok(Vec::new()) };
        let identities = |config: &GateConfig| config.variants.as_ref().map(|variant| variant.sha256.clone());
        let changed = if identities(&old.config) != identities(&gate.config) {
            Some("a target")
        } else if !earlier.platform.is_same_host(platform) || earlier.harness_version != env!("CARGO_PKG_VERSION") {
            Some("the host")
        } else {
            let (was, is) = (&old.config, &gate.config);
            let has_paid = old.experiments.keys().any(|experiment| experiment.is_real());
            let same = (was.timeouts_ms, was.settle_ms) == (is.timeouts_ms, is.settle_ms);
            (!same || (has_paid && was.real_provider != is.real_provider)).then_some("an option")
        };
        if let Some(changed) = changed {
            let why = format!("holds an unfinished gate that cannot be resumed, because {changed} has changed");
            return Err(BenchError::Occupied { path: folder.path().into(), why });
        }
        gate.experiments.clone_from(&old.experiments);
        old.experiments
            .iter()
            .map(|(experiment, name)| Ok((*experiment, read_artifact(&folder.path().join(name))?)))
            .collect()
    }
}

impl Bench {
    pub fn gate(&self, plan: &GatePlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let earlier = folder.earlier.as_ref();
        let (platform, mut gate) = (self.platform(false)?, Gate::new(plan.config()));
        let mut finished = earlier
            .map(|earlier| GatePlan::resume(&mut gate, earlier, &platform, folder))
            .transpose()?
            .unwrap_or_default();
        let captured_at = earlier.map_or_else(now, |earlier| earlier.captured_at.clone());
        let (mut interrupted, mut unfinished_warnings) = (false, Vec::new());
        loop {
            let evidence: Evidence =
                finished.iter().map(|(experiment, result)| (*experiment, result.body.clone())).collect();
            let wanted = gate.evaluate(&evidence);
            let mut artifact = Artifact::new(captured_at.clone(), platform.clone(), Body::Gate(gate.clone()));
            for (_, result) in &finished {
                artifact.credentials.add_all(&result.credentials);
            }
            artifact.warnings.append(&mut unfinished_warnings);
            for warning in finished.iter().flat_map(|(_, result)| &result.warnings) {
                if !artifact
                    .warnings
                    .iter()
                    .any(|known| std::mem::discriminant(known) == std::mem::discriminant(warning))
                {
                    artifact.warnings.push(warning.clone());
                }
            }
            let Some(experiment) = wanted.filter(|_| !interrupted) else {
                artifact.conclude(if interrupted { Status::Interrupted } else { Status::Complete });
                return Ok(folder.publish(artifact));
            };
            folder.save(&artifact)?;
            // An unfinished attempt keeps its folder, and counts for nothing.
            let own_folder = ResultFolder::numbered(folder.path(), &experiment.name())?;
            let result = self.experiment(plan, experiment, &own_folder)?;
            interrupted = result.status == Status::Interrupted;
            if interrupted {
                unfinished_warnings = result.warnings.into_iter().filter(Warning::is_harness_failure).collect();
            } else {
                gate.experiments
                    .insert(experiment, own_folder.path().file_name().unwrap_or_default().to_string_lossy().into());
                finished.push((experiment, result));
            }
        }
    }

    fn experiment(
        &self,
        plan: &GatePlan,
        experiment: Experiment,
        folder: &ResultFolder,
    ) -> Result<Artifact, BenchError> {
        let (name, arms, timeouts) = (experiment.name(), plan.arms.clone(), plan.timeouts);
        let context =
            RunContext { folder, stage: Some(&name), real: plan.real.as_ref().filter(|_| experiment.is_real()) };
        match experiment.scenario() {
            Some((dwell_ms, pairs)) => {
                let fake = Protocol::new(dwell_ms, timeouts);
                let protocol = context.real.map_or_else(|| fake.clone(), |real| real.adapt(&fake));
                self.compare_at(
                    &Comparison { arms, protocol, pairs, exploring: None, profiles_a_regression: false },
                    context,
                )
            }
            None if experiment == Experiment::Baseline => self.baseline_at(&arms.control, timeouts, context),
            None => {
                self.rss_at(&RssPlan { arms, timeouts, pairs: Rss::DEFAULT_PAIRS, settle_ms: plan.settle_ms }, context)
            }
        }
    }
}
