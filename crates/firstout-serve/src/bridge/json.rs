//! Reads the parts of the agent's JSON that the daemon acts on. What it only relays stays raw.

use serde_json::Value;
use serde_json::value::RawValue;

/// A payload that is read for a few fields. What cannot be read has none of them.
pub(super) fn fields(payload: &RawValue) -> Value {
    serde_json::from_slice(&without_half_pairs(payload.get())).unwrap_or_default()
}

/// Replaces each escaped half of a surrogate pair that stands alone with U+FFFD.
///
/// JavaScript writes one when it cuts a title or a message inside an emoji, and `serde_json` refuses it.
fn without_half_pairs(json: &str) -> Vec<u8> {
    const ESCAPE: usize = r"\uXXXX".len();
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut at) = (json.as_bytes().to_vec(), 0);
    while at < mended.len() {
        at += match mended[at] {
            b'\\' => match (unit(at), unit(at + ESCAPE)) {
                (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE,
                (Some(0xD800..=0xDFFF), _) => {
                    mended[at..at + ESCAPE].copy_from_slice(br"\ufffd");
                    ESCAPE
                }
                _ => 2,
            },
            _ => 1,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_half_is_replaced() {
        let raw = RawValue::from_string(r#""é\ud83d\ude00 \ud83d\ud83d\ude00 \ude00 \\ud83d \ud83d""#.into()).unwrap();
        assert_eq!(fields(&raw), "é😀 \u{FFFD}😀 \u{FFFD} \\ud83d \u{FFFD}");
    }
}
