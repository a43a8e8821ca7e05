//! Intervals for a median whose ends are two of the sorted values. They assume no shape of the noise.

use std::f64::consts::LN_2;

use super::{Interval, sorted};

/// May be read after every pair: the chance that it ever misses the median is at most `alpha`.
/// It is the beta-binomial mixture of Howard and Ramdas (arXiv 1906.09712). `None` while it is unbounded.
pub fn confidence_sequence(values: &[f64], alpha: f64) -> Option<Interval> {
    let outcomes = (values.len() + 1) as f64;
    trim_while(values, |chance| chance * outcomes <= alpha)
}

/// The sign test's exact interval, for a number of values that was fixed beforehand.
pub fn fixed_interval(values: &[f64], alpha: f64) -> Option<Interval> {
    let mut tail = 0.0;
    trim_while(values, |chance| {
        tail += chance;
        tail <= alpha / 2.0
    })
}

/// Drops k values from each end, for the largest k up to which `may_drop` accepts the chance of k heads.
fn trim_while(values: &[f64], mut may_drop: impl FnMut(f64) -> bool) -> Option<Interval> {
    let count = values.len();
    let mut log_chance = -LN_2 * count as f64;
    let accepted = (0..count.div_ceil(2)).take_while(|&heads| {
        let chance = log_chance.exp();
        log_chance += ((count - heads) as f64 / (heads + 1) as f64).ln();
        may_drop(chance)
    });
    let dropped = accepted.last()?;
    let sorted = sorted(values.iter().copied());
    Some(Interval { low_ms: sorted[dropped], high_ms: sorted[count - 1 - dropped] })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(count: i32, interval: fn(&[f64], f64) -> Option<Interval>) -> Option<(f64, f64)> {
        interval(&(1..=count).map(f64::from).collect::<Vec<_>>(), 0.05).map(|found| (found.low_ms, found.high_ms))
    }

    #[test]
    fn the_sequence_matches_its_table() {
        assert_eq!((ranks(0, confidence_sequence), ranks(7, confidence_sequence)), (None, None));
        for (count, low) in [(8, 1), (10, 1), (20, 4), (30, 7), (50, 15), (100, 35), (200, 77)] {
            assert_eq!(ranks(count, confidence_sequence), Some((low.into(), (count + 1 - low).into())));
        }
    }

    #[test]
    fn the_fixed_interval_matches_the_sign_test() {
        assert_eq!([5, 10, 30].map(|count| ranks(count, fixed_interval)), [None, Some((2.0, 9.0)), Some((10.0, 21.0))]);
    }
}
