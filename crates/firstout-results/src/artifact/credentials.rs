//! Values that even the owner's terminal and log do not show.

use std::collections::BTreeSet;

use super::REDACTED;

/// Shorter values, such as `1` or `true`, are no credentials, and masking them would shred the text.
const MIN_BYTES: usize = 6;

/// They are masked as they are spelled here, which is a courtesy. Shared files rely on [`crate::Text`] alone.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Credentials(BTreeSet<String>);

impl Credentials {
    pub fn add(&mut self, values: impl IntoIterator<Item = String>) {
        self.0.extend(values.into_iter().filter(|value| value.len() >= MIN_BYTES));
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// How many bytes before a tail [`Credentials::mask_tail`] must see to know a value that its cut splits.
    pub fn longest(&self) -> usize {
        self.0.iter().map(String::len).max().unwrap_or(0)
    }

    pub fn mask(&self, text: &str) -> String {
        self.mask_tail(text, text.len())
    }

    /// The last `length` bytes, with every value that reaches into them masked.
    pub fn mask_tail(&self, text: &str, length: usize) -> String {
        let mut hidden = vec![false; text.len()];
        for value in &self.0 {
            for (at, _) in text.match_indices(value) {
                hidden[at..at + value.len()].fill(true);
            }
        }
        let start = text.len().saturating_sub(length);
        let mut masked = String::new();
        let mut was_hidden = false;
        for (at, letter) in text.char_indices().filter(|(at, _)| *at >= start) {
            if !hidden[at] {
                masked.push(letter);
            } else if !was_hidden {
                masked.push_str(REDACTED);
            }
            was_hidden = hidden[at];
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_split_by_the_cut_stays_hidden() {
        let mut credentials = Credentials::default();
        credentials.add(["sk-123456".into(), "é".into()]);
        assert_eq!(credentials.mask_tail("key sk-123456 é", 7), "[redacted] é");
    }
}
