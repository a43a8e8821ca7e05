//! Control and candidate, run back to back or together.

use crate::stats::Distribution;
use crate::{Arms, Sample, Schedule};

stored! {
    #[derive(Default)]
    pub struct Pairs {
        pub warmups: Vec<Pair>,
        pub pairs: Vec<Pair>,
        /// Those that ran together. Their order says which arm had the lead.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub work_pairs: Vec<Pair>,
    }

    pub struct Pair {
        /// From 1, among the warm-ups or the measured pairs.
        pub pair_index: usize,
        pub order: Order,
        /// An arm is null if it was not started.
        #[serde(flatten)]
        pub arms: Arms<Option<Sample>>,
        pub valid: bool,
        pub invalid_reason: Option<String>,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub enum Order {
    #[serde(rename = "AB")]
    ControlFirst,
    #[serde(rename = "BA")]
    CandidateFirst,
}

/// A pair that a plan asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PlannedPair {
    pub index: usize,
    pub order: Order,
    pub measured: bool,
    pub schedule: Schedule,
}

impl PlannedPair {
    pub fn in_turn(index: usize, order: Order) -> Self {
        Self { index, order, measured: true, schedule: Schedule::InTurn }
    }

    /// The record of each arm before it has run, in the pair's order.
    pub fn blank_samples(self) -> [Sample; 2] {
        let mut position = 0;
        self.order.arrange(Arms::default()).map(|(name, ())| {
            position += 1;
            Sample {
                variant: name.into(),
                sample_index: self.index,
                pair_index: Some(self.index),
                order_position: Some(position),
                measured: self.measured,
                schedule: self.schedule,
                ..Sample::default()
            }
        })
    }
}

impl Order {
    /// Odd pairs run the control first.
    pub fn alternating(pair_index: usize) -> Self {
        if pair_index % 2 == 1 { Self::ControlFirst } else { Self::CandidateFirst }
    }

    pub fn arrange<T>(self, arms: Arms<T>) -> [(&'static str, T); 2] {
        let mut named = arms.named();
        if self == Self::CandidateFirst {
            named.reverse();
        }
        named
    }
}

impl Pair {
    pub fn new(pair_index: usize, order: Order) -> Self {
        Self { pair_index, order, arms: Arms::default(), valid: false, invalid_reason: None }
    }

    /// Fills the arm whose turn it is.
    pub fn record(&mut self, sample: Sample) {
        let slots = Arms { control: &mut self.arms.control, candidate: &mut self.arms.candidate };
        if let Some((_, slot)) = self.order.arrange(slots).into_iter().find(|(_, slot)| slot.is_none()) {
            *slot = Some(sample);
        }
        let reason = |(name, sample): (_, &Option<Sample>)| match sample {
            Some(sample) => sample.invalid_reason(),
            None => Some(format!("The {name} was not started.")),
        };
        self.invalid_reason = self.order.arrange(self.arms.as_ref()).into_iter().find_map(reason);
        self.valid = self.invalid_reason.is_none();
    }
}

impl Pairs {
    /// Takes the next run of a [`PlannedPair`].
    pub fn record(&mut self, sample: Sample) {
        let list = match (sample.measured, sample.schedule) {
            (false, _) => &mut self.warmups,
            (true, Schedule::InTurn) => &mut self.pairs,
            (true, Schedule::Together) => &mut self.work_pairs,
        };
        if sample.order_position == Some(1) {
            let [(control, ()), _] = Arms::default().named();
            let order = if sample.variant == control { Order::ControlFirst } else { Order::CandidateFirst };
            list.push(Pair::new(list.len() + 1, order));
        }
        if let Some(pair) = list.last_mut() {
            pair.record(sample);
        }
    }

    /// A warm-up pair until there are `warmups` of them, and then `measured`. None after an invalid pair.
    pub(super) fn next(&self, warmups: usize, measured: impl FnOnce() -> Option<PlannedPair>) -> Option<PlannedPair> {
        let index = self.warmups.len() + 1;
        if !self.all_valid() {
            None
        } else if index <= warmups {
            Some(PlannedPair { measured: false, ..PlannedPair::in_turn(index, Order::alternating(index)) })
        } else {
            measured()
        }
    }

    fn all(&self) -> impl Iterator<Item = &Pair> {
        self.warmups.iter().chain(&self.pairs).chain(&self.work_pairs)
    }

    /// Within each schedule, in the order in which they ran.
    pub fn processes(&self) -> impl Iterator<Item = &Sample> {
        self.all().flat_map(|pair| pair.order.arrange(pair.arms.as_ref())).filter_map(|(_, sample)| sample.as_ref())
    }

    pub fn all_valid(&self) -> bool {
        self.all().all(|pair| pair.valid)
    }

    /// Of the measured pairs that ran in turn, as are the next two.
    pub fn valid_count(&self) -> usize {
        self.pairs.iter().filter(|pair| pair.valid).count()
    }

    pub fn values(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Vec<(Order, Arms<f64>)> {
        values(&self.pairs, figure)
    }

    pub fn deltas(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Vec<f64> {
        self.values(figure).iter().map(|(_, arms)| arms.delta()).collect()
    }
}

impl Arms<f64> {
    /// Candidate minus control, so that a negative latency is faster.
    pub fn delta(self) -> f64 {
        self.candidate - self.control
    }
}

/// One figure of both arms, for each valid pair that has it.
pub(super) fn values(pairs: &[Pair], figure: impl Fn(&Sample) -> Option<f64>) -> Vec<(Order, Arms<f64>)> {
    let both = |pair: &Pair| {
        let Arms { control, candidate } = pair.arms.as_ref().map(|sample| figure(sample.as_ref()?));
        Some((pair.order, Arms { control: control?, candidate: candidate? }))
    };
    pairs.iter().filter(|pair| pair.valid).filter_map(both).collect()
}

/// Of each arm of [`Pairs::values`].
pub(super) fn distributions(values: &[(Order, Arms<f64>)]) -> Option<Arms<Distribution>> {
    Some(Arms {
        control: Distribution::of(values.iter().map(|(_, arms)| arms.control))?,
        candidate: Distribution::of(values.iter().map(|(_, arms)| arms.candidate))?,
    })
}
