//! `measure`: how long each target takes, with no verdict.

use std::collections::BTreeMap;

use super::{Mode, Series, failures_by_code, invalidity};
use crate::stats::Distribution;
use crate::{Decision, FailureCode, Outcome, Protocol, REDACTED, Resources, Sample, Variant, words};

stored! {
    pub struct Survey {
        pub config: SurveyConfig,
        pub warmup_runs: Vec<Sample>,
        pub runs: Vec<Sample>,
        pub summary: SurveySummary,
    }

    pub struct SurveyConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        /// For each target, as are the next two.
        pub warmup_runs: usize,
        pub measured_runs: usize,
        pub sessions_per_process: usize,
        pub variants: Vec<Variant>,
        /// Presets that were looked for on PATH in vain.
        pub not_found: Vec<String>,
    }

    #[derive(Default)]
    pub struct SurveySummary {
        pub expected_runs: usize,
        pub successful_runs: usize,
        pub failed_runs: usize,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub targets: Vec<TargetSummary>,
        pub decision: Decision,
    }

    pub struct TargetSummary {
        pub variant: String,
        /// As the agent gives it, or else its package's.
        pub version: Option<String>,
        #[serde(flatten)]
        pub series: Series,
        pub rss_bytes: Option<Distribution>,
        pub pss_bytes: Option<Distribution>,
        pub cpu_ms: Option<Distribution>,
    }
}

impl Survey {
    pub fn new(protocol: Protocol, variants: Vec<Variant>, measured_runs: usize, sessions_per_process: usize) -> Self {
        let not_found = Vec::new();
        let config =
            SurveyConfig { protocol, warmup_runs: 1, measured_runs, sessions_per_process, variants, not_found };
        Self { config, warmup_runs: Vec::new(), runs: Vec::new(), summary: SurveySummary::default() }
    }

    fn summarize_target(&self, variant: &Variant) -> TargetSummary {
        let runs: Vec<_> = self.runs.iter().filter(|sample| sample.variant == variant.name).collect();
        let resource = |figure: fn(&Resources) -> Option<f64>| {
            Distribution::of(
                runs.iter()
                    .filter(|sample| sample.is_valid())
                    .filter_map(|sample| sample.resources.first().and_then(figure)),
            )
        };
        let own_word = runs
            .iter()
            .find_map(|sample| sample.diagnostics.agent_version.as_ref())
            .filter(|version| version.shared() != REDACTED);
        TargetSummary {
            variant: variant.name.clone(),
            version: own_word.map(ToString::to_string).or_else(|| variant.package_version.clone()),
            series: Series::of(self.config.measured_runs, &runs),
            rss_bytes: resource(|reading| Some(reading.rss_bytes? as f64)),
            pss_bytes: resource(|reading| Some(reading.pss_bytes? as f64)),
            cpu_ms: resource(|reading| Some(reading.cpu_ms)),
        }
    }
}

impl Mode for Survey {
    fn summarize(&mut self) {
        let expected_runs = self.config.measured_runs.saturating_mul(self.config.variants.len());
        let successful_runs = self.runs.iter().filter(|sample| sample.is_valid()).count();
        let measured = || {
            let reason = format!("{successful_runs} of {} valid.", words::count(expected_runs, "process"));
            Decision::new(Outcome::Measured, reason)
        };
        self.summary = SurveySummary {
            expected_runs,
            successful_runs,
            failed_runs: self.runs.len() - successful_runs,
            failures_by_code: failures_by_code(self.processes()),
            targets: self.config.variants.iter().map(|variant| self.summarize_target(variant)).collect(),
            decision: invalidity(self.processes(), successful_runs == expected_runs).unwrap_or_else(measured),
        };
    }

    fn record(&mut self, sample: Sample) {
        if sample.measured { &mut self.runs } else { &mut self.warmup_runs }.push(sample);
    }

    fn variants(&self) -> Vec<&Variant> {
        self.config.variants.iter().collect()
    }

    fn processes(&self) -> Vec<&Sample> {
        self.warmup_runs.iter().chain(&self.runs).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
