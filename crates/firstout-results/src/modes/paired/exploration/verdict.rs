//! From the figures to the verdict, and to the budget.

use std::str::FromStr;

use super::{Change, Explored};
use crate::Outcome;
use crate::modes::scale::Scale;
use crate::stats::Finding;

stored_words! {
    pub enum Verdict {
        Slower,
        Faster,
        /// Slow starts are more frequent, and cost more than a typical start has changed.
        SlowStarts,
        /// A change of 1% is ruled out.
        NoDifference,
        Undecided,
    }

    pub enum Basis {
        Wait,
        OneCoreWait,
        Work,
    }

    pub enum BudgetStatus {
        Exceeded,
        Kept,
        Undecided,
    }
}

stored! {
    /// How much longer the wait may get.
    #[derive(Copy)]
    pub enum Budget {
        Ms(f64),
        /// Of the control's wait.
        Percent(f64),
    }

    #[derive(Copy)]
    pub struct BudgetResult {
        pub limit_ms: f64,
        pub status: BudgetStatus,
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount = |unit| text.strip_suffix(unit)?.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
        let budget = amount("%").map(Self::Percent).or_else(|| amount("ms").map(Self::Ms));
        budget.ok_or("give a percentage or milliseconds above zero, such as 2% or 30ms")
    }
}

impl Explored {
    /// With the verdict and the budget's status that its figures give.
    pub(super) fn judged(mut self, budget: Option<Budget>) -> Self {
        (self.verdict, self.basis) = self.find_verdict();
        self.budget = budget.map(|budget| self.check(budget));
        self
    }

    pub(super) fn wait_allows(&self, delta_ms: f64) -> bool {
        self.plausible_wait.is_some_and(|interval| interval.holds(delta_ms))
    }

    pub(super) fn scale(&self) -> Scale {
        Scale { wait_ms: self.wait.control_ms.abs() }
    }

    pub fn figure(&self, basis: Basis) -> Option<&Change> {
        match basis {
            Basis::Wait => Some(&self.wait),
            Basis::OneCoreWait => self.one_core_wait.as_ref(),
            Basis::Work => self.work.as_ref().map(|work| &work.total),
        }
    }

    /// The figures that may speak for the wait, the most direct first. One from a shared core may only while the more
    /// direct ones allow its value: work on a core that would be idle is no longer wait.
    pub(super) fn admissible(&self) -> impl Iterator<Item = (Basis, &Change)> {
        let is_admissible = |&(basis, change): &(Basis, &Change)| match basis {
            Basis::Wait => true,
            Basis::OneCoreWait => self.wait_allows(change.delta_ms) && !self.has_work_beside(change),
            Basis::Work => {
                self.wait_allows(change.delta_ms) && self.one_core_wait.is_some_and(|wait| wait.allows(change.delta_ms))
            }
        };
        let all = [Basis::Wait, Basis::OneCoreWait, Basis::Work].into_iter();
        all.filter_map(|basis| Some((basis, self.figure(basis)?))).filter(is_admissible)
    }

    /// Whether far more work than `one_core_wait` runs beside the wait. Some of it always delays a shared core.
    fn has_work_beside(&self, one_core_wait: &Change) -> bool {
        self.figure(Basis::Work).is_some_and(|work| {
            work.finding.moved()
                && !self.wait_allows(work.delta_ms)
                && work.delta_ms.abs() > 2.0 * one_core_wait.delta_ms.abs()
        })
    }

    /// Those of them that include sleeps, and so can rule a longer wait out.
    pub(super) fn bounding(&self) -> impl Iterator<Item = (Basis, &Change)> {
        self.admissible().filter(|(basis, _)| *basis != Basis::Work)
    }

    fn find_verdict(&self) -> (Verdict, Basis) {
        let (scale, slow_ms) = (self.scale(), self.slow_starts.suspected_ms());
        let moved = self.admissible().find(|(_, change)| change.finding.moved());
        let gain_ms = moved.map_or(0.0, |(_, change)| -change.delta_ms);
        let width = |change: &Change| change.interval().map_or(f64::INFINITY, |it| it.high_ms - it.low_ms);
        let narrowest =
            self.bounding().min_by(|a, b| width(a.1).total_cmp(&width(b.1))).unwrap_or((Basis::Wait, &self.wait));
        match moved {
            _ if self.slow_starts.more_frequent && slow_ms - gain_ms.abs() >= scale.threshold_ms() => {
                (Verdict::SlowStarts, moved.unwrap_or(narrowest).0)
            }
            Some((basis, change)) if change.finding == Finding::Slower => (Verdict::Slower, basis),
            Some((basis, _)) if slow_ms < gain_ms => (Verdict::Faster, basis),
            None if narrowest.1.finding == Finding::NoDifference && slow_ms < scale.resolution_ms() => {
                (Verdict::NoDifference, narrowest.0)
            }
            _ => (Verdict::Undecided, narrowest.0),
        }
    }

    fn check(&self, budget: Budget) -> BudgetResult {
        let limit_ms = match budget {
            Budget::Ms(ms) => ms,
            Budget::Percent(percent) => self.scale().wait_ms * percent / 100.0,
        };
        let suspected_ms = self.slow_starts.suspected_ms();
        let shown_ms = if self.slow_starts.more_frequent { suspected_ms } else { 0.0 };
        let is_over = |(_, change): (Basis, &Change)| change.low_ms.is_some_and(|low| low + shown_ms > limit_ms);
        let is_under =
            |(_, change): (Basis, &Change)| change.high_ms.is_some_and(|high| high + suspected_ms < limit_ms);
        let status = if self.admissible().any(is_over) {
            BudgetStatus::Exceeded
        } else if self.wait_may_keep(limit_ms) && self.bounding().any(is_under) {
            BudgetStatus::Kept
        } else {
            BudgetStatus::Undecided
        };
        BudgetResult { limit_ms, status }
    }

    /// One core cannot show that less runs in parallel, so it passes a budget only if the wait's estimate does too.
    pub(super) fn wait_may_keep(&self, limit_ms: f64) -> bool {
        self.wait.interval().is_some() && self.wait.delta_ms < limit_ms
    }

    pub(super) fn outcome(&self) -> Outcome {
        match (self.budget.map(|budget| budget.status), self.verdict) {
            (Some(BudgetStatus::Exceeded), _) | (None, Verdict::Slower | Verdict::SlowStarts) => Outcome::Regressed,
            (Some(BudgetStatus::Undecided), _) => Outcome::Undecided,
            (_, Verdict::Faster) => Outcome::Improved,
            (Some(BudgetStatus::Kept), _) => Outcome::Passed,
            (None, _) => Outcome::Inconclusive,
        }
    }
}
