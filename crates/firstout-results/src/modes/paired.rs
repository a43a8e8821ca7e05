//! `compare`: is the candidate faster than the control, and in which stage?

pub(super) mod exploration;

use std::collections::BTreeMap;

use self::exploration::{Exploration, ExplorationConfig, Explored};
use super::pair::distributions;
use super::series::session_key;
use super::{Mode, Order, Pairs, PlannedPair, failures_by_code, invalidity};
use crate::functions::Functions;
use crate::stats::{
    self, ALPHA, Bootstrap, Distribution, Finding, Interval, MATERIAL_MS, OrderSensitivity, Random, median,
};
use crate::words::{ms, range, signed};
use crate::{Arms, Decision, FailureCode, Metric, Outcome, Protocol, Sample, Schedule, Stage, Variant};

/// A formal run with fewer pairs is a diagnostic, and decides nothing.
const DECIDING_PAIRS: usize = 30;

stored! {
    pub struct Paired {
        pub config: PairedConfig,
        #[serde(flatten)]
        pub samples: Pairs,
        pub summary: PairedSummary,
        /// From profiled starts after a regression was found. They are no part of the verdict.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub functions: Option<Functions>,
    }

    pub struct PairedConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        pub design: Design,
        pub primary_metric: Metric,
        /// Seeds the coin that orders each exploratory pair.
        pub order_seed: Option<u32>,
        /// Set in explorations of release 0.1.0, which went on until they had enough pairs to name a stage.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub waits_for_stages: bool,
        /// Null for a formal comparison and a trial of `tune`, which judge the wait alone, by the fixed thresholds.
        #[serde(default)]
        pub exploration: Option<ExplorationConfig>,
        pub warmup_pairs: usize,
        /// An exploratory run may stop sooner. It may take as many work pairs.
        pub measured_pairs: usize,
        pub bootstrap_iterations: usize,
        pub material_threshold_ms: f64,
        pub order_sensitivity_threshold_ms: f64,
        pub variants: Arms<Variant>,
    }

    #[derive(Default)]
    pub struct PairedSummary {
        pub expected_pairs: usize,
        pub valid_pairs: usize,
        pub invalid_pairs: usize,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub metrics: BTreeMap<Metric, PairedScopes>,
        pub stages: BTreeMap<Stage, StageDelta>,
        #[serde(flatten)]
        pub explored: Option<Explored>,
        pub decision: PairedDecision,
    }

    pub struct PairedScopes {
        /// A process of a comparison has one session.
        pub all: PairedMetric,
        pub by_session: BTreeMap<String, PairedMetric>,
    }

    pub struct PairedMetric {
        #[serde(flatten)]
        pub arms: Arms<Distribution>,
        pub median_delta_ms: f64,
        pub candidate_wins: usize,
        pub control_wins: usize,
        pub ties: usize,
        pub bootstrap_median_ci95: Bootstrap,
        /// Exploratory runs only, where it replaces the bootstrap. Null while it is unbounded.
        pub sequence_ci95: Option<Interval>,
        pub order_sensitivity: OrderSensitivity,
        pub finding: Finding,
        /// An estimate, when the finding is `too_noisy`.
        pub pairs_to_decide: Option<usize>,
    }

    pub struct StageDelta {
        pub control_p50_ms: f64,
        pub candidate_p50_ms: f64,
        pub median_delta_ms: f64,
        /// The intervals of all stages hold together with 95% confidence. Null while it is unbounded.
        pub joint_ci95: Option<Interval>,
        pub finding: Finding,
        pub pairs_to_decide: Option<usize>,
    }

    #[derive(Default)]
    pub struct PairedDecision {
        #[serde(flatten)]
        pub verdict: Decision,
        /// `single_scenario_primary_metric`, or `exploratory`.
        pub scope: String,
        /// Always false: only `gate` does that.
        pub publication_gate_evaluated: bool,
        pub primary_metric: Option<Metric>,
        pub primary_session: usize,
    }
}

