//! `baseline`: is a process's first prompt so much slower than its second that preparing early could pay?

use std::collections::BTreeMap;

use super::{GateStatus, Mode, Series, failures_by_code, invalidity};
use crate::stats::{Bootstrap, ITERATIONS, Interval, median};
use crate::words::{ms, range};
use crate::{Decision, FailureCode, Metric, Outcome, Protocol, Sample, Variant};

const ABSOLUTE_THRESHOLD_MS: f64 = 25.0;
const RELATIVE_THRESHOLD: f64 = 0.1;

stored! {
    pub struct Baseline {
        pub config: BaselineConfig,
        pub warmup_runs: Vec<Sample>,
        pub runs: Vec<Sample>,
        pub summary: BaselineSummary,
    }

    pub struct BaselineConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        pub warmup_runs: usize,
        pub measured_runs: usize,
        pub variant: Variant,
    }

    #[derive(Default)]
    pub struct BaselineSummary {
        #[serde(flatten)]
        pub series: Series,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: BaselineDecision,
    }

    #[derive(Default)]
    pub struct BaselineDecision {
        #[serde(flatten)]
        pub verdict: Decision,
        /// Null for an invalid run.
        pub gate: Option<BaselineGate>,
    }

    /// Cold minus warm `promptToProviderRequestArrivalMs`, paired by process.
    pub struct BaselineGate {
        pub provider_delta_median_ms: f64,
        pub provider_delta_ci95: Bootstrap,
        /// Recorded for continuity. It decides nothing.
        pub provider_delta_of_p50s_ms: f64,
        pub cold_prompt_to_first_model_output_p50_ms: f64,
        /// The interval's lower bound must reach either threshold.
        pub absolute_threshold_ms: f64,
        pub relative_threshold_ms: f64,
        pub status: GateStatus,
    }
}

impl Baseline {
    pub fn new(protocol: Protocol, variant: Variant) -> Self {
        let config = BaselineConfig { protocol, warmup_runs: 2, measured_runs: 50, variant };
        Self { config, warmup_runs: Vec::new(), runs: Vec::new(), summary: BaselineSummary::default() }
    }

    fn gate(&self, series: &Series) -> Option<BaselineGate> {
        let metric = Metric::PromptToProviderRequestArrivalMs;
        let delta = |sample: &Sample| Some(sample.metric(metric)? - metric.of(sample, sample.sessions.get(1)?)?);
        let deltas: Vec<_> = self.runs.iter().map(delta).collect::<Option<_>>()?;
        let bootstrap = Bootstrap::of(&deltas, self.config.protocol.seed, ITERATIONS)?;
        let cold = series.metric(Metric::PromptToFirstModelOutputMs, 1)?.p50;
        let threshold = ABSOLUTE_THRESHOLD_MS.min(RELATIVE_THRESHOLD * cold);
        let Interval { low_ms, high_ms } = bootstrap.interval;
        Some(BaselineGate {
            provider_delta_median_ms: median(deltas)?,
            provider_delta_ci95: bootstrap,
            provider_delta_of_p50s_ms: series.metric(metric, 1)?.p50 - series.metric(metric, 2)?.p50,
            cold_prompt_to_first_model_output_p50_ms: cold,
            absolute_threshold_ms: ABSOLUTE_THRESHOLD_MS,
            relative_threshold_ms: RELATIVE_THRESHOLD * cold,
            status: GateStatus::of(low_ms >= threshold, high_ms >= threshold),
        })
    }
}

impl BaselineGate {
    pub(crate) fn figures(&self) -> String {
        format!(
            "Cold minus warm, from prompt to Provider request, is {} (95% interval {}). The lower bound must reach \
             {}, or {}, a tenth of the cold prompt's wait.",
            ms(self.provider_delta_median_ms),
            range(Some(self.provider_delta_ci95.interval)),
            ms(self.absolute_threshold_ms),
            ms(self.relative_threshold_ms),
        )
    }

    fn decision(&self) -> Decision {
        let (outcome, verdict) = match self.status {
            GateStatus::Passed => (
                Outcome::PrototypeAllowed,
                "A prototype is allowed: the first prompt pays a one-time cost, which bounds what preparing early can save.",
            ),
            GateStatus::Undecided => {
                (Outcome::Stop, "Stop: the first prompt's one-time cost is too noisy to clear the gate.")
            }
            _ => (Outcome::Stop, "Stop: the first prompt pays too little one-time cost for preparing early to help."),
        };
        Decision { outcome, reasons: vec![verdict.into(), self.figures()] }
    }
}

impl Mode for Baseline {
    fn summarize(&mut self) {
        let series = Series::of(self.config.measured_runs, &Vec::from_iter(&self.runs));
        let invalid = invalidity(self.processes(), self.runs.len() == self.config.measured_runs);
        let gate = if invalid.is_none() { self.gate(&series) } else { None };
        let verdict = invalid.or_else(|| gate.as_ref().map(BaselineGate::decision)).unwrap_or_default();
        let failures_by_code = failures_by_code(self.processes());
        self.summary = BaselineSummary { series, failures_by_code, decision: BaselineDecision { verdict, gate } };
    }

    fn record(&mut self, sample: Sample) {
        if sample.measured { &mut self.runs } else { &mut self.warmup_runs }.push(sample);
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variant]
    }

    fn processes(&self) -> Vec<&Sample> {
        self.warmup_runs.iter().chain(&self.runs).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision.verdict
    }
}
