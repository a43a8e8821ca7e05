//! How far one figure has moved, judged against the length of the wait.

use super::slow_starts::usual_pairs;
use crate::Arms;
use crate::modes::Order;
use crate::modes::scale::Scale;
use crate::stats::{Finding, Interval, betting_interval, median, middle_mean};

/// The earlier pairs from which the effect of the lead is estimated.
const LEAD_WINDOW: usize = 60;

stored! {
    /// Candidate minus control.
    #[derive(Copy)]
    pub struct Change {
        pub pairs: usize,
        /// The control's median.
        pub control_ms: f64,
        /// The mean of the middle half of the deltas, without those of slow starts.
        pub delta_ms: f64,
        /// Of `controlMs`. Null if that is zero.
        pub percent: Option<f64>,
        /// All intervals of a report hold together with 95% confidence. Null while it is unbounded.
        pub low_ms: Option<f64>,
        pub high_ms: Option<f64>,
        pub finding: Finding,
    }
}

type Values = [(Order, Arms<f64>)];

impl Change {
    pub(in crate::modes) fn of(values: &Values, alpha: f64, scale: Scale) -> Option<Self> {
        let deltas: Vec<_> = values.iter().map(|(_, arms)| arms.delta()).collect();
        let centre = middle_mean(usual_pairs(values, scale).iter().map(|(_, arms)| arms.delta()))?;
        Self::new(values, centre, betting_interval(&deltas, alpha), scale)
    }

    /// For pairs that ran together, where the arm behind finds its code in the caches and is cheaper. A coin gives
    /// the lead, so that favours neither; taking it out only removes noise. Each delta is corrected by what the
    /// earlier pairs show, which leaves it as likely to be too high as too low.
    pub(in crate::modes) fn without_lead(values: &Values, alpha: f64, scale: Scale) -> Option<Self> {
        let corrected = |index: usize, earlier: &Values| {
            let (order, arms) = values[index];
            let effect = lead_effect(earlier).unwrap_or(0.0);
            arms.delta() - if order == Order::CandidateFirst { effect } else { -effect }
        };
        let deltas: Vec<_> = (0..values.len())
            .map(|index| corrected(index, &values[index.saturating_sub(LEAD_WINDOW)..index]))
            .collect();
        let centre = by_order(&usual_pairs(values, scale)).map(|[behind, ahead]| f64::midpoint(behind, ahead));
        Self::new(values, centre.or(deltas.first().copied())?, betting_interval(&deltas, alpha), scale)
    }

    fn new(values: &Values, centre: f64, interval: Option<Interval>, scale: Scale) -> Option<Self> {
        let control_ms = median(values.iter().map(|(_, arms)| arms.control))?;
        let delta_ms = interval.map_or(centre, |interval| centre.clamp(interval.low_ms, interval.high_ms));
        // Slow starts alone can lift the interval off zero, and leave the centre there.
        let is_large = centre.abs().min(delta_ms.abs()) >= scale.threshold_ms();
        let finding = match interval {
            Some(interval) if !interval.holds(0.0) && is_large => {
                if delta_ms > 0.0 {
                    Finding::Slower
                } else {
                    Finding::Faster
                }
            }
            Some(Interval { low_ms, high_ms }) if high_ms.max(-low_ms) <= scale.resolution_ms() => {
                Finding::NoDifference
            }
            _ => Finding::TooNoisy,
        };
        Some(Self {
            pairs: values.len(),
            control_ms,
            delta_ms,
            percent: Some(100.0 * delta_ms / control_ms.abs()).filter(|percent| percent.is_finite()),
            low_ms: interval.map(|interval| interval.low_ms),
            high_ms: interval.map(|interval| interval.high_ms),
            finding,
        })
    }

    pub fn interval(&self) -> Option<Interval> {
        Some(Interval { low_ms: self.low_ms?, high_ms: self.high_ms? })
    }

    /// Whether its interval is bounded and holds `value`.
    pub(super) fn allows(&self, value: f64) -> bool {
        self.interval().is_some_and(|interval| interval.holds(value))
    }

    /// Whether its interval is bounded and does not hold `value`.
    pub(super) fn rules_out(&self, value: f64) -> bool {
        self.interval().is_some_and(|interval| !interval.holds(value))
    }
}

/// The typical delta with the candidate behind, and with it ahead.
fn by_order(values: &Values) -> Option<[f64; 2]> {
    let typical =
        |wanted| middle_mean(values.iter().filter(|(order, _)| *order == wanted).map(|(_, arms)| arms.delta()));
    Some([typical(Order::ControlFirst)?, typical(Order::CandidateFirst)?])
}

/// What an arm pays for being ahead. An estimate from few pairs is mostly noise, and is shrunk.
fn lead_effect(earlier: &Values) -> Option<f64> {
    let [behind, ahead] = by_order(earlier)?;
    Some((ahead - behind) / 2.0 * earlier.len() as f64 / (earlier.len() + 3) as f64)
}
