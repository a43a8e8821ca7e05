//! Which kind of pair would decide something, if any.

use super::{Basis, BudgetStatus, Change, Exploration, Explored, Verdict};
use crate::stats::{Finding, Interval, betting_interval, median_deviation};
use crate::{Schedule, Stage};

/// Before a run says that all is well. They show a slow start that comes once in ten, 19 times in 20.
const MIN_STARTS: usize = 30;
/// The share of the time limit after which a verdict that stands, and names its stage, is not explained further.
const EXPLAINING_SHARE: f64 = 0.6;
/// While nothing is decided, this many pairs run together for each one in turn.
const WORK_PAIRS_PER_WAIT_PAIR: usize = 4;
/// A hint needs this little confidence to earn more pairs. It is never reported.
const HINT_ALPHA: f64 = 0.4;
/// A change shows once it is about this many median deviations of a mean.
const DEVIATIONS_TO_SHOW: f64 = 6.0;

#[derive(Clone, Copy)]
struct Wanted {
    in_turn: bool,
    together: bool,
}

impl Exploration<'_> {
    pub(in crate::modes) fn wanted_schedule(&self) -> Option<Schedule> {
        let (waits, works) = (self.paired.samples.pairs.len(), self.paired.samples.work_pairs.len());
        let most = self.paired.config.measured_pairs;
        let possible = Wanted { in_turn: waits < most, together: self.config.no_work.is_none() && works < most };
        let Some(explored) = self.look() else {
            // With a pair and no figure, the samples lack the primary metric.
            return (waits == 0).then_some(Schedule::InTurn);
        };
        let wanted = self.wanted(&explored, possible);
        match (wanted.in_turn && possible.in_turn, wanted.together && possible.together) {
            _ if self.pairs_left(1.0) < 1.0 => None,
            (true, true) if works < waits => Some(Schedule::Together),
            (true, _) => Some(Schedule::InTurn),
            (false, together) => together.then_some(Schedule::Together),
        }
    }

    fn wanted(&self, explored: &Explored, possible: Wanted) -> Wanted {
        let is_unbounded = |basis| explored.figure(basis).and_then(Change::interval).is_none();
        // A change that the pairs in turn all agree on needs only a few more of them to be shown.
        let is_near = |wait: Interval| !wait.holds(0.0) || !possible.together;
        let first = Wanted {
            in_turn: is_unbounded(Basis::Wait) && explored.plausible_wait.is_none_or(is_near),
            together: possible.together && is_unbounded(Basis::Work),
        };
        if first.in_turn || first.together {
            return first;
        }
        let is_early = explored.slow_starts.starts < MIN_STARTS;
        let is_doubted = is_unbounded(Basis::Wait) || self.hints_at_another_wait(explored);
        match (explored.budget.map(|budget| budget.status), explored.verdict) {
            (Some(BudgetStatus::Undecided), _) | (None, Verdict::Undecided) => self.to_decide(explored, possible),
            (Some(BudgetStatus::Kept), _) | (None, Verdict::NoDifference) if is_early || is_doubted => Wanted {
                in_turn: is_doubted || explored.basis == Basis::Wait || !possible.together,
                together: is_early,
            },
            (Some(BudgetStatus::Kept), _) => Wanted { in_turn: false, together: false },
            _ => self.to_explain(explored),
        }
    }

    fn to_decide(&self, explored: &Explored, possible: Wanted) -> Wanted {
        let works = self.paired.samples.work_pairs.len();
        let one_core_may_decide =
            possible.together && explored.bounding().any(|(basis, _)| basis == Basis::OneCoreWait);
        let in_turn = !one_core_may_decide
            || explored.basis == Basis::Wait
            || explored.wait.pairs * WORK_PAIRS_PER_WAIT_PAIR < works
            || explored.budget.is_some_and(|budget| !explored.wait_may_keep(budget.limit_ms))
            || self.hints_at_another_wait(explored);
        Wanted { in_turn, together: one_core_may_decide || explored.lacks_a_stage_of_work() }
    }

    /// Pairs that tell work from waiting, name the stage, and show whether the wait follows the work.
    fn to_explain(&self, explored: &Explored) -> Wanted {
        let pairs_left = self.pairs_left(EXPLAINING_SHARE);
        let change_ms = explored.figure(explored.basis).map_or(0.0, |change| change.delta_ms);
        let has_moved = matches!(explored.verdict, Verdict::Slower | Verdict::Faster);
        let in_turn = has_moved
            && if explored.basis == Basis::Wait {
                let has_moved =
                    |stage| self.wait_of_stage(stage, explored.scale()).is_some_and(|it| it.finding.moved());
                !Stage::ALL.into_iter().any(has_moved)
            } else {
                let needed =
                    (DEVIATIONS_TO_SHOW * median_deviation(&self.wait_deltas()).unwrap_or(0.0) / change_ms).powi(2);
                needed <= explored.wait.pairs as f64 + pairs_left
            };
        let is_open = |work: &Change| work.finding == Finding::TooNoisy && (!has_moved || work.allows(change_ms / 2.0));
        let has_time = pairs_left >= 1.0;
        let is_unplaced = has_moved && explored.basis != Basis::Wait && !explored.names_a_stage_of_work();
        let together = (has_time || is_unplaced) && explored.figure(Basis::Work).is_some_and(is_open)
            || explored.lacks_a_stage_of_work();
        Wanted { in_turn: in_turn && has_time, together }
    }

    /// Whether the pairs in turn suggest a change that one core does not show, as when less runs in parallel.
    fn hints_at_another_wait(&self, explored: &Explored) -> bool {
        let hint = betting_interval(&self.wait_deltas(), HINT_ALPHA).filter(|_| explored.basis != Basis::Wait);
        hint.zip(explored.one_core_wait).is_some_and(|(hint, one_core)| !hint.holds(one_core.delta_ms))
    }

    /// How many more pairs fit into this share of the time limit, at the pace so far.
    fn pairs_left(&self, share: f64) -> f64 {
        let samples = &self.paired.samples;
        let elapsed_ms = samples.processes().filter_map(|sample| sample.ended_at_ms).fold(0.0, f64::max);
        let pair_ms = 2.0 * elapsed_ms / samples.processes().count() as f64;
        let by_time = self.config.time_limit_ms.map_or(f64::INFINITY, |limit| (share * limit - elapsed_ms) / pair_ms);
        by_time.min(self.paired.config.measured_pairs as f64)
    }
}

impl Explored {
    fn lacks_a_stage_of_work(&self) -> bool {
        self.work.as_ref().is_some_and(|work| work.total.finding.moved()) && !self.names_a_stage_of_work()
    }

    fn names_a_stage_of_work(&self) -> bool {
        self.work.as_ref().is_some_and(|work| work.moved_stages().next().is_some())
    }
}
