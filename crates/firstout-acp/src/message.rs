//! Tells a JSON-RPC message from whatever else an agent or its wrapper prints.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Opening braces tried in one line, which keeps the cost of a hostile line linear.
const MAX_STARTS: usize = 8;

/// A message whose payloads are still the sender's bytes.
#[derive(Debug)]
pub enum Message<'a> {
    Request { id: &'a RawValue, method: Cow<'a, str>, params: Option<&'a RawValue> },
    Notification { method: Cow<'a, str>, params: Option<&'a RawValue> },
    Response { id: &'a RawValue, outcome: Result<&'a RawValue, &'a RawValue> },
}

/// What a line held. Both parts are set when a message shares its line with other output.
#[derive(Debug)]
pub struct Decoded<'a> {
    pub message: Option<Message<'a>>,
    pub noise: Option<&'a [u8]>,
}

/// The `error` of a response.
#[derive(Debug, Clone, Deserialize, thiserror::Error)]
#[error("{message} (code {code})")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    pub data: Option<Box<RawValue>>,
}

impl RpcError {
    /// Reads an error object; one of another shape becomes an internal error that carries it as `data`.
    pub fn from_raw(raw: &RawValue) -> Self {
        serde_json::from_str(raw.get()).unwrap_or_else(|_| Self {
            code: -32603,
            message: "malformed error object".into(),
            data: Some(raw.to_owned()),
        })
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(borrow, default, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// Keeps `null` apart from an absent key: `"result":null` is a success.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(Some)
}

impl<'a> Envelope<'a> {
    fn into_message(self) -> Option<Message<'a>> {
        let Self { jsonrpc, id, method, params, result, error } = self;
        if jsonrpc != "2.0" {
            return None;
        }
        Some(match (id, method) {
            (Some(id), Some(method)) => Message::Request { id, method, params },
            (None, Some(method)) => Message::Notification { method, params },
            (Some(id), None) => Message::Response { id, outcome: error.map(Err).or(result.map(Ok))? },
            (None, None) => return None,
        })
    }
}

/// Finds the message in a line.
///
/// Wrappers leave byte order marks, terminal escapes and unterminated banners around a frame. Any message
/// is taken from behind invisible output. From behind visible text only a response is, since a debug log
/// that quotes a frame looks the same, and a response is the one kind that does no harm when seen twice.
pub fn decode(line: &[u8]) -> Decoded<'_> {
    let found = memchr::memchr_iter(b'{', line).take(MAX_STARTS).find_map(|start| {
        let mut values = serde_json::Deserializer::from_slice(&line[start..]).into_iter::<Envelope>();
        let message = values.next()?.ok()?.into_message()?;
        let (before, after) = (&line[..start], &line[start + values.byte_offset()..]);
        // A carriage return is how a spinner overwrites itself.
        let showing = &before[memchr::memrchr(b'\r', before).unwrap_or(0)..];
        let quoted = !is_invisible(showing) && !matches!(message, Message::Response { .. });
        if quoted || !is_invisible(after) {
            return None;
        }
        let noise = [before, after].into_iter().find(|part| !part.trim_ascii().is_empty());
        Some(Decoded { message: Some(message), noise })
    });
    found.unwrap_or(Decoded { message: None, noise: Some(line) })
}

/// Whether a terminal would show none of these bytes.
pub(crate) fn is_invisible(bytes: &[u8]) -> bool {
    let is_blank = |letter: char| letter.is_ascii_whitespace() || letter == '\u{FEFF}';
    anstream::adapter::strip_bytes(bytes).all(|text| str::from_utf8(text).is_ok_and(|text| text.chars().all(is_blank)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPDATE: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"n":1.50}}"#;
    const RESPONSE: &str = r#"{"jsonrpc":"2.0","id":"1","result":null}"#;

    #[test]
    fn ids_and_payloads_keep_their_bytes() {
        let Some(Message::Response { id, outcome: Ok(result) }) = decode(RESPONSE.as_bytes()).message else {
            panic!("not a success");
        };
        assert_eq!((id.get(), result.get()), (r#""1""#, "null"));
        let Some(Message::Notification { params, .. }) = decode(UPDATE.as_bytes()).message else {
            panic!("not a notification");
        };
        assert_eq!(params.unwrap().get(), r#"{"n":1.50}"#);
    }

    #[test]
    fn a_request_with_id_zero_is_a_request() {
        let decoded = decode(br#"{"jsonrpc":"2.0","id":0,"method":"fs/read_text_file"}"#);
        assert!(matches!(decoded.message, Some(Message::Request { id, .. }) if id.get() == "0"));
    }

    #[test]
    fn other_output_is_noise() {
        for line in [&b"npm warn"[..], b"42", b"[1]", br#"{"level":"info","id":1,"result":{}}"#, b"\xFF{\xFE"] {
            let decoded = decode(line);
            assert!(decoded.message.is_none());
            assert_eq!(decoded.noise, Some(line));
        }
    }

    #[test]
    fn a_message_is_found_behind_invisible_output() {
        for prefix in ["\u{FEFF}", "\x1b[?25l\x1b(B", "\x1b]0;title\x07", "\x1b]0;t\x1b\\", "50%\r\x1b[K"] {
            let line = format!("{prefix}{UPDATE}\x1b[0m\r");
            let decoded = decode(line.as_bytes());
            assert!(matches!(decoded.message, Some(Message::Notification { .. })), "{prefix:?}");
            assert_eq!(decoded.noise, Some(prefix.as_bytes()));
        }
        assert_eq!(decode(format!("{UPDATE}\r").as_bytes()).noise, None);
    }

    #[test]
    fn only_a_response_is_taken_from_behind_text() {
        assert!(decode(format!("Loading {{1}}... {RESPONSE}").as_bytes()).message.is_some());
        assert!(decode(format!("debug: sent {UPDATE}").as_bytes()).message.is_none());
        for end in ["", "\r"] {
            assert!(decode(format!(r#"{{"log":{RESPONSE},"n":1}}{end}"#).as_bytes()).message.is_none());
        }
    }

    #[test]
    fn deep_nesting_is_not_recursed_into() {
        let params = "[".repeat(100_000) + &"]".repeat(100_000);
        let line = format!(r#"{{"jsonrpc":"2.0","method":"m","params":{params}}}"#);
        assert!(decode(line.as_bytes()).message.is_some());
    }
}
