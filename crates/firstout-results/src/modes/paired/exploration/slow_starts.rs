//! Starts that are slow only now and then, which a typical delta does not show.

use crate::Arms;
use crate::modes::Order;
use crate::modes::scale::Scale;
use crate::stats::{betting_interval, median, median_deviation};

/// A start is slow if its pair's delta lies this many median deviations from the typical one,
const DEVIATIONS: f64 = 8.0;
/// and at least this share of the wait.
const SHARE_OF_WAIT: f64 = 0.1;

stored! {
    #[derive(Copy)]
    pub struct SlowStarts {
        /// Of each arm, in both schedules.
        pub starts: usize,
        /// How many of them were slow.
        #[serde(flatten)]
        pub count: Arms<usize>,
        /// The median of what one of the candidate's lost.
        pub lost_ms: Option<f64>,
        /// What they add to the candidate's mean wait, less what the control's add to its own.
        pub mean_delta_ms: f64,
        /// The candidate's outnumber the control's by more than chance explains.
        pub more_frequent: bool,
    }
}

impl SlowStarts {
    pub(super) fn of(schedules: &[Vec<(Order, Arms<f64>)>], alpha: f64, scale: Scale) -> Self {
        let mut excesses = Vec::new();
        for values in schedules {
            excesses.extend(slow_excesses(values, scale).flatten());
        }
        let starts = schedules.iter().map(Vec::len).sum();
        let of_candidate = || excesses.iter().copied().filter(|excess| *excess > 0.0);
        let sides: Vec<_> = excesses.iter().map(|excess| excess.signum()).collect();
        Self {
            starts,
            count: Arms { control: excesses.len() - of_candidate().count(), candidate: of_candidate().count() },
            lost_ms: median(of_candidate()),
            mean_delta_ms: excesses.iter().sum::<f64>() / starts.max(1) as f64,
            more_frequent: betting_interval(&sides, alpha).is_some_and(|interval| interval.low_ms > 0.0),
        }
    }

    /// What the candidate's slow starts would add to its mean wait, if they are no accident. Fewer may cost more.
    pub(super) fn suspected_ms(&self) -> f64 {
        self.mean_delta_ms.max(0.0)
    }
}

/// The pairs in which neither arm had a slow start.
pub(super) fn usual_pairs(values: &[(Order, Arms<f64>)], scale: Scale) -> Vec<(Order, Arms<f64>)> {
    values
        .iter()
        .zip(slow_excesses(values, scale))
        .filter_map(|(pair, excess)| excess.is_none().then_some(*pair))
        .collect()
}

/// For each pair that has a slow start, how far its delta lies from the typical one.
fn slow_excesses(values: &[(Order, Arms<f64>)], scale: Scale) -> impl Iterator<Item = Option<f64>> {
    let deltas: Vec<_> = values.iter().map(|(_, arms)| arms.delta()).collect();
    let typical = median(deltas.iter().copied()).unwrap_or(0.0);
    let cutoff = (DEVIATIONS * median_deviation(&deltas).unwrap_or(0.0)).max(SHARE_OF_WAIT * scale.wait_ms);
    deltas.into_iter().map(move |delta| Some(delta - typical).filter(|excess| excess.abs() > cutoff))
}