stored_words! {
    pub enum Design {
        /// A fixed number of alternating pairs, read once.
        Formal,
        /// Pairs in random order, read after each. It never feeds a gate.
        Exploratory,
    }
}

impl PairedConfig {
    pub const WARMUP_PAIRS: usize = 2;

    pub fn formal(protocol: Protocol, variants: Arms<Variant>, measured_pairs: usize) -> Self {
        Self {
            protocol,
            design: Design::Formal,
            primary_metric: Metric::PRIMARY,
            order_seed: None,
            waits_for_stages: false,
            exploration: None,
            warmup_pairs: Self::WARMUP_PAIRS,
            measured_pairs,
            bootstrap_iterations: stats::ITERATIONS,
            material_threshold_ms: MATERIAL_MS,
            order_sensitivity_threshold_ms: stats::ORDER_THRESHOLD_MS,
            variants,
        }
    }

    #[must_use]
    pub fn exploring(self, primary_metric: Metric, order_seed: u32) -> Self {
        Self { design: Design::Exploratory, primary_metric, order_seed: Some(order_seed), warmup_pairs: 1, ..self }
    }
}

impl PairedMetric {
    /// The interval that may be relied on under this design.
    pub fn interval(&self, design: Design) -> Option<Interval> {
        match design {
            Design::Formal => Some(self.bootstrap_median_ci95.interval),
            Design::Exploratory => self.sequence_ci95,
        }
    }
}

impl Paired {
    pub fn new(config: PairedConfig) -> Self {
        Self { config, samples: Pairs::default(), summary: PairedSummary::default(), functions: None }
    }

    /// `None` once the plan is done, or an exploration is decided.
    fn next_measured_pair(&self) -> Option<PlannedPair> {
        let schedule = match Exploration::of(self) {
            Some(exploration) => exploration.wanted_schedule()?,
            None if self.is_finished() => return None,
            None => Schedule::InTurn,
        };
        let (waits, works) = (self.samples.pairs.len(), self.samples.work_pairs.len());
        let index = 1 + if schedule == Schedule::Together { works } else { waits };
        let order = match self.config.order_seed {
            None => Order::alternating(index),
            Some(seed) => {
                let mut coin = Random::new(seed);
                Order::alternating((0..=waits + works).fold(0, |_, _| coin.below(2)))
            }
        };
        Some(PlannedPair { schedule, ..PlannedPair::in_turn(index, order) })
    }

    /// What the samples so far decide.
    pub fn outcome(&mut self) -> Outcome {
        self.summarize();
        self.decision().outcome
    }

    pub fn metric(&self, metric: Metric) -> Option<&PairedMetric> {
        self.summary.metrics.get(&metric).map(|scopes| &scopes.all)
    }

    fn is_finished(&self) -> bool {
        let decided = || {
            let deltas = self.samples.deltas(|sample| sample.metric(self.config.primary_metric));
            let is_missing = deltas.len() < self.samples.valid_count();
            let interval = stats::confidence_sequence(&deltas, ALPHA);
            // A small median whose interval still reaches a material difference may yet turn out to be one.
            let is_material = Finding::of(interval).moved()
                && median(deltas.iter().copied()).is_some_and(|ms| ms.abs() >= MATERIAL_MS);
            is_missing || is_material || interval.is_some_and(Interval::is_immaterial)
        };
        self.samples.valid_count() >= self.config.measured_pairs
            || (self.config.design == Design::Exploratory && decided())
    }

