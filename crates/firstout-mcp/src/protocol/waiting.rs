//! What the client sent that only the checked server may have, in order.

use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use super::lines::Piece;
use super::parse;

/// Past this the client's stream is not read until the server is ready.
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) struct Held {
    bytes: Vec<u8>,
    is_line: bool,
    /// Of a request.
    pub(super) id: Option<Box<RawValue>>,
}

impl Held {
    pub(super) fn piece(&self) -> Piece<'_> {
        if self.is_line { Piece::Line(&self.bytes) } else { Piece::Part(&self.bytes) }
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of::<Self>()
    }
}

#[derive(Debug, Default)]
pub(super) struct Waiting {
    held: Vec<Held>,
    bytes: usize,
    /// When the first of them came.
    pub(super) since: Option<Duration>,
}

impl Waiting {
    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub(super) fn push(&mut self, piece: Piece<'_>, id: Option<&RawValue>, now: Duration) {
        let (Piece::Line(bytes) | Piece::Part(bytes)) = piece;
        let held =
            Held { bytes: bytes.into(), is_line: matches!(piece, Piece::Line(_)), id: id.map(ToOwned::to_owned) };
        self.bytes += held.size();
        self.held.push(held);
        self.since.get_or_insert(now);
    }

    /// False if no such request waits.
    pub(super) fn cancel(&mut self, id: &Value) -> bool {
        let found = self.held.iter().position(|held| held.id.as_deref().is_some_and(|own| parse(own) == *id));
        found.map(|at| self.bytes -= self.held.remove(at).size()).is_some()
    }

    pub(super) fn take_all(&mut self) -> Vec<Held> {
        std::mem::take(self).held
    }

    /// Takes the requests' ids, and keeps the rest.
    pub(super) fn take_requests(&mut self) -> Vec<Box<RawValue>> {
        let ids = self.held.extract_if(.., |held| held.id.is_some()).filter_map(|held| held.id).collect();
        self.bytes = self.held.iter().map(Held::size).sum();
        self.since = None;
        ids
    }
}
