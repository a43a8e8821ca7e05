//! `compare` and `rss`: pairs of control and candidate, for as long as the result asks for them.

use std::time::Duration;

use firstout_process::{ReservedCore, file_clock};
use firstout_results::modes::{Budget, ExplorationConfig, NoWork, Paired, PairedConfig, Rss};
use firstout_results::{Arms, Artifact, Body, Metric, NetworkKind, Protocol, Schedule, Timeouts};

use crate::arm::Arm;
use crate::bench::RunContext;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::sample::{SampleSpec, Script};
use crate::target::{require_distinct, variants};
use crate::{Bench, BenchError, ResolvedTarget, ResultFolder};

/// The arm ahead starts this share of the control's wait earlier. A shorter lead hides more of a small change, and a
/// longer one adds noise: with gemini, 3% doubles it.
const LEAD_SHARE: f64 = 0.008;

/// A checked plan for `compare`.
pub struct Comparison {
    pub(super) arms: Arms<ResolvedTarget>,
    pub(super) protocol: Protocol,
    pub(super) pairs: usize,
    /// `None` for a formal one.
    pub(super) exploring: Option<Exploring>,
    pub(super) profiles_a_regression: bool,
}

#[derive(Clone, Copy)]
pub struct Exploring {
    pub metric: Metric,
    pub wait_only: bool,
    pub budget: Option<Budget>,
    pub time_limit: Option<Duration>,
}

/// A checked plan for `rss`.
pub struct RssPlan {
    pub(super) arms: Arms<ResolvedTarget>,
    pub(super) timeouts: Timeouts,
    pub(super) pairs: usize,
    pub(super) settle_ms: u64,
}

impl Comparison {
    /// Each dwell has one number of pairs, so that a diagnostic cannot pass for a decision.
    pub fn formal(arms: Arms<ResolvedTarget>, protocol: Protocol, pairs: Option<usize>) -> Result<Self, BenchError> {
        let dwell = protocol.post_session_dwell_ms;
        let refuse = |why| {
            Err(BenchError::Plan(format!("a formal comparison {why}. For other plans, use `compare` without --formal")))
        };
        let required = match dwell {
            0 | 100 => 30,
            500 => 10,
            _ => return refuse(format!("takes a dwell of 0, 100 or 500 ms, and not {dwell}")),
        };
        if let Some(pairs) = pairs.filter(|pairs| *pairs != required) {
            return refuse(format!("at a dwell of {dwell} ms takes {required} pairs, and not {pairs}"));
        }
        require_distinct(arms.as_ref())?;
        Ok(Self { arms, protocol, pairs: required, exploring: None, profiles_a_regression: false })
    }

    pub fn exploratory(
        arms: Arms<ResolvedTarget>,
        protocol: Protocol,
        pairs: usize,
        exploring: Exploring,
    ) -> Result<Self, BenchError> {
        let metric = exploring.metric;
        for (_, target) in arms.as_ref().named() {
            if !metric.can_be_measured(target.variant.transport) {
                let name = &target.variant.name;
                return Err(BenchError::Plan(format!(
                    "the transport of {name} has no {metric}. Choose another --metric"
                )));
            }
        }
        Ok(Self { arms, protocol, pairs, exploring: Some(exploring), profiles_a_regression: false })
    }

    #[must_use]
    pub fn profiling_a_regression(self, profiles_a_regression: bool) -> Self {
        Self { profiles_a_regression, ..self }
    }
}

impl RssPlan {
    pub fn new(
        arms: Arms<ResolvedTarget>,
        timeouts: Timeouts,
        pairs: usize,
        settle_ms: u64,
    ) -> Result<Self, BenchError> {
        require_distinct(arms.as_ref())?;
        Ok(Self { arms, timeouts, pairs, settle_ms })
    }
}

/// Takes the pairs that the saved body asks for. It asks for some to run together only if there is a `core`.
pub(super) fn take_pairs(
    harness: &mut Harness<'_>,
    arms: &mut Arms<Arm>,
    core: Option<&ReservedCore>,
) -> Result<(), Halt> {
    while let Some(pair) = harness.recorder.body().next_pair() {
        let [(_, first), (_, second)] =
            pair.order.arrange(Arms { control: &mut arms.control, candidate: &mut arms.candidate });
        let [first_run, second_run] = pair.blank_samples();
        if let Some(core) = core.filter(|_| pair.schedule == Schedule::Together) {
            let lead = lead(harness.recorder.body());
            harness.take_together(vec![(first, &first_run), (second, &second_run)], &[*core], lead)?;
        } else {
            harness.take(first, &first_run)?;
            if !harness.is_tainted {
                harness.take(second, &second_run)?;
            }
        }
    }
    Ok(())
}

