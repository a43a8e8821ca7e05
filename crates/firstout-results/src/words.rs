//! How figures and names are written in reasons and reports.

use serde::Serialize;

use crate::stats::{Interval, OrderSensitivity};

/// The name that the artifact gives a word-like value.
pub fn stored_name(word: impl Serialize) -> String {
    serde_json::to_value(word).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

/// Three significant digits or whole units: more would only show noise.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

pub fn signed(value: f64) -> String {
    if value.is_sign_negative() { number(value) } else { format!("+{}", number(value)) }
}

pub fn percent(value: f64) -> String {
    // Adding zero turns a negative zero into a plain one.
    format!("{:+.1}%", (value * 10.0).round() / 10.0 + 0.0)
}

pub fn ms(value: f64) -> String {
    format!("{} ms", number(value))
}

pub fn range(interval: Option<Interval>) -> String {
    interval
        .map_or("unbounded".into(), |interval| format!("{} to {}", signed(interval.low_ms), signed(interval.high_ms)))
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

impl OrderSensitivity {
    pub(crate) fn in_words(self) -> String {
        let [ab, ba] = [self.ab_median_delta_ms, self.ba_median_delta_ms].map(|ms| signed(ms.unwrap_or_default()));
        let reading = if self.gap_exceeds_noise {
            "That gap exceeds noise (Mann-Whitney, 5%), so one run affects the next."
        } else {
            "Noise can explain that gap (Mann-Whitney, 5%); only --formal applies this rule."
        };
        format!("The delta is {ab} ms with the control first and {ba} ms with it second. {reading}")
    }
}
