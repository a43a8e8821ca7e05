//! `profile`: where the time of one start goes.

use std::collections::BTreeMap;

use super::{Mode, failures_by_code, invalidity};
use crate::timeline::{Cost, Timeline};
use crate::{Decision, FailureCode, Outcome, ProcessRun, Protocol, Variant, words};

stored! {
    pub struct Profiled {
        pub config: ProfiledConfig,
        pub warmup_runs: Vec<ProcessRun>,
        /// The one sample that the timeline shows. A warm-up that fails takes this place.
        pub runs: Vec<ProcessRun>,
        pub timeline: Option<Timeline>,
        pub summary: ProfiledSummary,
    }

    pub struct ProfiledConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        pub variant: Variant,
    }

    #[derive(Default)]
    pub struct ProfiledSummary {
        /// From the spawn to first output, or else to the failure.
        pub wait_ms: f64,
        /// An index into the timeline's processes. Known only for an agent that sends its own profile.
        pub answering_process: Option<usize>,
        /// Largest first. They add up to the wait.
        pub costs: Vec<Cost>,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: Decision,
    }
}

impl Profiled {
    pub fn new(protocol: Protocol, variant: Variant) -> Self {
        let (warmup_runs, runs, timeline, summary) = Default::default();
        Self { config: ProfiledConfig { protocol, variant }, warmup_runs, runs, timeline, summary }
    }

    pub fn shown(&self) -> Option<(&ProcessRun, &Timeline)> {
        self.runs.first().zip(self.timeline.as_ref())
    }
}

impl Mode for Profiled {
    fn summarize(&mut self) {
        let mut summary =
            ProfiledSummary { failures_by_code: failures_by_code(self.processes()), ..Default::default() };
        if let Some((run, timeline)) = self.shown() {
            summary.wait_ms = timeline.stages(run).last().map_or(0.0, |last| last.to);
            summary.answering_process = timeline.answering_process(run);
            summary.costs = timeline.costs(run, summary.wait_ms);
        }
        let reason =
            format!("{} took {} from spawn to first output.", self.config.variant.name, words::ms(summary.wait_ms));
        summary.decision =
            invalidity(self.processes(), self.shown().is_some()).unwrap_or(Decision::new(Outcome::Measured, reason));
        self.summary = summary;
    }

    fn record(&mut self, run: ProcessRun) {
        if run.measured || !run.is_valid() { &mut self.runs } else { &mut self.warmup_runs }.push(run);
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variant]
    }

    fn processes(&self) -> Vec<&ProcessRun> {
        self.warmup_runs.iter().chain(&self.runs).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
