//! Statistics of samples and of paired deltas.

mod betting;
mod bootstrap;
mod order;
mod ranks;

pub use betting::betting_interval;
pub use bootstrap::{Bootstrap, ITERATIONS, Random, SEED};
pub use order::{ORDER_THRESHOLD_MS, OrderSensitivity};
pub use ranks::{confidence_sequence, fixed_interval};

/// The smallest difference worth acting on.
pub const MATERIAL_MS: f64 = 10.0;
/// The chance of a false claim that every interval allows.
pub const ALPHA: f64 = 0.05;

stored! {
    /// Percentiles are nearest-rank, so each is an observed value.
    #[derive(Copy)]
    pub struct Distribution {
        pub count: usize,
        pub min: f64,
        pub p50: f64,
        pub p90: f64,
        pub p99: f64,
        pub max: f64,
        pub mean: f64,
    }

    #[derive(Copy)]
    pub struct Interval {
        pub low_ms: f64,
        pub high_ms: f64,
    }
}

stored_words! {
    /// What an interval of candidate minus control shows.
    pub enum Finding {
        Faster,
        Slower,
        /// It holds zero, and no material difference.
        NoDifference,
        /// It holds zero, and also a material difference.
        TooNoisy,
    }
}

impl Distribution {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let sorted = sorted(values);
        Some(Self {
            count: sorted.len(),
            min: *sorted.first()?,
            p50: nearest_rank(&sorted, 500),
            p90: nearest_rank(&sorted, 900),
            p99: nearest_rank(&sorted, 990),
            max: *sorted.last()?,
            mean: sorted.iter().sum::<f64>() / sorted.len() as f64,
        })
    }
}

impl Interval {
    pub fn holds(self, value: f64) -> bool {
        (self.low_ms..=self.high_ms).contains(&value)
    }

    /// Whether it rules out a material difference in either direction.
    pub fn is_immaterial(self) -> bool {
        self.low_ms > -MATERIAL_MS && self.high_ms < MATERIAL_MS
    }
}

impl Finding {
    pub fn of(interval: Option<Interval>) -> Self {
        match interval {
            Some(Interval { high_ms, .. }) if high_ms < 0.0 => Self::Faster,
            Some(Interval { low_ms, .. }) if low_ms > 0.0 => Self::Slower,
            Some(interval) if interval.is_immaterial() => Self::NoDifference,
            _ => Self::TooNoisy,
        }
    }

    pub fn moved(self) -> bool {
        matches!(self, Self::Faster | Self::Slower)
    }
}

/// About how many pairs would move a too noisy interval off zero or inside the material band, if its median is
/// the truth. An interval narrows with the square root of the count.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a positive estimate, rounded up")]
pub fn pairs_to_decide(pairs: usize, median: f64, interval: Interval) -> usize {
    let half_width = (interval.high_ms - interval.low_ms) / 2.0;
    let room = median.abs().max(MATERIAL_MS - median.abs());
    let estimate = (pairs as f64 * (half_width / room).powi(2)).max(pairs as f64 * 1.5);
    (estimate / 10.0).ceil().min(1e8) as usize * 10
}

/// The middle value, or the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = sorted(values);
    Some(f64::midpoint(*sorted.get(sorted.len().checked_sub(1)? / 2)?, sorted[sorted.len() / 2]))
}

/// The median distance from the median.
pub fn median_deviation(values: &[f64]) -> Option<f64> {
    let middle = median(values.iter().copied())?;
    median(values.iter().map(|value| (value - middle).abs()))
}

/// The mean of the middle half, which scatters less than the median and minds wild values as little.
pub fn middle_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = sorted(values);
    let middle = &sorted[sorted.len() / 4..sorted.len() - sorted.len() / 4];
    (!middle.is_empty()).then(|| middle.iter().sum::<f64>() / middle.len() as f64)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// In whole thousandths, because `0.9 * 30.0` may round up past 27.
fn nearest_rank(sorted: &[f64], thousandths: usize) -> f64 {
    sorted[(sorted.len() * thousandths).div_ceil(1000) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_rank_and_the_median_is_not() {
        let values = || (1..=30).rev().map(f64::from);
        let expected = Distribution { count: 30, min: 1.0, p50: 15.0, p90: 27.0, p99: 30.0, max: 30.0, mean: 15.5 };
        assert_eq!(Distribution::of(values()), Some(expected));
        assert_eq!((median(values()), median([3.0, 1.0, 2.0]), median([])), (Some(15.5), Some(2.0), None));
        assert_eq!(Distribution::of([]), None);
    }

    #[test]
    fn no_difference_is_told_from_too_noisy() {
        let of = |low_ms, high_ms| Finding::of(Some(Interval { low_ms, high_ms }));
        assert_eq!([of(-9.0, -1.0), of(1.0, 90.0)], [Finding::Faster, Finding::Slower]);
        assert_eq!([of(-9.0, 9.0), of(0.0, 0.0)], [Finding::NoDifference; 2]);
        assert_eq!([of(-11.0, 1.0), of(-1.0, 11.0), Finding::of(None)], [Finding::TooNoisy; 3]);
    }

    #[test]
    fn halving_an_interval_takes_four_times_the_pairs() {
        assert_eq!(pairs_to_decide(30, -25.0, Interval { low_ms: -75.0, high_ms: 25.0 }), 120);
        assert_eq!(pairs_to_decide(30, 0.0, Interval { low_ms: -20.0, high_ms: 20.0 }), 120);
    }
}
