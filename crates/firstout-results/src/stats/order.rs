//! Whether a result depends on which arm ran first.

use super::median;

pub const ORDER_THRESHOLD_MS: f64 = 10.0;
/// The standard normal's two-sided 5% point.
const CRITICAL_Z: f64 = 1.96;

stored! {
    #[derive(Copy)]
    pub struct OrderSensitivity {
        pub ab_median_delta_ms: Option<f64>,
        pub ba_median_delta_ms: Option<f64>,
        /// The medians have opposite signs, and one is at least the threshold.
        pub order_sensitive: bool,
        /// By the Mann-Whitney test at 5%. Noise alone often trips the rule above.
        pub gap_exceeds_noise: bool,
    }
}

impl OrderSensitivity {
    pub fn of(ab: &[f64], ba: &[f64]) -> Self {
        let (first, second) = (median(ab.iter().copied()), median(ba.iter().copied()));
        Self {
            ab_median_delta_ms: first,
            ba_median_delta_ms: second,
            order_sensitive: first.zip(second).is_some_and(|(first, second)| {
                first * second < 0.0 && first.abs().max(second.abs()) >= ORDER_THRESHOLD_MS
            }),
            gap_exceeds_noise: mann_whitney_rejects(ab, ba),
        }
    }
}

/// By the normal approximation with a continuity correction. Ties, rare among times, only make it more cautious.
fn mann_whitney_rejects(left: &[f64], right: &[f64]) -> bool {
    let lead: f64 =
        left.iter().flat_map(|a| right.iter().map(move |b| f64::from(i8::from(a > b) - i8::from(a < b)))).sum();
    let deviation = ((left.len() * right.len() * (left.len() + right.len() + 1)) as f64 / 12.0).sqrt();
    lead.abs() / 2.0 - 0.5 > CRITICAL_Z * deviation
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_needs_opposite_signs_and_the_threshold() {
        let sensitive = |ab, ba| OrderSensitivity::of(&[ab], &[ba]).order_sensitive;
        assert!(sensitive(10.0, -0.1) && sensitive(1.0, -10.0));
        assert!(!sensitive(9.9, -9.9) && !sensitive(-1.0, -90.0) && !sensitive(0.0, 50.0));
        assert!(!OrderSensitivity::of(&[50.0], &[]).order_sensitive);
    }

    #[test]
    fn the_gap_is_tested_at_the_tabled_critical_value() {
        // For 15 against 15 the tables reject at U = 64 and not at 65.
        let low: Vec<_> = (0..15).map(f64::from).collect();
        let with_u = |last| [vec![-1.0; 10], vec![99.0; 4], vec![last]].concat();
        assert!(mann_whitney_rejects(&with_u(3.5), &low));
        assert!(!mann_whitney_rejects(&with_u(4.5), &low));
    }
}
