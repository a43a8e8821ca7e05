//! The session that an agent in use holds ready for its client's next thread. It does no I/O.
//!
//! Until the client asks for it, nothing that the agent says about that session reaches the client.

use std::borrow::Cow;
use std::collections::HashSet;

use firstout_acp::{MAX_FRAME_BYTES, Message, decode, encode};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::opening::Call;

/// Far from the ids of clients, and within 32 bits.
const FIRST_OWN_ID: u64 = 2_000_000_001;
/// For the agent's output about a held session, and for what is searched for the client's sessions.
const HELD_LIMIT: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct NextSession {
    held: Option<HeldSession>,
    /// The sessions that were closed unused, as JSON.
    closed: HashSet<String>,
    requests_sent: u64,
    /// The start of a line of the agent's.
    unfinished: Vec<u8>,
    /// The client has had a part of a line.
    is_within_line: bool,
}

#[derive(Debug)]
struct HeldSession {
    request: u64,
    /// As JSON. `None` until the agent has answered.
    id: Option<String>,
    /// Each with the session that it names.
    lines: Vec<(String, Vec<u8>)>,
    bytes: usize,
    /// What has passed since the request, in which the client's own sessions are named.
    passed: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfSession<'a> {
    #[serde(borrow)]
    session_id: &'a RawValue,
}

fn session_in(payload: Option<&RawValue>) -> Option<&str> {
    Some(serde_json::from_str::<OfSession<'_>>(payload?.get()).ok()?.session_id.get())
}

impl NextSession {
    /// Returns the request for a session, unless one is held or the agent is within a line.
    pub(super) fn begin(&mut self, call: &Call) -> Option<Vec<u8>> {
        if self.held.is_some() || self.is_within_line {
            return None;
        }
        let request = self.next_id();
        self.held = Some(HeldSession { request, id: None, lines: Vec::new(), bytes: 0, passed: Vec::new() });
        Some(encode::request(request, &call.method, &call.params))
    }

    fn next_id(&mut self) -> u64 {
        self.requests_sent += 1;
        FIRST_OWN_ID + self.requests_sent - 1
    }

    pub(super) fn is_being_made(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.id.is_none())
    }

    pub(super) fn is_ready(&self) -> bool {
        !self.is_within_line && self.held.as_ref().is_some_and(|held| held.id.is_some() && held.bytes <= HELD_LIMIT)
    }

    /// The session's output so far, as the answer to the client's request with this id.
    pub(super) fn hand_over(&mut self, client_id: &str) -> Option<Vec<u8>> {
        let is_ready = self.is_ready();
        let held = self.held.take_if(|_| is_ready)?;
        let rename = |(_, mut line): (String, Vec<u8>)| {
            if let Some(Message::Response { id, .. }) = decode(&line).message {
                let start = id.get().as_ptr().addr() - line.as_ptr().addr();
                line.splice(start..start + id.get().len(), client_id.bytes());
            }
            line
        };
        Some(held.lines.into_iter().flat_map(rename).collect())
    }

    /// Gives up a session that has been made, and returns the requests that end it.
    pub(super) fn close(&mut self, methods: &[String]) -> Vec<u8> {
        let Some(id) = self.held.take_if(|held| held.id.is_some()).and_then(|held| held.id) else { return Vec::new() };
        let params = json!({ "sessionId": serde_json::from_str::<serde_json::Value>(&id).unwrap_or_default() });
        self.closed.insert(id);
        methods.iter().flat_map(|method| encode::request(self.next_id(), method, &params)).collect()
    }

    /// A session that the client names is its own, however it came by the id, and is never hidden or closed.
    pub(super) fn note_input(&mut self, bytes: &[u8]) {
        let is_named = |id: &String| memchr::memmem::find(bytes, id.as_bytes()).is_some();
        self.held.take_if(|held| held.id.as_ref().is_some_and(is_named));
        self.closed.retain(|id| !is_named(id));
        if let Some(held) = self.held.as_mut().filter(|held| held.id.is_none() && held.passed.len() < HELD_LIMIT) {
            held.passed.extend(bytes);
        }
    }

    /// What the client gets of these bytes of the agent's.
    pub(super) fn pass<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut passed = Vec::new();
        if self.held.is_none() && self.closed.is_empty() && self.unfinished.is_empty() {
            self.is_within_line = bytes.last().map_or(self.is_within_line, |last| *last != b'\n');
            return bytes.into();
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend(piece);
            let is_whole = piece.ends_with(b"\n");
            if self.is_within_line || self.unfinished.len() > MAX_FRAME_BYTES {
                passed.append(&mut self.unfinished);
                self.is_within_line = !is_whole;
            } else if is_whole {
                let line = std::mem::take(&mut self.unfinished);
                self.sort(line, &mut passed);
            }
        }
        passed.into()
    }

    /// For the end of the output.
    pub(super) fn take_unfinished(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }

    fn sort(&mut self, line: Vec<u8>, passed: &mut Vec<u8>) {
        let own_ids = FIRST_OWN_ID..FIRST_OWN_ID + self.requests_sent;
        let (own_id, session) = match decode(&line).message {
            Some(Message::Response { id, outcome }) => {
                let own_id = id.get().parse().ok().filter(|id| own_ids.contains(id));
                if own_id.is_none() {
                    self.note_input(&line);
                }
                (own_id, own_id.and(session_in(outcome.ok())).map(String::from))
            }
            Some(Message::Request { params, .. } | Message::Notification { params, .. }) => {
                (None, session_in(params).map(String::from))
            }
            None => (None, None),
        };
        let is_dropped = own_id.is_some() || session.as_ref().is_some_and(|session| self.closed.contains(session));
        let Some(held) = &mut self.held else { return passed.extend(if is_dropped { Vec::new() } else { line }) };
        let is_answer = own_id == Some(held.request);
        if is_answer {
            // An agent that refuses has no session to hold, and no line names the empty id.
            held.id = Some(session.clone().unwrap_or_default());
        }
        held.release_others(passed);
        match session {
            None if is_answer => self.held = None,
            Some(session) if is_answer || !is_dropped && held.may_own(&session) => held.hold(session, line),
            _ if is_dropped => {}
            _ => passed.extend(line),
        }
    }
}

