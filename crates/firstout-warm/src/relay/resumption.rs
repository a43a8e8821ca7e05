//! Joins a client and an agent that have each begun the conversation without the other.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::PipeWriter;

use firstout_acp::MAX_FRAME_BYTES;

use crate::opening::Response;

/// All is empty for a conversation that has not begun.
#[derive(Debug, Default)]
pub(crate) struct Resumption {
    /// What has been read from the client: the part that has had its response, and the rest.
    pub(crate) answered: Vec<u8>,
    pub(crate) unanswered: Vec<u8>,
    /// What the agent must be sent first, and what follows once it has caught up with the client.
    pub(crate) replay: Vec<u8>,
    pub(crate) unsent: Vec<u8>,
    pub(crate) splices: VecDeque<Splice>,
}

/// What becomes of the agent's response to our request in this place.
#[derive(Debug)]
pub(crate) struct Splice {
    pub(crate) place: usize,
    /// It gets this id of the client's. With none it is dropped with all before it, which the client has had.
    pub(crate) id: Option<String>,
}

/// Applies splices to the agent's output, which then passes untouched.
#[derive(Debug, Default)]
pub(super) struct Splicer {
    splices: VecDeque<Splice>,
    /// The start of a line.
    unfinished: Vec<u8>,
    /// Dropped once the agent has caught up with the client.
    is_behind: Option<PipeWriter>,
}

impl Splicer {
    pub(super) fn new(splices: VecDeque<Splice>, is_behind: PipeWriter) -> Self {
        let is_behind = splices.front().is_some_and(|splice| splice.id.is_none()).then_some(is_behind);
        Self { splices, unfinished: Vec::new(), is_behind }
    }

    pub(super) fn pass<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.splices.is_empty() {
            return bytes.into();
        }
        let mut passed = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") || self.splices.is_empty() || self.unfinished.len() > MAX_FRAME_BYTES {
                passed.extend(self.take_line());
            }
        }
        passed.into()
    }

    /// Also for the end of the output.
    pub(super) fn take_line(&mut self) -> Vec<u8> {
        let mut line = std::mem::take(&mut self.unfinished);
        let Some(Splice { place, id }) = self.splices.front() else { return line };
        let found = Response::find(&line, *place).map(|response| response.id);
        match (id, found.clone()) {
            (Some(id), Some(ours)) => drop(line.splice(ours, id.bytes())),
            (Some(_), None) => {}
            (None, _) => line.clear(),
        }
        if found.is_some() {
            self.splices.pop_front();
            self.is_behind = None;
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greeting_goes_and_the_session_gets_the_clients_id_in_any_pieces() {
        let response = |id: &str| format!("{{\"jsonrpc\":\"2.0\",\"result\":{{\"id\":1000000002}},\"id\":{id}}}\n");
        let output = ["banner\n", &response("1000000001"), "early\n", &response("1000000002"), "late\nrest"].concat();
        for size in 1..output.len() {
            let both = [Splice { place: 0, id: None }, Splice { place: 1, id: Some("\"new\"".into()) }];
            let mut splicer = Splicer::new(both.into(), std::io::pipe().unwrap().1);
            let passed: Vec<_> = output.as_bytes().chunks(size).flat_map(|it| splicer.pass(it).into_owned()).collect();
            assert_eq!(String::from_utf8(passed).unwrap(), ["early\n", &response("\"new\""), "late\nrest"].concat());
        }
    }
}
