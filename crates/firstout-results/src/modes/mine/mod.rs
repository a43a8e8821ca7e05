//! `--mine`: a user's own set-up beside an empty home, and what each part of it costs.

mod parts;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use parts::{DeclaredPart, PartCost, PartKind, PartStatus, ServerStart};
pub use search::NextLaunch;

use super::{Mode, failures_by_code, invalidity};
use crate::stats::Distribution;
use crate::{Decision, FailureCode, NetworkKind, Outcome, Protocol, Sample, Variant, words};

stored! {
    pub struct Mine {
        pub config: MineConfig,
        /// The launch that shows, with loopback only, that the prompt goes to the fake Provider.
        pub proof: Option<Sample>,
        pub warmup_runs: Vec<Sample>,
        pub empty_home_runs: Vec<Sample>,
        pub trials: Vec<SetupTrial>,
        pub summary: MineSummary,
    }

    pub struct MineConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        /// `measure` or `profile`.
        pub command: String,
        /// The TARGET as it was typed.
        pub argument: String,
        pub variant: Variant,
        /// In each launch. The second is the new thread.
        pub threads: usize,
        /// The most launches of one trial.
        pub repeats: usize,
        /// What the user's servers and hooks had.
        pub network: NetworkKind,
        /// Whether writes to the project were kept from it.
        pub protects_project: bool,
        /// Whether this agent's requests show whose tools they offer.
        pub sees_tools: bool,
        pub parts: Vec<DeclaredPart>,
    }

    /// The launches of the user's set-up without some of its parts.
    pub struct SetupTrial {
        /// Positions in `config.parts`, in order. Empty for the whole set-up.
        pub left_out: Vec<usize>,
        pub runs: Vec<Sample>,
    }

    #[derive(Default)]
    pub struct MineSummary {
        /// Medians, as are the next two.
        pub yours: Waits,
        pub empty_home: Waits,
        /// With every part left out that can be.
        pub without_parts: Waits,
        /// The costliest first.
        pub setup: Vec<PartCost>,
        /// Of the largest first request with the whole set-up.
        pub request_bytes: Option<usize>,
        pub empty_home_request_bytes: Option<usize>,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: Decision,
    }

    /// The two waits for first output, or differences between such.
    #[derive(Default, Copy)]
    pub struct Waits {
        pub launch_ms: Option<f64>,
        pub new_thread_ms: Option<f64>,
    }
}

impl Sample {
    /// From the spawn to the first session's first output, less any dwell.
    pub fn launch_ms(&self) -> Option<f64> {
        let at = &self.sessions.first()?.timestamps;
        Some(at.session_ready? + at.first_model_output? - at.prompt_start?)
    }

    /// From asking for the second session to its first output, less any dwell.
    pub fn new_thread_ms(&self) -> Option<f64> {
        let at = &self.sessions.get(1)?.timestamps;
        Some(at.session_ready? - at.session_create_start? + at.first_model_output? - at.prompt_start?)
    }
}

impl Waits {
    fn of(runs: &[Sample]) -> Self {
        let median = |wait: fn(&Sample) -> Option<f64>| {
            Some(Distribution::of(runs.iter().filter(|sample| sample.is_valid()).filter_map(wait))?.p50)
        };
        Self { launch_ms: median(Sample::launch_ms), new_thread_ms: median(Sample::new_thread_ms) }
    }

    /// How much longer these are than `other`. Noise can make that negative, which counts as nothing.
    #[must_use]
    pub fn above(self, other: Self) -> Self {
        let excess = |own: Option<f64>, other: Option<f64>| Some((own? - other?).max(0.0));
        Self {
            launch_ms: excess(self.launch_ms, other.launch_ms),
            new_thread_ms: excess(self.new_thread_ms, other.new_thread_ms),
        }
    }

    fn exceeds(self, limit: Self) -> bool {
        let excess = self.above(limit);
        excess.launch_ms > Some(0.0) || excess.new_thread_ms > Some(0.0)
    }
}

impl Mine {
    pub fn new(config: MineConfig) -> Self {
        let (proof, warmup_runs, empty_home_runs, trials, summary) = Default::default();
        Self { config, proof, warmup_runs, empty_home_runs, trials, summary }
    }

    pub fn add(&mut self, launch: NextLaunch, sample: Sample) {
        let NextLaunch::Without(left_out) = launch else { return self.empty_home_runs.push(sample) };
        match self.trials.iter_mut().find(|trial| trial.left_out == left_out) {
            Some(trial) => trial.runs.push(sample),
            None => self.trials.push(SetupTrial { left_out, runs: vec![sample] }),
        }
    }

    pub fn runs_without(&self, left_out: &[usize]) -> &[Sample] {
        self.trials.iter().find(|trial| trial.left_out == left_out).map_or(&[], |trial| &trial.runs)
    }

    fn waits_without(&self, left_out: &[usize]) -> Waits {
        Waits::of(self.runs_without(left_out))
    }

    fn reason(&self, yours: Waits) -> Option<String> {
        let thread = yours.new_thread_ms.map(|ms| format!(", and {} for a new thread", words::ms(ms)));
        Some(format!(
            "With your set-up, {} takes {} to its first output at a launch{}.",
            self.config.variant.name,
            words::ms(yours.launch_ms?),
            thread.unwrap_or_default()
        ))
    }
}

impl Mode for Mine {
    fn summarize(&mut self) {
        let yours = self.waits_without(&[]);
        let measured = self.reason(yours).map(|reason| Decision::new(Outcome::Measured, reason));
        self.summary = MineSummary {
            yours,
            empty_home: Waits::of(&self.empty_home_runs),
            without_parts: self.waits_without(&self.removable()),
            setup: self.costs(),
            request_bytes: parts::request_bytes(self.runs_without(&[])),
            empty_home_request_bytes: parts::request_bytes(&self.empty_home_runs),
            failures_by_code: failures_by_code(self.processes()),
            decision: invalidity(self.processes(), self.next_launch().is_none()).or(measured).unwrap_or_default(),
        };
    }

    /// A sample does not say what it left out, so the plan uses [`Mine::add`] for all but the warm-ups.
    fn record(&mut self, sample: Sample) {
        self.warmup_runs.push(sample);
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variant]
    }

    fn processes(&self) -> Vec<&Sample> {
        let own = self.trials.iter().flat_map(|trial| &trial.runs);
        self.proof.iter().chain(&self.warmup_runs).chain(&self.empty_home_runs).chain(own).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
