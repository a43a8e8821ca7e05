//! What `compare` does unless it is formal: it reads its figures after every pair, and takes the pair that decides most.
//!
//! Arms that run in turn show the wait that people feel, with all of the host's noise. Arms that run together on one
//! core meet the same noise, so they show far smaller changes, but of a wait in which nothing runs in parallel.

mod change;
mod schedule;
mod slow_starts;
mod verdict;
mod wording;

use std::collections::BTreeMap;

pub use change::Change;
pub use slow_starts::SlowStarts;
pub use verdict::{Basis, Budget, BudgetResult, BudgetStatus, Verdict};

use super::{Paired, PairedScopes, StageDelta};
use crate::modes::pair::values;
use crate::modes::scale::Scale;
use crate::stats::{ALPHA, Distribution, Interval, median};
use crate::{Metric, Milestone, Sample, Stage};

/// Before their range may stand for the wait's interval. Each further one only widens it, so few are the stricter test.
const MIN_PAIRS_IN_TURN: usize = 3;

/// How the chance of a false claim is shared among all that a report may claim. The shares add up to 1.
mod share {
    pub(super) const WAIT: f64 = 0.25;
    pub(super) const ONE_CORE_WAIT: f64 = 0.2;
    pub(super) const WORK: f64 = 0.2;
    pub(super) const WORK_STAGES: f64 = 0.2;
    pub(super) const WAIT_STAGES: f64 = 0.07;
    pub(super) const SLOW_STARTS: f64 = 0.05;
    pub(super) const OTHER_METRICS: f64 = 0.03;
}

stored! {
    #[derive(Copy)]
    pub struct ExplorationConfig {
        /// Null if work is measured.
        pub no_work: Option<NoWork>,
        pub budget: Option<Budget>,
        /// No pair is begun that would end later.
        pub time_limit_ms: Option<f64>,
    }

    /// What an exploration adds to a comparison's summary.
    pub struct Explored {
        /// The primary metric, from the pairs that ran in turn.
        pub wait: Change,
        /// What a figure from one core must lie in to speak for the wait: the wait's interval, or while that is
        /// unbounded, the range of its deltas. Null with too few of them.
        pub plausible_wait: Option<Interval>,
        /// CPU time until first output, from the pairs that ran together.
        pub work: Option<Work>,
        /// The time to first output in those pairs. Unlike work, it includes sleeps.
        pub one_core_wait: Option<Change>,
        pub slow_starts: SlowStarts,
        pub verdict: Verdict,
        /// The figure that the verdict rests on.
        pub basis: Basis,
        pub budget: Option<BudgetResult>,
    }

    pub struct Work {
        #[serde(flatten)]
        pub total: Change,
        pub stages: BTreeMap<Stage, Change>,
    }
}

stored_words! {
    /// Why no pair runs together.
    pub enum NoWork {
        OneCore,
        NoAffinity,
        /// Without networks of their own, the arms would share ports.
        SharedNetwork,
        /// `--wait-only`, or a primary metric of the user's choice.
        NotWanted,
    }
}

pub(super) struct Exploration<'a> {
    paired: &'a Paired,
    config: ExplorationConfig,
}

impl<'a> Exploration<'a> {
    pub(super) fn of(paired: &'a Paired) -> Option<Self> {
        Some(Self { paired, config: paired.config.exploration? })
    }

    /// `None` before the first pair in turn.
    fn scale(&self) -> Option<Scale> {
        let waits = self.paired.samples.values(|sample| sample.metric(self.paired.config.primary_metric));
        Some(Scale { wait_ms: median(waits.iter().map(|(_, arms)| arms.control))?.abs() })
    }

    fn in_turn(&self, figure: impl Fn(&Sample) -> Option<f64>, share: f64, scale: Scale) -> Option<Change> {
        Change::of(&self.paired.samples.values(figure), ALPHA * share, scale)
    }

    fn together(&self, figure: impl Fn(&Sample) -> Option<f64>, share: f64, scale: Scale) -> Option<Change> {
        Change::without_lead(&values(&self.paired.samples.work_pairs, figure), ALPHA * share, scale)
    }