/// From the first pair in turn, so that it is the same for the whole run.
pub(super) fn lead(body: &Body) -> Duration {
    let first =
        body.processes().into_iter().find(|sample| sample.measured).and_then(|sample| sample.metric(Metric::PRIMARY));
    Duration::from_secs_f64(LEAD_SHARE * first.unwrap_or(0.0) / 1e3)
}

pub(super) fn two_arms(harness: &mut Harness<'_>, specs: Arms<SampleSpec>) -> Result<Arms<Arm>, BenchError> {
    Ok(Arms { control: harness.arm(specs.control)?, candidate: harness.arm(specs.candidate)? })
}

/// A fixed seed would give every run one order of the arms, with which the host's drift could line up.
pub(super) fn new_seed() -> u32 {
    getrandom::u32().expect("the system has random bytes")
}

impl Bench {
    pub fn compare(&self, plan: &Comparison, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        self.compare_at(plan, folder.into())
    }

    pub fn rss(&self, plan: &RssPlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        self.rss_at(plan, folder.into())
    }

    pub(super) fn compare_at(&self, plan: &Comparison, context: RunContext<'_>) -> Result<Artifact, BenchError> {
        let began = file_clock();
        self.run(context, |harness| {
            let is_formal = plan.exploring.is_none();
            let targets =
                plan.arms.as_ref().map(|target| if is_formal { harness.with_cache(target) } else { target.clone() });
            let mut config = PairedConfig::formal(plan.protocol.clone(), variants(targets.as_ref()), plan.pairs);
            let mut cores = Vec::new();
            if let Some(exploring @ Exploring { metric, budget, time_limit, .. }) = plan.exploring {
                let reserved = self.cores_to_share(exploring, 1);
                let time_limit_ms = time_limit.map(|limit| limit.as_secs_f64() * 1e3);
                config = config.exploring(metric, new_seed());
                let no_work = reserved.as_ref().err().copied();
                config.exploration = Some(ExplorationConfig { no_work, budget, time_limit_ms });
                cores = reserved.unwrap_or_default();
            }
            let pairs = config.warmup_pairs + plan.pairs * if cores.is_empty() { 1 } else { 2 };
            harness.expect(2 * pairs, plan.exploring.and_then(|exploring| exploring.time_limit));
            harness.recorder.save(Body::Paired(Paired::new(config)))?;
            let specs = targets.map(|target| SampleSpec::new(target, &plan.protocol, Script::Turns { sessions: 1 }));
            let mut arms = two_arms(harness, specs)?;
            take_pairs(harness, &mut arms, cores.first())?;
            if plan.profiles_a_regression {
                super::regression::explain(harness, &mut arms, began);
            }
            Ok(())
        })
    }

    /// At least one core and at most `most`, each for the pairs that run together.
    pub(super) fn cores_to_share(&self, exploring: Exploring, most: usize) -> Result<Vec<ReservedCore>, NoWork> {
        let available = std::thread::available_parallelism().map(usize::from);
        if exploring.wait_only || exploring.metric != Metric::PRIMARY {
            Err(NoWork::NotWanted)
        } else if matches!(available, Ok(1)) {
            Err(NoWork::OneCore)
        } else if self.network != NetworkKind::LoopbackOnly {
            Err(NoWork::SharedNetwork)
        } else {
            // Two runs on one machine seldom draw the same core.
            let draws = (new_seed() as usize..).take(available.unwrap_or(1).min(most));
            draws.map(|draw| ReservedCore::choose(draw).map_err(|_| NoWork::NoAffinity)).collect()
        }
    }

    pub(super) fn rss_at(&self, plan: &RssPlan, context: RunContext<'_>) -> Result<Artifact, BenchError> {
        self.run(context, |harness| {
            let (targets, protocol) =
                (plan.arms.as_ref().map(|target| harness.with_cache(target)), Protocol::new(0, plan.timeouts));
            let rss = Rss::new(protocol.clone(), variants(targets.as_ref()), plan.pairs, plan.settle_ms);
            let script = Script::Idle {
                session_counts: rss.config.session_counts,
                settle: Duration::from_millis(plan.settle_ms),
            };
            harness.expect(2 * (rss.config.warmup_pairs + plan.pairs), None);
            harness.recorder.save(Body::Rss(rss))?;
            let mut arms = two_arms(harness, targets.map(|target| SampleSpec::new(target, &protocol, script)))?;
            take_pairs(harness, &mut arms, None)
        })
    }
}
