//! How a client opens a conversation: the two requests that `--session` replays to a spare.

use std::ops::Range;

use firstout_acp::client::FIRST_ID;
use firstout_acp::{Message, decode, encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A longer request is not replayed. This much fits a pipe, so that writing it never blocks.
pub(crate) const REQUEST_LIMIT: usize = 60 << 10;

pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const NEW_SESSION: &str = "session/new";

/// A request without its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) method: String,
    pub(crate) params: Value,
}

/// `initialize` and `session/new`.
pub(crate) type Opening = [Call; 2];

impl Call {
    /// With its id, as the client wrote it.
    pub(crate) fn read(line: &[u8]) -> Option<(Self, String)> {
        let Message::Request { id, method, params } = decode(line).message? else { return None };
        Some((Self::new(&method, params)?, id.get().into()))
    }

    fn new(method: &str, params: Option<&RawValue>) -> Option<Self> {
        Some(Self { method: method.into(), params: serde_json::from_str(params?.get()).ok()? })
    }

    /// As the request that we send in this place of a conversation, counted from 0.
    pub(crate) fn line(&self, place: usize) -> Vec<u8> {
        encode::request(own_id(place), &self.method, &self.params)
    }
}

fn own_id(place: usize) -> u64 {
    FIRST_ID + place as u64
}

/// The agent's response to one of our requests, within some of its output.
pub(crate) struct Response<'a> {
    /// Where its id stands, and where its line ends.
    pub(crate) id: Range<usize>,
    pub(crate) end: usize,
    /// `None` for an error.
    pub(crate) result: Option<&'a str>,
}

impl<'a> Response<'a> {
    pub(crate) fn find(output: &'a [u8], place: usize) -> Option<Self> {
        let offset = |part: &[u8]| part.as_ptr().addr() - output.as_ptr().addr();
        let mut lines = output.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines.find_map(|line| {
            let Message::Response { id, outcome } = decode(line).message? else { return None };
            let start = offset(id.get().as_bytes());
            let result = outcome.ok().map(RawValue::get);
            let found = Self { id: start..start + id.get().len(), end: offset(line) + line.len(), result };
            (id.get().parse() == Ok(own_id(place))).then_some(found)
        })
    }
}

/// Finds the opening in what a client sends, in pieces of any size.
#[derive(Debug, Default)]
pub(crate) struct OpeningFinder {
    /// The start of the current line, up to one byte over the limit.
    line: Vec<u8>,
    initialize: Option<Call>,
    pub(crate) latest: Option<Opening>,
    /// Of the requests in the latest bytes.
    pub(crate) methods: Vec<String>,
}

impl OpeningFinder {
    /// Returns the latest opening that these bytes complete.
    pub(crate) fn observe(&mut self, bytes: &[u8]) -> Option<Opening> {
        let mut found = None;
        self.methods.clear();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take((REQUEST_LIMIT + 1).saturating_sub(self.line.len())));
            if !piece.ends_with(b"\n") {
                continue;
            }
            let line = std::mem::take(&mut self.line);
            let Some(Message::Request { method, params, .. }) = decode(&line).message else { continue };
            self.methods.push(method.to_string());
            let Some(call) = Call::new(&method, params).filter(|_| line.len() <= REQUEST_LIMIT) else { continue };
            match call.method.as_str() {
                INITIALIZE => self.initialize = Some(call),
                NEW_SESSION => found = self.initialize.clone().map(|initialize| [initialize, call]),
                // Its session depends on a sign-in, which is never replayed.
                "authenticate" => (self.initialize, self.latest, found) = (None, None, None),
                _ => {}
            }
        }
        self.latest = found.clone().or(self.latest.take());
        found
    }

    pub(crate) fn is_within_line(&self) -> bool {
        !self.line.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn latest(requests: &[(&str, &str)], size: usize) -> Option<Value> {
        let line = |&(method, text): &(&str, &str)| encode::request(1, method, json!([text]));
        let (bytes, mut finder) = (requests.iter().flat_map(line).collect::<Vec<_>>(), OpeningFinder::default());
        bytes.chunks(size).filter_map(|piece| finder.observe(piece)).last().map(|[_, session]| session.params)
    }

    #[test]
    fn the_latest_session_is_found_in_any_pieces_unless_it_followed_a_sign_in_or_is_too_long() {
        let long = "x".repeat(REQUEST_LIMIT);
        for size in [1, 7, usize::MAX] {
            let requests = [(INITIALIZE, ""), (NEW_SESSION, "a"), ("session/prompt", &long), (NEW_SESSION, "b")];
            assert_eq!(latest(&requests, size), Some(json!(["b"])));
            assert_eq!(latest(&[(INITIALIZE, ""), ("authenticate", ""), (NEW_SESSION, "a")], size), None);
            assert_eq!(latest(&[(INITIALIZE, ""), (NEW_SESSION, &long)], size), None);
        }
    }
}
