//! One request, or one moment of the process's life, as the steps see it.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use testkit::{Bytes, Moment};

use crate::daemon;
use crate::process::{PROCESS, write_stdout};

#[derive(Clone)]
pub(crate) enum Peer {
    /// With the id to respond to, if there is one.
    Stdio(Option<Value>),
    Http(Arc<TcpStream>),
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) peer: Peer,
    pub(crate) params: Value,
    pub(crate) session: String,
    /// The prompt's id, in a daemon.
    pub(crate) turn: Option<String>,
    /// How often the session had been cancelled when the request came, if it was open.
    pub(crate) cancels: Option<u64>,
    pub(crate) answer: String,
    pub(crate) round: u64,
    pub(crate) replied: bool,
    pub(crate) turn_ran: bool,
}

impl Call {
    pub(crate) fn new(peer: Peer) -> Self {
        Self {
            peer,
            params: Value::Null,
            session: String::new(),
            turn: None,
            cancels: None,
            answer: String::new(),
            round: 0,
            replied: false,
            turn_ran: false,
        }
    }

    /// Takes the steps for the `nth` occurrence of `moment`, and says whether it has any hook.
    pub(crate) fn play(&mut self, moment: &Moment, nth: u64) -> bool {
        let hooks = PROCESS.script.hooks.iter();
        let due = hooks.filter(|hook| hook.moment == *moment && hook.nth.is_none_or(|only| only == nth));
        due.map(|hook| self.take_all(&hook.steps)).count() > 0
    }

    pub(crate) fn prompt(&self) -> String {
        self.params["prompt"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str()).collect()
    }

    pub(crate) fn send(&self, frame: Value) {
        match self.peer {
            Peer::Stdio(_) => write_stdout(format!("{frame}\n").as_bytes()),
            Peer::Http(_) => daemon::publish(&self.session, frame),
        }
    }

    pub(crate) fn update_frame(&self, update: Value) -> Value {
        let mut params = json!({"sessionId": self.session});
        params["update"] = update;
        let (mut frame, key) = match self.peer {
            Peer::Stdio(_) => (json!({"jsonrpc": "2.0", "method": "session/update"}), "params"),
            Peer::Http(_) => (json!({"type": "session_update", "promptId": self.turn}), "data"),
        };
        frame[key] = params;
        frame
    }

    pub(crate) fn chunk_frame(&self, text: &str) -> Value {
        self.update_frame(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}))
    }

    /// Responds, unless that has happened.
    pub(crate) fn reply(&mut self, outcome: Result<Value, Value>) {
        match (&self.peer, outcome) {
            (Peer::Stdio(None), _) => {}
            (Peer::Stdio(Some(_)), _) if self.replied => {}
            (Peer::Stdio(Some(id)), Ok(result)) => self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})),
            (Peer::Stdio(Some(id)), Err(error)) => self.send(json!({"jsonrpc": "2.0", "id": id, "error": error})),
            (Peer::Http(_), Ok(body)) => self.reply_http(200, &body.to_string()),
            (Peer::Http(_), Err(body)) => self.reply_http(500, &body.to_string()),
        }
        self.replied = true;
    }

    pub(crate) fn reply_http(&mut self, status: u16, body: &str) {
        let Peer::Http(stream) = &self.peer else { panic!("only a daemon responds over HTTP") };
        if !std::mem::replace(&mut self.replied, true) {
            let _ = testkit::http::respond(stream, status, body);
        }
    }

    /// Replaces each known `{{name}}`.
    pub(crate) fn expand(&self, text: &str) -> String {
        let mut parts = text.split("{{");
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_once("}}").and_then(|(name, rest)| Some((self.lookup(name)?, rest))) {
                Some((value, rest)) => expanded.extend([&value, rest]),
                None => expanded.extend(["{{", part]),
            }
        }
        expanded
    }

    fn lookup(&self, name: &str) -> Option<String> {
        Some(match name.split_once(':').unwrap_or((name, "")) {
            ("pid", _) => std::process::id().to_string(),
            ("session", _) => self.session.clone(),
            ("prompt", _) => self.prompt(),
            ("answer", _) => self.answer.clone(),
            ("now", _) => Duration::try_from(clock_gettime(ClockId::Monotonic)).ok()?.as_micros().to_string(),
            ("n", _) => self.round.to_string(),
            ("id", _) => match &self.peer {
                Peer::Stdio(id) => id.as_ref()?.to_string(),
                Peer::Http(_) => self.turn.clone()?,
            },
            ("cwd", _) => std::env::current_dir().ok()?.to_string_lossy().into(),
            ("env", name) => std::env::var(name).unwrap_or_default(),
            ("file", path) => {
                let in_home = path.strip_prefix('~').map(|rest| self.expand("{{env:HOME}}") + rest);
                std::fs::read_to_string(in_home.as_deref().unwrap_or(path)).unwrap_or_default()
            }
            ("var", name) => PROCESS.variables.lock().unwrap().get(name).cloned().unwrap_or_default(),
            _ => return None,
        })
    }

    pub(crate) fn expand_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.expand(text).into(),
            Value::Array(items) => items.iter().map(|item| self.expand_json(item)).collect(),
            Value::Object(map) => map.iter().map(|(key, item)| (key.as_str(), self.expand_json(item))).collect(),
            other => other.clone(),
        }
    }

    pub(crate) fn bytes(&self, bytes: &Bytes) -> Vec<u8> {
        match bytes {
            Bytes::Text(text) => self.expand(text).into_bytes(),
            Bytes::Raw(raw) => raw.clone(),
            Bytes::Repeated(text, times) => text.repeat(*times).into_bytes(),
        }
    }

    pub(crate) fn text(&self, bytes: &Bytes) -> String {
        String::from_utf8(self.bytes(bytes)).expect("text")
    }
}
