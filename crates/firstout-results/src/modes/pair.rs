//! Control and candidate, run back to back.

use crate::stats::Distribution;
use crate::{Arms, ProcessRun};

stored! {
    #[derive(Default)]
    pub struct Pairs {
        pub warmups: Vec<Pair>,
        pub pairs: Vec<Pair>,
    }

    pub struct Pair {
        /// From 1, among the warm-ups or the measured pairs.
        pub pair_index: usize,
        pub order: Order,
        /// An arm is null if it was not started.
        #[serde(flatten)]
        pub arms: Arms<Option<ProcessRun>>,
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
    pub fn record(&mut self, run: ProcessRun) {
        let slots = Arms { control: &mut self.arms.control, candidate: &mut self.arms.candidate };
        if let Some((_, slot)) = self.order.arrange(slots).into_iter().find(|(_, slot)| slot.is_none()) {
            *slot = Some(run);
        }
        let reason = |(name, run): (_, &Option<ProcessRun>)| match run {
            Some(run) => run.invalid_reason(),
            None => Some(format!("The {name} was not started.")),
        };
        self.invalid_reason = self.order.arrange(self.arms.as_ref()).into_iter().find_map(reason);
        self.valid = self.invalid_reason.is_none();
    }
}

impl Pairs {
    /// In the order in which they ran.
    pub fn processes(&self) -> impl Iterator<Item = &ProcessRun> {
        let all = self.warmups.iter().chain(&self.pairs);
        all.flat_map(|pair| pair.order.arrange(pair.arms.as_ref())).filter_map(|(_, run)| run.as_ref())
    }

    pub fn all_valid(&self) -> bool {
        self.warmups.iter().chain(&self.pairs).all(|pair| pair.valid)
    }

    pub fn valid_count(&self) -> usize {
        self.pairs.iter().filter(|pair| pair.valid).count()
    }

    /// One figure of both arms, for each valid measured pair that has it.
    pub fn values(&self, figure: impl Fn(&ProcessRun) -> Option<f64>) -> Vec<(Order, Arms<f64>)> {
        let both = |pair: &Pair| {
            let Arms { control, candidate } = pair.arms.as_ref().map(|run| figure(run.as_ref()?));
            Some((pair.order, Arms { control: control?, candidate: candidate? }))
        };
        self.pairs.iter().filter(|pair| pair.valid).filter_map(both).collect()
    }

    /// Candidate minus control, so that a negative latency is faster.
    pub fn deltas(&self, figure: impl Fn(&ProcessRun) -> Option<f64>) -> Vec<f64> {
        self.values(figure).iter().map(|(_, arms)| arms.candidate - arms.control).collect()
    }
}

/// Of each arm of [`Pairs::values`].
pub(super) fn distributions(values: &[(Order, Arms<f64>)]) -> Option<Arms<Distribution>> {
    Some(Arms {
        control: Distribution::of(values.iter().map(|(_, arms)| arms.control))?,
        candidate: Distribution::of(values.iter().map(|(_, arms)| arms.candidate))?,
    })
}
