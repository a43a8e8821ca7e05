//! `rss`: what the candidate costs in memory while sessions sit idle.

use std::collections::BTreeMap;

use super::pair::distributions;
use super::{GateStatus, Mode, Order, Pairs, PlannedPair, failures_by_code, invalidity};
use crate::stats::{Bootstrap, Distribution, ITERATIONS};
use crate::words::{mebibytes, signed};
use crate::{Arms, Decision, FailureCode, Outcome, Protocol, Resources, Sample, Variant};

const SESSION_COUNTS: [usize; 3] = [1, 4, 16];
const SINGLE_SESSION_LIMIT_MIB: f64 = 10.0;
const GROWTH_LIMIT_MIB: f64 = 0.5;

stored! {
    pub struct Rss {
        pub config: RssConfig,
        #[serde(flatten)]
        pub samples: Pairs,
        pub summary: RssSummary,
    }

    pub struct RssConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        pub session_counts: [usize; 3],
        pub warmup_pairs: usize,
        pub measured_pairs: usize,
        /// Fixed and saved before the first sample.
        pub order: Vec<Order>,
        /// How long memory must hold still to count as settled.
        pub settle_ms: u64,
        pub variants: Arms<Variant>,
    }

    #[derive(Default)]
    pub struct RssSummary {
        pub expected_pairs: usize,
        pub valid_pairs: usize,
        pub invalid_pairs: usize,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub unsettled_readings: usize,
        pub levels: Vec<MemoryLevel>,
        /// Empty for an invalid run.
        pub gates: Vec<MemoryGate>,
        pub decision: Decision,
    }

    pub struct MemoryLevel {
        pub sessions: usize,
        pub rss_mib: Arms<Distribution>,
        /// Null if it could not be read.
        pub pss_mib: Option<Arms<Distribution>>,
    }

    pub struct MemoryGate {
        pub kind: MemoryGateKind,
        /// Candidate minus control, from the arms' P50s. This decides.
        pub delta_mib: f64,
        pub limit_mib: f64,
        /// The 95% bootstrap interval of the same figure taken pair by pair.
        pub low_mib: f64,
        pub high_mib: f64,
        pub status: GateStatus,
    }
}

stored_words! {
    pub enum MemoryGateKind {
        SingleSession,
        /// From 1 to 16 sessions, for each added one.
        GrowthPerSession,
    }
}

impl Rss {
    pub const DEFAULT_PAIRS: usize = 10;

    pub fn new(protocol: Protocol, variants: Arms<Variant>, measured_pairs: usize, settle_ms: u64) -> Self {
        let config = RssConfig {
            protocol: Protocol { provider_requests_per_session: 0, ..protocol },
            session_counts: SESSION_COUNTS,
            warmup_pairs: 1,
            measured_pairs,
            order: (1..=measured_pairs).map(Order::alternating).collect(),
            settle_ms,
            variants,
        };
        Self { config, samples: Pairs::default(), summary: RssSummary::default() }
    }

    fn level(&self, index: usize) -> Option<MemoryLevel> {
        let arms = |bytes: fn(&Resources) -> Option<u64>| {
            let values = self.samples.values(|sample| sample.resources.get(index).and_then(bytes).map(mebibytes));
            distributions(&values)
        };
        let (rss_mib, pss_mib) = (arms(|reading| reading.rss_bytes)?, arms(|reading| reading.pss_bytes));
        Some(MemoryLevel { sessions: self.config.session_counts[index], rss_mib, pss_mib })
    }

    fn gate(&self, kind: MemoryGateKind, levels: &[MemoryLevel], settled: bool) -> Option<MemoryGate> {
        let (first, last) = (levels.first()?, levels.last()?);
        let added = last.sessions.checked_sub(first.sessions)? as f64;
        let figure =
            |one: f64, many: f64| if kind == MemoryGateKind::SingleSession { one } else { (many - one) / added };
        let of_run = |sample: &Sample| {
            Some(figure(
                mebibytes(sample.resources.first()?.rss_bytes?),
                mebibytes(sample.resources.last()?.rss_bytes?),
            ))
        };
        let gap = |level: &MemoryLevel| level.rss_mib.candidate.p50 - level.rss_mib.control.p50;
        let delta_mib = figure(gap(first), gap(last));
        let limit_mib = if kind == MemoryGateKind::SingleSession { SINGLE_SESSION_LIMIT_MIB } else { GROWTH_LIMIT_MIB };
        let interval = Bootstrap::of(&self.samples.deltas(of_run), self.config.protocol.seed, ITERATIONS)?.interval;
        let (low_mib, high_mib) = (interval.low_ms, interval.high_ms);
        let status = GateStatus::of(settled && delta_mib <= limit_mib, !settled || low_mib <= limit_mib);
        Some(MemoryGate { kind, delta_mib, limit_mib, low_mib, high_mib, status })
    }
}

impl MemoryGate {
    pub(crate) fn figures(&self) -> String {
        let subject = match self.kind {
            MemoryGateKind::SingleSession => "RSS with one session",
            MemoryGateKind::GrowthPerSession => "RSS for each further session",
        };
        let [delta, low, high] = [self.delta_mib, self.low_mib, self.high_mib].map(signed);
        format!("{subject}: {delta} MiB (95% interval {low} to {high}); the limit is +{} MiB.", self.limit_mib)
    }
}

impl Mode for Rss {
    fn summarize(&mut self) {
        let valid_pairs = self.samples.valid_count();
        let invalid = invalidity(self.samples.processes(), valid_pairs == self.config.measured_pairs);
        let readings = self.samples.processes().filter(|sample| sample.measured).flat_map(|sample| &sample.resources);
        let unsettled_readings = readings.filter(|reading| reading.settled == Some(false)).count();
        let levels: Vec<_> = (0..SESSION_COUNTS.len()).filter_map(|index| self.level(index)).collect();
        let kinds = [MemoryGateKind::SingleSession, MemoryGateKind::GrowthPerSession].into_iter();
        let gates: Vec<_> = kinds
            .filter(|_| invalid.is_none())
            .filter_map(|kind| self.gate(kind, &levels, unsettled_readings == 0))
            .collect();
        let decision = invalid.unwrap_or_else(|| {
            let status = gates.iter().map(|gate| gate.status).max().unwrap_or(GateStatus::Invalid);
            let verdict = match status {
                GateStatus::Passed => "The candidate passes both memory gates.",
                GateStatus::Failed => "The candidate uses too much memory.",
                _ if unsettled_readings > 0 => "Undecided: memory kept changing while the sessions were idle.",
                _ => "Undecided: a memory gate missed, but its interval is too wide to say that it failed.",
            };
            let mut decision = Decision::new(status.outcome(Outcome::Passed), verdict);
            decision.reasons.extend(gates.iter().map(MemoryGate::figures));
            decision
        });
        self.summary = RssSummary {
            expected_pairs: self.config.measured_pairs,
            valid_pairs,
            invalid_pairs: self.samples.pairs.len() - valid_pairs,
            failures_by_code: failures_by_code(self.samples.processes()),
            unsettled_readings,
            levels,
            gates,
            decision,
        };
    }

    fn record(&mut self, sample: Sample) {
        self.samples.record(sample);
    }

    fn next_pair(&self) -> Option<PlannedPair> {
        let taken = self.samples.pairs.len();
        self.samples
            .next(self.config.warmup_pairs, || Some(PlannedPair::in_turn(taken + 1, *self.config.order.get(taken)?)))
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variants.control, &self.config.variants.candidate]
    }

    fn processes(&self) -> Vec<&Sample> {
        self.samples.processes().collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
