//! The kinds of run. Each holds its plan and samples, and derives its summary from them.

mod baseline;
mod gate;
mod mine;
mod pair;
mod paired;
mod profiled;
mod range;
mod rss;
mod scale;
mod series;
mod survey;
mod tune;
mod tune_mine;

use std::collections::BTreeMap;

pub use baseline::{Baseline, BaselineGate};
pub use gate::{Check, Evidence, Experiment, Gate, GateConfig, Step, StepResult};
pub use mine::{DeclaredPart, Mine, MineConfig, NextLaunch, PartCost, PartKind, PartStatus, ServerStart, Waits};
pub use pair::{Order, Pair, Pairs, PlannedPair};
pub use paired::exploration::{
    Basis, Budget, BudgetResult, BudgetStatus, Change, ExplorationConfig, Explored, NoWork, SlowStarts, Verdict, Work,
};
pub use paired::{Design, Paired, PairedConfig, PairedMetric, StageDelta};
pub use profiled::Profiled;
pub use range::{NotInstalled, Range, RangeConfig, RangeSummary, StageChange};
pub use rss::{MemoryGate, Rss};
pub use series::{MetricSummary, Series};
pub use survey::{Survey, TargetSummary};
pub use tune::{Advice, DeclaredRemedy, Setup, Trial, Tune, TuneConfig};
pub use tune_mine::{EditState, FileEdit, Launch, RemedyFinding, RemedyTrial, TuneMine, TuneMineConfig};

use crate::{Decision, Failure, FailureCode, Outcome, Sample, Variant};

pub(crate) trait Mode {
    /// Recomputes the summary from the samples.
    fn summarize(&mut self);
    /// Adds a sample, in the place that it names.
    fn record(&mut self, sample: Sample);
    /// The pair to take next, if the mode is made of pairs and wants another.
    fn next_pair(&self) -> Option<PlannedPair> {
        None
    }
    fn variants(&self) -> Vec<&Variant>;
    fn processes(&self) -> Vec<&Sample>;
    fn decision(&self) -> &Decision;
}

stored_words! {
    /// From best to worst. A gate is as good as its worst check.
    pub enum GateStatus {
        Passed,
        NotRun,
        /// It missed, but its interval also holds values that would pass.
        Undecided,
        Failed,
        /// A sample failed.
        Invalid,
    }
}

stored! {
    /// A run that ended before its first sample.
    pub struct Fatal {
        pub config: FatalConfig,
        pub failure: Failure,
        pub summary: FatalSummary,
    }

    pub struct FatalConfig {
        pub requested_mode: Option<String>,
    }

    #[derive(Default)]
    pub struct FatalSummary {
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: Decision,
    }
}

impl GateStatus {
    fn of(passes: bool, could_pass: bool) -> Self {
        match (passes, could_pass) {
            (true, _) => Self::Passed,
            (false, true) => Self::Undecided,
            (false, false) => Self::Failed,
        }
    }

    fn outcome(self, when_passed: Outcome) -> Outcome {
        match self {
            Self::Passed => when_passed,
            Self::NotRun | Self::Undecided => Outcome::Undecided,
            Self::Failed => Outcome::Failed,
            Self::Invalid => Outcome::Invalid,
        }
    }
}

impl Fatal {
    pub fn new(requested_mode: Option<String>, failure: Failure) -> Self {
        Self { config: FatalConfig { requested_mode }, failure, summary: FatalSummary::default() }
    }
}

impl Mode for Fatal {
    fn summarize(&mut self) {
        self.summary.failures_by_code = [(self.failure.code, 1)].into();
        self.summary.decision = Decision::new(Outcome::Invalid, self.failure.message.shared());
    }

    fn record(&mut self, _: Sample) {}

    fn variants(&self) -> Vec<&Variant> {
        Vec::new()
    }

    fn processes(&self) -> Vec<&Sample> {
        Vec::new()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}

fn failures_by_code<'a>(runs: impl IntoIterator<Item = &'a Sample>) -> BTreeMap<FailureCode, usize> {
    let mut counts = BTreeMap::new();
    for failure in runs.into_iter().flat_map(Sample::failures) {
        *counts.entry(failure.code).or_default() += 1;
    }
    counts
}

/// The decision of a run in which a process failed, or which has not `finished`.
fn invalidity<'a>(runs: impl IntoIterator<Item = &'a Sample>, finished: bool) -> Option<Decision> {
    let reasons: Vec<_> = runs.into_iter().filter_map(Sample::invalid_reason).collect();
    if reasons.is_empty() {
        (!finished).then(Decision::default)
    } else {
        Some(Decision { outcome: Outcome::Invalid, reasons })
    }
}
