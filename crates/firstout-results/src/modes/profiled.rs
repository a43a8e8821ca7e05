//! `profile`: where the time of a start goes, or what a second build has added to it.

use std::collections::BTreeMap;

use super::{Mode, failures_by_code, invalidity};
use crate::functions::Functions;
use crate::stats::median;
use crate::timeline::{Cost, Timeline};
use crate::{Arms, Decision, FailureCode, Metric, Outcome, Protocol, Sample, Variant, words};

stored! {
    pub struct Profiled {
        pub config: ProfiledConfig,
        pub warmup_runs: Vec<Sample>,
        /// The starts with no profiler in them. The timeline shows the first. A warm-up that fails takes its place.
        pub runs: Vec<Sample>,
        pub timeline: Option<Timeline>,
        /// From further starts, under profilers. Null if there were none.
        #[serde(default)]
        pub functions: Option<Functions>,
        pub summary: ProfiledSummary,
    }

    pub struct ProfiledConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        /// The candidate, if there is a control.
        pub variant: Variant,
        #[serde(default)]
        pub control: Option<Variant>,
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
    pub fn new(protocol: Protocol, variant: Variant, control: Option<Variant>) -> Self {
        let (warmup_runs, runs, timeline, functions, summary) = Default::default();
        Self { config: ProfiledConfig { protocol, variant, control }, warmup_runs, runs, timeline, functions, summary }
    }

    /// The median of a figure over each arm's unprofiled starts. `None` without a control.
    pub fn medians(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Option<Arms<f64>> {
        self.config.control.as_ref()?;
        let [control, candidate] = Arms::default().named().map(|(arm, ())| {
            median(self.runs.iter().filter(|sample| sample.variant == arm && sample.is_valid()).filter_map(&figure))
        });
        Some(Arms { control: control?, candidate: candidate? })
    }

    fn reason(&self, wait_ms: f64) -> String {
        let name = &self.config.variant.name;
        match self.config.control.as_ref().zip(self.medians(|sample| sample.metric(Metric::PRIMARY))) {
            None => format!("{name} took {} from spawn to first output.", words::ms(wait_ms)),
            Some((control, ms)) => format!(
                "{name} took {} from spawn to first output, and its control {} took {}.",
                words::ms(ms.candidate),
                control.name,
                words::ms(ms.control)
            ),
        }
    }

    pub fn shown(&self) -> Option<(&Sample, &Timeline)> {
        self.runs.first().zip(self.timeline.as_ref())
    }
}

impl Mode for Profiled {
    fn summarize(&mut self) {
        let mut summary =
            ProfiledSummary { failures_by_code: failures_by_code(self.processes()), ..Default::default() };
        if let Some((sample, timeline)) = self.shown() {
            summary.wait_ms = timeline.stages(sample).last().map_or(0.0, |last| last.to);
            summary.answering_process = timeline.answering_process(sample);
            summary.costs = timeline.costs(sample, summary.wait_ms);
        }
        let reason = self.reason(summary.wait_ms);
        summary.decision =
            invalidity(self.processes(), self.shown().is_some()).unwrap_or(Decision::new(Outcome::Measured, reason));
        self.summary = summary;
    }

    fn record(&mut self, sample: Sample) {
        if sample.measured || !sample.is_valid() { &mut self.runs } else { &mut self.warmup_runs }.push(sample);
    }

    fn variants(&self) -> Vec<&Variant> {
        self.config.control.iter().chain([&self.config.variant]).collect()
    }

    fn processes(&self) -> Vec<&Sample> {
        self.warmup_runs.iter().chain(&self.runs).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