impl HeldSession {
    /// Before the answer, any session may be ours that the client has not named since.
    fn may_own(&self, session: &str) -> bool {
        match &self.id {
            Some(id) => id == session,
            None => memchr::memmem::find(&self.passed, session.as_bytes()).is_none(),
        }
    }

    fn hold(&mut self, session: String, line: Vec<u8>) {
        self.bytes += line.len();
        if self.id.is_none() || self.bytes <= HELD_LIMIT {
            self.lines.push((session, line));
        }
    }

    fn release_others(&mut self, passed: &mut Vec<u8>) {
        let (own, others): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.lines).into_iter().partition(|(session, _)| self.may_own(session));
        passed.extend(others.into_iter().flat_map(|(_, line)| line));
        self.lines = own;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(session: &str, text: &str) -> String {
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "text": text}})
        )
    }

    fn answer(id: impl serde::Serialize, session: &str) -> String {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": {"sessionId": session}}))
    }

    fn begun() -> NextSession {
        let mut next = NextSession::default();
        next.begin(&Call { method: "session/new".into(), params: json!({}) }).unwrap();
        next
    }

    fn pass(next: &mut NextSession, lines: &[&str], size: usize) -> String {
        let passed = lines.concat().as_bytes().chunks(size).flat_map(|it| next.pass(it).into_owned()).collect();
        String::from_utf8(passed).unwrap()
    }

    #[test]
    fn the_client_hears_only_of_its_own_sessions_until_it_asks_and_then_all_in_order() {
        let [early, late, background, live] =
            [("ours", "early"), ("ours", "late"), ("old", "background"), ("old", "live")].map(|it| update(it.0, it.1));
        for size in [1, 7, 1000] {
            let mut next = begun();
            assert_eq!(pass(&mut next, &[&early, &background, "noise\n"], size), "noise\n");
            next.note_input(br#"{"sessionId":"old"}"#);
            assert_eq!(pass(&mut next, &[&live], size), [&*background, &live].concat());
            assert_eq!(next.hand_over("1"), None);
            assert_eq!(pass(&mut next, &[&answer(FIRST_OWN_ID, "ours"), &late, &live], size), live);
            let handed = String::from_utf8(next.hand_over("\"mine\"").unwrap()).unwrap();
            assert_eq!(handed, [&*early, &answer("mine", "ours"), &late].concat());
            assert_eq!(pass(&mut next, &[&late], size), late);
        }
    }

    #[test]
    fn a_session_that_the_client_makes_meanwhile_keeps_its_order() {
        let (theirs, answered) = (update("theirs", "early"), answer(7, "theirs"));
        assert_eq!(pass(&mut begun(), &[&update("ours", ""), &theirs, &answered], 9), [theirs, answered].concat());
    }

    #[test]
    fn an_id_that_the_client_names_or_is_given_is_its_own() {
        let (mut loaded, mut reused) = (begun(), begun());
        for next in [&mut loaded, &mut reused] {
            pass(next, &[&answer(FIRST_OWN_ID, "ours")], 5);
        }
        loaded.note_input(br#"{"method":"session/load","params":{"sessionId":"ours"}}"#);
        reused.close(&[]);
        pass(&mut reused, &[&answer(7, "ours")], 5);
        for mut next in [loaded, reused] {
            assert_eq!(pass(&mut next, &[&update("ours", "")], 5), update("ours", ""));
            assert!(next.close(&["session/delete".into()]).is_empty());
        }
    }

    #[test]
    fn nothing_is_heard_of_a_closed_or_refused_session() {
        let mut next = begun();
        pass(&mut next, &[&answer(FIRST_OWN_ID, "ours")], 5);
        let closing = String::from_utf8(next.close(&["session/close".into()])).unwrap();
        assert!(closing.contains(r#""sessionId":"ours""#) && next.hand_over("1").is_none());
        assert_eq!(pass(&mut next, &[&update("ours", ""), &answer(FIRST_OWN_ID + 1, ""), "end\n"], 5), "end\n");

        let (mut next, other) = (begun(), update("old", ""));
        let refusal =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": FIRST_OWN_ID, "error": {"code": 1, "message": ""}}));
        assert_eq!(pass(&mut next, &[&other, &refusal], 5), other);
        assert!(!next.is_ready() && !next.is_being_made());
    }
}