    pub fn compare_metric(&self, metric: Metric) -> Option<PairedMetric> {
        let values = self.samples.values(|sample| sample.metric(metric));
        let deltas_where = |wanted: fn(Order) -> bool| -> Vec<_> {
            values.iter().filter(|(order, _)| wanted(*order)).map(|(_, arms)| arms.delta()).collect()
        };
        let deltas = deltas_where(|_| true);
        let count = |wanted: fn(f64) -> bool| deltas.iter().filter(|delta| wanted(**delta)).count();
        let exploring = self.config.design == Design::Exploratory;
        let mut compared = PairedMetric {
            arms: distributions(&values)?,
            median_delta_ms: median(deltas.iter().copied())?,
            candidate_wins: count(|delta| delta < 0.0),
            control_wins: count(|delta| delta > 0.0),
            ties: count(|delta| delta == 0.0),
            bootstrap_median_ci95: Bootstrap::of(
                &deltas,
                metric.seed(self.config.protocol.seed),
                self.config.bootstrap_iterations,
            )?,
            sequence_ci95: stats::confidence_sequence(&deltas, ALPHA).filter(|_| exploring),
            order_sensitivity: OrderSensitivity::of(
                &deltas_where(|order| order == Order::ControlFirst),
                &deltas_where(|order| order == Order::CandidateFirst),
            ),
            finding: Finding::TooNoisy,
            pairs_to_decide: None,
        };
        let mut interval = compared.interval(self.config.design);
        // The bootstrap alone finds a difference between identical targets in about 6% of 30-pair runs.
        let exact = stats::fixed_interval(&deltas, ALPHA);
        if Finding::of(interval).moved() && !Finding::of(exact).moved() {
            interval = exact;
        }
        (compared.finding, compared.pairs_to_decide) = judge(&deltas, interval);
        Some(compared)
    }

    /// Bonferroni's correction shares the chance of a false claim among the stages.
    pub fn compare_stages(&self) -> BTreeMap<Stage, StageDelta> {
        let figure = |stage: Stage| move |sample: &Sample| stage.of(sample, sample.sessions.first()?);
        let present = |stage| Some((stage, distributions(&self.samples.values(figure(stage)))?));
        let stages: Vec<_> = Stage::ALL.into_iter().filter_map(present).collect();
        let alpha = ALPHA / stages.len() as f64;
        let compare = |(stage, arms): (Stage, Arms<Distribution>)| {
            let deltas = self.samples.deltas(figure(stage));
            let joint_ci95 = match self.config.design {
                Design::Formal => stats::fixed_interval(&deltas, alpha),
                Design::Exploratory => stats::confidence_sequence(&deltas, alpha),
            };
            let (finding, pairs_to_decide) = judge(&deltas, joint_ci95);
            let Arms { control: control_p50_ms, candidate: candidate_p50_ms } = arms.map(|arm| arm.p50);
            let median_delta_ms = median(deltas)?;
            Some((
                stage,
                StageDelta { control_p50_ms, candidate_p50_ms, median_delta_ms, joint_ci95, finding, pairs_to_decide },
            ))
        };
        stages.into_iter().filter_map(compare).collect()
    }

