//! `gate`: the design's decision tree, over the results of separate experiments that are never pooled.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::{Design, GateStatus, Mode, Paired};
use crate::stats::{MATERIAL_MS, OrderSensitivity};
use crate::words::{count, range, signed};
use crate::{Arms, Body, Decision, FailureCode, Metric, Outcome, RealProvider, Sample, Timeouts, Variant};

/// The metrics that may not get worse at 0 ms dwell.
const NON_INFERIOR: [Metric; 2] = [Metric::ProcessToSessionReadyMs, Metric::PromptToFirstModelOutputMs];

/// The finished experiments.
pub type Evidence = BTreeMap<Experiment, Body>;

stored! {
    pub struct Gate {
        pub config: GateConfig,
        /// The folder, beside this file, of each finished experiment.
        pub experiments: BTreeMap<Experiment, String>,
        pub steps: Vec<StepResult>,
        /// The processes that made an experiment invalid.
        pub failed_runs: Vec<Sample>,
        pub summary: GateSummary,
    }

    pub struct GateConfig {
        pub timeouts_ms: Timeouts,
        pub settle_ms: u64,
        pub real_provider: Option<RealProvider>,
        pub variants: Arms<Variant>,
    }

    pub struct StepResult {
        pub step: Step,
        pub status: GateStatus,
        pub checks: Vec<Check>,
    }

    pub struct Check {
        pub status: GateStatus,
        pub figures: String,
    }

    #[derive(Default)]
    pub struct GateSummary {
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: Decision,
    }
}

stored_words! {
    #[derive(strum::EnumIter)]
    pub enum Step {
        Baseline,
        NonInferiority,
        Improvement,
        Diagnostic,
        Validity,
        Memory,
        RealProvider,
    }

    pub enum Experiment {
        Baseline,
        Dwell0,
        Dwell100,
        Dwell500,
        Rss,
        RealDwell100,
        RealDwell0,
    }
}

impl Experiment {
    /// The dwell in milliseconds and the number of pairs, if it is a comparison.
    pub fn scenario(self) -> Option<(u64, usize)> {
        match self {
            Self::Dwell0 => Some((0, 30)),
            Self::Dwell100 | Self::RealDwell100 => Some((100, 30)),
            Self::Dwell500 => Some((500, 10)),
            Self::RealDwell0 => Some((0, 10)),
            Self::Baseline | Self::Rss => None,
        }
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::RealDwell100 | Self::RealDwell0)
    }

    pub fn name(self) -> String {
        crate::words::stored_name(self).replace('_', "-")
    }
}