    fn wait_deltas(&self) -> Vec<f64> {
        self.paired.samples.deltas(|sample| sample.metric(self.paired.config.primary_metric))
    }

    fn wait_of_stage(&self, stage: Stage, scale: Scale) -> Option<Change> {
        // A sample with the fake Provider has every stage but one.
        let share = share::WAIT_STAGES / (Stage::ALL.len() - 1) as f64;
        self.in_turn(|sample| stage.of(sample, sample.sessions.first()?), share, scale.for_stages())
    }

    /// Half is shared equally, and half by the stages' work in the first pair, since more work brings more noise.
    /// The weights add up to 1, never change, and say nothing of which arm is slower.
    fn weight_of_stage(&self, stage: Stage) -> f64 {
        let first = &self.paired.samples.work_pairs[..1];
        let work = |stage: Stage| -> f64 {
            let both =
                values(first, |sample| stage.cpu_ms(sample)).into_iter().map(|(_, arms)| arms.control + arms.candidate);
            both.sum::<f64>().max(0.0)
        };
        let total = Stage::OF_WORK.into_iter().map(work).sum::<f64>().max(f64::MIN_POSITIVE);
        f64::midpoint(1.0 / Stage::OF_WORK.len() as f64, work(stage) / total)
    }

    fn look(&self) -> Option<Explored> {
        let (primary, scale, samples) = (self.paired.config.primary_metric, self.scale()?, &self.paired.samples);
        let wait = self.in_turn(|sample| sample.metric(primary), share::WAIT, scale)?;
        let one_core_wait = self.together(|sample| sample.metric(primary), share::ONE_CORE_WAIT, scale);
        let work = self.together(|sample| Milestone::FirstOutput.cpu_ms(sample), share::WORK, scale).map(|total| {
            let of_stage = |stage: Stage| {
                let share = share::WORK_STAGES * self.weight_of_stage(stage);
                Some((stage, self.together(|sample| stage.cpu_ms(sample), share, scale.for_stages())?))
            };
            Work { total, stages: Stage::OF_WORK.into_iter().filter_map(of_stage).collect() }
        });
        let schedules =
            [&samples.pairs, &samples.work_pairs].map(|pairs| values(pairs, |sample| sample.metric(primary)));
        let slow_starts = SlowStarts::of(&schedules, ALPHA * share::SLOW_STARTS, scale);
        let deltas = Distribution::of(self.wait_deltas()).filter(|deltas| deltas.count >= MIN_PAIRS_IN_TURN);
        let plausible_wait =
            wait.interval().or(deltas.map(|deltas| Interval { low_ms: deltas.min, high_ms: deltas.max }));
        let (verdict, basis) = (Verdict::Undecided, Basis::Wait);
        let figures = Explored { wait, plausible_wait, work, one_core_wait, slow_starts, verdict, basis, budget: None };
        Some(figures.judged(self.config.budget))
    }

    /// Also replaces the intervals and findings of the metrics and stages, so that all of them hold together.
    pub(super) fn summarize(
        &self,
        metrics: &mut BTreeMap<Metric, PairedScopes>,
        stages: &mut BTreeMap<Stage, StageDelta>,
    ) -> Option<Explored> {
        let (explored, scale) = (self.look()?, self.scale()?);
        for (metric, scopes) in metrics {
            let share = share::OTHER_METRICS / (Metric::ALL.len() - 1) as f64;
            let is_primary = *metric == self.paired.config.primary_metric;
            let change =
                if is_primary { explored.wait } else { self.in_turn(|sample| sample.metric(*metric), share, scale)? };
            for compared in scopes.by_session.values_mut().chain([&mut scopes.all]) {
                (compared.sequence_ci95, compared.finding, compared.pairs_to_decide) =
                    (change.interval(), change.finding, None);
            }
        }
        for (stage, delta) in stages {
            let change = self.wait_of_stage(*stage, scale)?;
            (delta.joint_ci95, delta.finding, delta.pairs_to_decide) = (change.interval(), change.finding, None);
        }
        Some(explored)
    }
}
