//! Tells a slower function from a lucky one.
//!
//! Thousands of functions are tested at once, on a few runs, so a test of ranks alone would name one by chance in
//! most comparisons. A growth must also be large against the scatter of the runs.

use crate::stats::{median, median_deviation};

/// With fewer runs of each build there is no scatter to judge by.
pub const MIN_RUNS: usize = 3;
/// The share of all pairs of a control's run and a candidate's in which the control may be the slower.
const MAX_UPSETS: f64 = 0.03;
/// In standard errors of the difference.
const MIN_GROWTH: f64 = 6.0;
/// Turns a median deviation into the standard deviation of a normal distribution.
const NORMAL_SCALE: f64 = 1.48;
/// A few runs can agree by chance. Their scatter is taken as at least this share of their time, divided by their number.
const LEAST_SCATTER: f64 = 0.3;

pub(super) fn stands_out(control: &[f64], candidate: &[f64]) -> bool {
    let runs = control.len().min(candidate.len()) as f64;
    let middle = |times: &[f64]| median(times.iter().copied()).unwrap_or_default();
    let variance = |times: &[f64]| {
        let seen = NORMAL_SCALE * median_deviation(times).unwrap_or_default();
        // A count of samples, one a millisecond, scatters by its square root.
        seen.powi(2).max(middle(times) + (LEAST_SCATTER * middle(times) / runs).powi(2))
    };
    let upsets = control.iter().map(|slower| candidate.iter().filter(|time| *time <= slower).count()).sum::<usize>();
    runs >= MIN_RUNS as f64
        && upsets as f64 <= MAX_UPSETS * runs * runs
        && middle(candidate) - middle(control) >= MIN_GROWTH * ((variance(control) + variance(candidate)) / runs).sqrt()
}