impl Step {
    fn experiments(self) -> &'static [Experiment] {
        match self {
            Self::Baseline => &[Experiment::Baseline],
            Self::NonInferiority => &[Experiment::Dwell0],
            Self::Improvement => &[Experiment::Dwell100],
            Self::Diagnostic => &[Experiment::Dwell500],
            Self::Validity => &[Experiment::Dwell0, Experiment::Dwell100],
            Self::Memory => &[Experiment::Rss],
            Self::RealProvider => &[Experiment::RealDwell100, Experiment::RealDwell0],
        }
    }

    pub fn question(self) -> &'static str {
        match self {
            Self::Baseline => "Does the control's first prompt pay a one-time cost?",
            Self::NonInferiority => "At 0 ms dwell, is the candidate no slower?",
            Self::Improvement => "At 100 ms dwell, is the candidate materially faster?",
            Self::Diagnostic => "Is the 500 ms diagnostic, which decides nothing, valid?",
            Self::Validity => "Are all 60 pairs valid, clean and insensitive to order?",
            Self::Memory => "Is idle memory within its limits?",
            Self::RealProvider => "Do both work against a real Provider?",
        }
    }

    fn check(self, body: &Body) -> Vec<Check> {
        let decision = body.decision();
        let checks = match (self, body) {
            _ if decision.outcome == Outcome::Invalid => return invalid(body),
            (Self::Baseline, Body::Single(baseline)) => {
                baseline.summary.decision.gate.as_ref().map(|gate| vec![Check::new(gate.status, gate.figures())])
            }
            (Self::Memory, Body::Rss(rss)) => {
                let mut checks: Vec<_> =
                    rss.summary.gates.iter().map(|gate| Check::new(gate.status, gate.figures())).collect();
                checks.extend(
                    (rss.summary.unsettled_readings > 0)
                        .then(|| Check::new(GateStatus::Undecided, &decision.reasons[0])),
                );
                Some(checks)
            }
            (_, Body::Paired(paired)) if paired.config.design == Design::Formal => self.check_comparison(paired),
            _ => None,
        };
        checks.unwrap_or_else(|| vec![Check::new(GateStatus::Invalid, "The stored result is not this experiment's.")])
    }

    fn check_comparison(self, paired: &Paired) -> Option<Vec<Check>> {
        let (dwell, pairs) = (paired.config.protocol.post_session_dwell_ms, paired.summary.valid_pairs);
        let latency = |metric: Metric, rule: &str, judge: fn(f64, f64, f64) -> GateStatus| {
            let compared = paired.metric(metric)?;
            let (delta, interval) = (compared.median_delta_ms, compared.bootstrap_median_ci95.interval);
            let figures =
                format!("{}: {} ms (95% interval {}); {rule}.", metric.label(), signed(delta), range(Some(interval)));
            Some(Check::new(judge(interval.low_ms, delta, interval.high_ms), figures))
        };
        match self {
            Self::NonInferiority => NON_INFERIOR
                .into_iter()
                .map(|metric| {
                    latency(metric, "the upper bound may be at most +10", |low, _, high| {
                        GateStatus::of(high <= MATERIAL_MS, low <= MATERIAL_MS)
                    })
                })
                .collect(),
            Self::Improvement => {
                let rule = "it must be at most -10, with the upper bound below 0";
                Some(vec![latency(Metric::PRIMARY, rule, |low, delta, high| {
                    GateStatus::of(delta <= -MATERIAL_MS && high < 0.0, low <= -MATERIAL_MS)
                })?])
            }
            Self::Validity => Some(validity(paired)),
            _ => {
                let rule = format!("{pairs} valid pairs at {dwell} ms dwell, whose latency decides nothing");
                let mut checks = vec![latency(Metric::PRIMARY, &rule, |_, _, _| GateStatus::Passed)?];
                checks.extend((self == Self::RealProvider).then(|| streaming(paired)));
                Some(checks)
            }
        }
    }
}

impl Check {
    fn new(status: GateStatus, figures: impl Into<String>) -> Self {
        Self { status, figures: figures.into() }
    }
}

/// Requests in the preload window and residual processes, as a count and in words.
fn faults(runs: &[&Sample]) -> (usize, String) {
    let early: usize = runs.iter().map(|sample| sample.preload_window_requests()).sum();
    let residual: usize = runs.iter().map(|sample| sample.cleanup.residual_process_count).sum();
    (
        early + residual,
        format!("{} in the preload window, {}.", count(early, "request"), count(residual, "residual process")),
    )
}

fn invalid(body: &Body) -> Vec<Check> {
    let (faults, in_words) = faults(&body.processes());
    let reasons = body.decision().reasons.iter().cloned().chain((faults > 0).then_some(in_words));
    reasons.map(|reason| Check::new(GateStatus::Invalid, reason)).collect()
}

fn validity(paired: &Paired) -> Vec<Check> {
    let (dwell, pairs) = (paired.config.protocol.post_session_dwell_ms, paired.summary.valid_pairs);
    // A declared side request leaves a sample valid, but preparation may make no request at all.
    let (faults, in_words) = faults(&paired.processes());
    let mut checks = vec![Check::new(
        GateStatus::of(faults == 0, false),
        format!("{dwell} ms dwell: {pairs} valid pairs, {in_words}"),
    )];
    let deciding = [Metric::PRIMARY].into_iter().chain(NON_INFERIOR.into_iter().filter(|_| dwell == 0));
    for metric in deciding {
        let order = paired.metric(metric).map(|compared| compared.order_sensitivity).filter(|it| it.order_sensitive);
        let figures = |order: OrderSensitivity| format!("{dwell} ms dwell, {}: {}", metric.label(), order.in_words());
        checks.extend(order.map(|order| Check::new(GateStatus::Undecided, figures(order))));
    }
    if checks.len() == 1 {
        checks.push(Check::new(GateStatus::Passed, format!("{dwell} ms dwell: not order sensitive.")));
    }
    checks
}

