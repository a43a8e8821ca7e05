//! An interval for the centre of paired deltas that may be read after every pair.
//!
//! A coin orders each pair, so between equal targets a delta is as likely to lie on one side of the centre as on the
//! other, at any distance. Whoever bets on the side cannot expect to gain, and by Ville's inequality ever multiplies a
//! stake by k with a chance of at most 1/k. The interval holds every centre against which the bets have not won that
//! much. Larger deltas carry larger bets, up to a cap: that uses more of the data than signs do, and one wild delta
//! cannot ruin it.

use super::{Interval, median, median_deviation};

/// The share of its wealth that each bettor stakes at most, and the distance at which it does, in median deviations.
/// The first suits a change that is large against the noise, and the last a small one.
const BETTORS: [(f64, f64); 3] = [(0.97, 0.7), (0.8, 2.0), (0.6, 5.0)];
/// The values that tell the size of the noise. They must all be earlier than the one that is bet on.
const NOISE_WINDOW: usize = 24;
const BISECTIONS: usize = 40;

/// The chance that it ever misses the centre is at most `alpha`. `None` while it is unbounded.
pub fn betting_interval(values: &[f64], alpha: f64) -> Option<Interval> {
    let noise = |index: usize| median_deviation(&values[index.saturating_sub(NOISE_WINDOW)..index]).unwrap_or(0.0);
    let noises: Vec<_> = (0..values.len()).map(noise).collect();
    let negated: Vec<_> = values.iter().map(|value| -value).collect();
    let (low_ms, high_ms) = (lower_bound(values, &noises, alpha / 2.0)?, -lower_bound(&negated, &noises, alpha / 2.0)?);
    // Values that drift can refute every centre.
    Some(if low_ms <= high_ms { Interval { low_ms, high_ms } } else { Interval { low_ms: high_ms, high_ms: low_ms } })
}

/// The highest centre that bets on "higher" refute.
fn lower_bound(values: &[f64], noises: &[f64], alpha: f64) -> Option<f64> {
    let is_refuted = |centre: f64| {
        let wealth = |(stake, reach): (f64, f64)| -> f64 {
            let side = |(value, noise): (&f64, &f64)| ((value - centre) / (reach * noise).max(1e-6)).clamp(-1.0, 1.0);
            values.iter().zip(noises).map(|bet| 1.0 + stake * side(bet)).product()
        };
        BETTORS.into_iter().map(wealth).sum::<f64>() / BETTORS.len() as f64 >= 1.0 / alpha
    };
    let middle = median(values.iter().copied())?;
    let spread = values.iter().map(|value| (value - middle).abs()).fold(1e-3, f64::max);
    // From this far, every bettor stakes its most on every value.
    let (mut refuted, mut standing) = (middle - 12.0 * spread, middle + spread);
    if !is_refuted(refuted) {
        return None;
    }
    for _ in 0..BISECTIONS {
        let between = f64::midpoint(refuted, standing);
        *if is_refuted(between) { &mut refuted } else { &mut standing } = between;
    }
    Some(refuted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_enough_values_for_the_stake_to_multiply() {
        assert_eq!(betting_interval(&[5.0; 6], 0.05), None);
        let interval = betting_interval(&[5.0; 7], 0.05).unwrap();
        assert!(interval.low_ms < 5.0 && 5.0 < interval.high_ms && interval.high_ms - interval.low_ms < 1e-3);
    }

    #[test]
    fn one_wild_value_moves_it_little() {
        let mut values: Vec<_> = (0..30).map(|index| f64::from(20 + index * 7 % 5)).collect();
        values[11] = -1e6;
        let interval = betting_interval(&values, 0.01).unwrap();
        assert!(interval.low_ms > 19.0 && interval.high_ms < 25.0, "{interval:?}");
    }
}
