//! Finds the requests and responses in a stream, and keeps nothing of them but the id.
//!
//! It follows strings and brackets, and checks no other syntax. Each outermost object of a line is a message,
//! which covers batches too. A line that begins with visible text is a log, even if it quotes a frame.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::message::is_invisible;

/// Of a key, an id, or the output before a line's first message. Longer ids are told apart by their start.
const KEPT_BYTES: usize = 1024;

/// A hash of an id's value: its receiver may write `1.0` back as `1`, or `"é"` as `"\u00e9"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(u64);

pub(super) enum Seen {
    Request(Id),
    Response(Id),
}

#[derive(Debug, Default)]
pub(super) struct Scanner {
    place: Position,
    /// Open brackets, counted from the message's own.
    depth: usize,
    /// The start of the line, or of the current key or value.
    kept: Vec<u8>,
    key: Key,
    members: Members,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Position {
    #[default]
    LineStart,
    LogLine,
    BetweenMessages,
    Message,
    String,
    Escape,
}

/// The member of a message whose value is being read.
#[derive(Debug, Default)]
enum Key {
    Id,
    Method,
    /// One that a JSON log record with an `id` is unlikely to have.
    OfProtocol,
    #[default]
    Other,
}

#[derive(Debug, Default)]
struct Members {
    id: Option<Id>,
    has_method: bool,
    is_of_protocol: bool,
}

impl Scanner {
    pub(super) fn scan(&mut self, mut bytes: &[u8], mut report: impl FnMut(Seen)) {
        loop {
            let next = match self.place {
                Position::LogLine => memchr::memchr(b'\n', bytes),
                Position::String => memchr::memchr3(b'"', b'\\', b'\n', bytes),
                _ => Some(0),
            };
            let (plain, rest) = bytes.split_at(next.unwrap_or(bytes.len()));
            self.keep(plain);
            let Some((&byte, rest)) = rest.split_first() else { return };
            if let Some(seen) = self.step(byte) {
                report(seen);
            }
            bytes = rest;
        }
    }

    pub(super) fn is_within_message(&self) -> bool {
        matches!(self.place, Position::Message | Position::String | Position::Escape)
    }

    fn step(&mut self, byte: u8) -> Option<Seen> {
        match (self.place, byte) {
            (_, b'\n') | (Position::LineStart, b'\r') => {
                self.place = Position::LineStart;
                self.kept.clear();
            }
            (Position::LineStart, b'{') if !self.may_precede_message() => self.place = Position::LogLine,
            (Position::LineStart | Position::BetweenMessages, b'{') => {
                (self.place, self.depth, self.key, self.members) =
                    (Position::Message, 1, Key::Other, Members::default());
                self.kept.clear();
            }
            (Position::Message, b':') if self.depth == 1 => self.end_key(),
            (Position::Message, b',') if self.depth == 1 => self.end_value(),
            (Position::Message, b'}' | b']') if self.depth == 1 => return self.end_message(),
            (Position::Message, b' ' | b'\t' | b'\r') => {}
            (place, _) => {
                self.keep(&[byte]);
                match (place, byte) {
                    (Position::Message, b'{' | b'[') => self.depth += 1,
                    (Position::Message, b'}' | b']') => self.depth -= 1,
                    (Position::Message, b'"') | (Position::Escape, _) => self.place = Position::String,
                    (Position::String, b'"') => self.place = Position::Message,
                    (Position::String, b'\\') => self.place = Position::Escape,
                    _ => {}
                }
            }
        }
        None
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(&bytes[..bytes.len().min(KEPT_BYTES - self.kept.len())]);
    }

    fn may_precede_message(&self) -> bool {
        let before = self.kept.trim_ascii_end();
        is_invisible(before.strip_suffix(b"[").unwrap_or(before))
    }

    fn end_key(&mut self) {
        self.key = match serde_json::from_slice::<String>(&self.kept).as_deref() {
            Ok("id") => Key::Id,
            Ok("method") => Key::Method,
            Ok("jsonrpc" | "result" | "error") => Key::OfProtocol,
            _ => Key::Other,
        };
        self.kept.clear();
    }

    fn end_value(&mut self) {
        match std::mem::take(&mut self.key) {
            Key::Id => self.members.id = Some(Id::of(&self.kept)),
            Key::Method => self.members.has_method = self.kept.starts_with(b"\""),
            Key::OfProtocol => self.members.is_of_protocol = true,
            Key::Other => {}
        }
        self.kept.clear();
    }

    fn end_message(&mut self) -> Option<Seen> {
        self.end_value();
        self.place = Position::BetweenMessages;
        let Members { id, has_method, is_of_protocol } = self.members;
        if has_method { id.map(Seen::Request) } else { id.filter(|_| is_of_protocol).map(Seen::Response) }
    }
}

impl Id {
    fn of(json: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        match serde_json::from_slice(json) {
            // JavaScript gives a large integer back as the nearest float, and -0 as 0.
            Ok(Value::Number(number)) => number.as_f64().map(|float| (float + 0.0).to_bits()).hash(&mut hasher),
            Ok(value) => value.to_string().hash(&mut hasher),
            Err(_) => json.hash(&mut hasher),
        }
        Self(hasher.finish())
    }
}