/// A real Provider's requests are out of sight, so streaming shows only as an answer that comes in several pieces.
fn streaming(paired: &Paired) -> Check {
    let chunks = paired.samples.values(|sample| Some(sample.sessions.first()?.diagnostics.answer_chunks? as f64));
    let streamed = |arm: fn(&Arms<f64>) -> f64| chunks.iter().filter(|(_, arms)| arm(arms) > 1.0).count();
    let (control, candidate, pairs) = (streamed(|arms| arms.control), streamed(|arms| arms.candidate), chunks.len());
    let figures = format!("Answers that came in several pieces, of {pairs}: control {control}, candidate {candidate}.");
    match (2 * control > pairs, candidate) {
        (true, 0) => Check::new(GateStatus::Failed, figures + " The candidate does not stream."),
        (false, 0) => Check::new(GateStatus::Passed, figures + " Streaming is unchecked: ask for a longer answer."),
        _ => Check::new(GateStatus::Passed, figures),
    }
}

impl StepResult {
    /// Whether the tree ends here. The diagnostic decides nothing, so the tree only waits for it to have run.
    fn stops(&self) -> bool {
        if self.step == Step::Diagnostic {
            self.status == GateStatus::NotRun
        } else {
            self.status != GateStatus::Passed
        }
    }
}

impl Gate {
    pub fn new(config: GateConfig) -> Self {
        let (experiments, steps, failed_runs) = (BTreeMap::new(), Vec::new(), Vec::new());
        Self { config, experiments, steps, failed_runs, summary: GateSummary::default() }
    }

    /// Walks the tree as far as the evidence goes. Returns the experiment that it waits for, if any.
    pub fn evaluate(&mut self, evidence: &Evidence) -> Option<Experiment> {
        let mut wanted = None;
        self.steps =
            Step::iter().map(|step| StepResult { step, status: GateStatus::NotRun, checks: Vec::new() }).collect();
        for result in &mut self.steps {
            for &experiment in result.step.experiments() {
                let checks = match evidence.get(&experiment) {
                    Some(body) => result.step.check(body),
                    None if experiment.is_real() && self.config.real_provider.is_none() => {
                        vec![Check::new(
                            GateStatus::NotRun,
                            "To go on, run the same command with --provider FILE and this folder as --out.",
                        )]
                    }
                    None => {
                        wanted = Some(experiment);
                        vec![Check::new(
                            GateStatus::NotRun,
                            format!("Experiment {} has not finished.", experiment.name()),
                        )]
                    }
                };
                result.checks.extend(checks);
                result.status = result.checks.iter().map(|check| check.status).max().unwrap_or(GateStatus::Invalid);
                if matches!(result.status, GateStatus::NotRun | GateStatus::Invalid) {
                    break;
                }
            }
            if result.stops() {
                break;
            }
        }
        self.failed_runs =
            evidence.values().flat_map(Body::processes).filter(|sample| !sample.is_valid()).cloned().collect();
        let decision = if wanted.is_some() { Decision::default() } else { self.decide() };
        self.summary = GateSummary { failures_by_code: super::failures_by_code(&self.failed_runs), decision };
        wanted
    }

    pub fn stopping_step(&self) -> Option<&StepResult> {
        self.steps.iter().find(|step| step.stops())
    }

    fn decide(&self) -> Decision {
        let Some(StepResult { step, status, checks }) = self.stopping_step() else {
            return Decision::new(Outcome::MayBePublished, "Every gate ran and passed: the change may be published.");
        };
        let verdict = match status {
            GateStatus::Failed => "Stop: a gate failed.",
            GateStatus::Invalid => "Stop: a sample failed, so a gate has no valid run.",
            GateStatus::NotRun => "Undecided: the earlier gates passed, but one did not run.",
            _ => "Undecided: a gate missed, but noise can explain that.",
        };
        let mut decision =
            Decision::new(status.outcome(Outcome::MayBePublished), format!("{verdict} {}", step.question()));
        decision
            .reasons
            .extend(checks.iter().filter(|check| check.status == *status).map(|check| check.figures.clone()));
        decision
    }
}

impl Mode for Gate {
    /// The samples are in other files, so [`Gate::evaluate`] keeps the summary current.
    fn summarize(&mut self) {}

    fn record(&mut self, _: Sample) {}

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variants.control, &self.config.variants.candidate]
    }

    fn processes(&self) -> Vec<&Sample> {
        self.failed_runs.iter().collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
