//! A session's history as `load` returns it, rendered piece by piece while it is sent.
//!
//! A transcript shares its events' data with the ring, so concurrent loads copy none of it.

use std::vec;

use bytes::Bytes;

use super::Events;
use super::event::Event;
use super::history::History;
use super::ring::BATCH_BYTES;

const RUNNING_OPENS: &[u8] = br#"],"liveJournal":["#;

/// Yields the last two fields of the answer, `compactedReplay` and `liveJournal`, and its closing brace.
pub(crate) struct Transcript {
    /// Merged events that have not been written yet.
    merged: History,
    unmerged: vec::IntoIter<Event>,
    /// Events after this id belong to the running turn.
    running_after: u64,
    stage: Stage,
    array_is_empty: bool,
    /// The data of a large event, which follows the last piece without being copied.
    shared_data: Option<Bytes>,
    /// What the next piece starts with.
    carried: Vec<u8>,
    /// Where the transcript's size is accounted for, and that size.
    account: (Events, usize),
}

#[derive(PartialEq)]
enum Stage {
    FinishedTurns,
    RunningTurn,
    Done,
}

impl Transcript {
    pub(super) fn new(merged: History, unmerged: Vec<Event>, running_after: u64, account: (Events, usize)) -> Self {
        Self {
            merged,
            unmerged: unmerged.into_iter(),
            running_after,
            stage: Stage::FinishedTurns,
            array_is_empty: true,
            shared_data: None,
            carried: br#""compactedReplay":["#.into(),
            account,
        }
    }

    /// Whether the start of the history is missing.
    pub(crate) fn is_truncated(&self) -> bool {
        self.merged.truncated
    }

    fn write(&mut self, event: Event, piece: &mut Vec<u8>) {
        if event.id > self.running_after {
            self.open_running_turn(piece);
        }
        if !std::mem::take(&mut self.array_is_empty) {
            piece.push(b',');
        }
        event.open_envelope(piece);
        if event.data.len() > BATCH_BYTES {
            self.shared_data = Some(event.data);
            self.carried.push(b'}');
        } else {
            piece.extend_from_slice(&event.data);
            piece.push(b'}');
        }
    }

    fn open_running_turn(&mut self, piece: &mut Vec<u8>) {
        if self.stage == Stage::FinishedTurns {
            piece.extend_from_slice(RUNNING_OPENS);
            (self.stage, self.array_is_empty) = (Stage::RunningTurn, true);
        }
    }
}

impl Iterator for Transcript {
    type Item = Bytes;

    /// Does a bounded amount of work. The piece is empty if all of it went into merging.
    fn next(&mut self) -> Option<Bytes> {
        if self.shared_data.is_some() || self.stage == Stage::Done {
            return self.shared_data.take();
        }
        let (mut piece, mut merged_bytes) = (std::mem::take(&mut self.carried), 0);
        while piece.len() + merged_bytes < BATCH_BYTES && self.shared_data.is_none() {
            if let Some(event) = self.merged.pop_closed() {
                self.write(event, &mut piece);
            } else if let Some(event) = self.unmerged.next() {
                merged_bytes += event.weight();
                self.merged.push(event);
            } else if !self.merged.close_message() {
                self.open_running_turn(&mut piece);
                piece.extend_from_slice(b"]}");
                self.stage = Stage::Done;
                break;
            }
        }
        Some(piece.into())
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        let (events, bytes) = &self.account;
        events.store().end_load(*bytes);
    }
}