    /// The verdict on a finished and valid run. Its first reason is the answer in one sentence.
    pub fn decide(&self, primary: &PairedMetric) -> Decision {
        let (label, delta) = (self.config.primary_metric.label(), primary.median_delta_ms);
        let interval = format!("95% interval {}", range(primary.interval(self.config.design)));
        let figures = format!("{label} changed by {} ms ({interval})", signed(delta));
        let direction = if delta < 0.0 { "faster" } else { "slower" };
        let formal = self.config.design == Design::Formal;
        let order = primary.order_sensitivity;
        let mut decision = match primary.finding {
            _ if formal && self.config.measured_pairs < DECIDING_PAIRS => {
                Decision::new(Outcome::Inconclusive, format!("A diagnostic run decides nothing: {figures}."))
            }
            _ if formal && order.order_sensitive => Decision::new(
                Outcome::Inconclusive,
                format!("No verdict, as the order of the arms mattered: {figures}."),
            ),
            Finding::Faster | Finding::Slower if delta.abs() >= MATERIAL_MS => Decision::new(
                if delta < 0.0 { Outcome::Improved } else { Outcome::Regressed },
                format!("The candidate is {} {direction} from {label} ({interval}).", ms(delta.abs())),
            ),
            Finding::Faster | Finding::Slower
                if !primary.interval(self.config.design).is_some_and(Interval::is_immaterial) =>
            {
                Decision::new(
                    Outcome::Inconclusive,
                    format!("The candidate is {direction}, perhaps by the {MATERIAL_MS} ms that count: {figures}."),
                )
            }
            Finding::Faster | Finding::Slower => Decision::new(
                Outcome::Inconclusive,
                format!("The candidate is {direction}, but by less than the {MATERIAL_MS} ms that count: {figures}."),
            ),
            Finding::NoDifference => {
                Decision::new(Outcome::Inconclusive, format!("No difference, to within {MATERIAL_MS} ms: {figures}."))
            }
            Finding::TooNoisy if primary.interval(self.config.design).is_none() => {
                Decision::new(Outcome::Inconclusive, format!("Too few pairs to tell: {figures}."))
            }
            Finding::TooNoisy => Decision::new(Outcome::Inconclusive, format!("Too noisy to tell: {figures}.")),
        };
        if formal && order.order_sensitive {
            decision.reasons.push(order.in_words());
        }
        if Finding::of(primary.interval(self.config.design)).moved() && !primary.finding.moved() {
            let (wins, losses) = (primary.candidate_wins, primary.control_wins);
            decision.reasons.push(format!(
                "The interval misses zero, but {wins} wins against {losses} are too even for the sign test."
            ));
        }
        if let Some(pairs) = primary.pairs_to_decide {
            decision.reasons.push(format!("At this noise, about {pairs} pairs would decide {label}."));
        }
        decision
    }
}

impl Mode for Paired {
    fn summarize(&mut self) {
        let scopes = |metric| {
            let all = self.compare_metric(metric)?;
            Some((metric, PairedScopes { by_session: [(session_key(1), all.clone())].into(), all }))
        };
        let mut metrics: BTreeMap<_, _> = Metric::ALL.into_iter().filter_map(scopes).collect();
        let primary = self.config.primary_metric;
        let invalid =
            invalidity(self.samples.processes(), self.samples.all_valid() && self.next_measured_pair().is_none());
        let mut stages = self.compare_stages();
        let explored = Exploration::of(self).and_then(|exploration| exploration.summarize(&mut metrics, &mut stages));
        let verdict = invalid.unwrap_or_else(|| match (&explored, metrics.get(&primary)) {
            (Some(explored), _) => explored.decision(&self.config),
            (None, Some(scopes)) => self.decide(&scopes.all),
            (None, None) => Decision::new(Outcome::Invalid, format!("The samples have no {primary}.")),
        });
        let formal = self.config.design == Design::Formal;
        self.summary = PairedSummary {
            expected_pairs: self.config.measured_pairs,
            valid_pairs: self.samples.valid_count(),
            invalid_pairs: self.samples.pairs.len() - self.samples.valid_count(),
            failures_by_code: failures_by_code(self.samples.processes()),
            metrics,
            stages,
            explored,
            decision: PairedDecision {
                verdict,
                scope: if formal { "single_scenario_primary_metric" } else { "exploratory" }.into(),
                publication_gate_evaluated: false,
                primary_metric: Some(primary),
                primary_session: 1,
            },
        };
    }

    fn record(&mut self, sample: Sample) {
        self.samples.record(sample);
    }

    fn next_pair(&self) -> Option<PlannedPair> {
        self.samples.next(self.config.warmup_pairs, || self.next_measured_pair())
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variants.control, &self.config.variants.candidate]
    }

    fn processes(&self) -> Vec<&Sample> {
        self.samples.processes().collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision.verdict
    }
}

fn judge(deltas: &[f64], interval: Option<Interval>) -> (Finding, Option<usize>) {
    let finding = Finding::of(interval);
    let noisy = interval.filter(|_| finding == Finding::TooNoisy).zip(median(deltas.iter().copied()));
    (finding, noisy.map(|(interval, median)| stats::pairs_to_decide(deltas.len(), median, interval)))
}
