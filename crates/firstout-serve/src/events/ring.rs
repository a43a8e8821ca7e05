//! The events of one session, and where each of its readers stands. No I/O, and no clock.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::json;

use super::event::Event;
use super::history::History;
use crate::DaemonLimits;

/// How long a turn's events wait for a client that posts its prompt first and subscribes second.
const RESERVATION: Duration = Duration::from_secs(2);

/// Events are handed to a connection in batches of about this size.
pub(super) const BATCH_BYTES: usize = 64 << 10;

/// Where a new reader wants to start.
#[derive(Debug, Default)]
pub(crate) struct Start {
    pub(crate) last_event_id: Option<u64>,
    pub(crate) epoch: Option<String>,
    /// The backlog, in events, that the reader wants a warning about.
    pub(crate) max_queued: Option<u64>,
    /// Sent after any replay.
    pub(crate) snapshot: Option<Event>,
}

#[derive(Debug)]
struct Reader {
    key: u64,
    /// The last id handed over.
    after: u64,
    /// Each notice is due once the id beside it has been handed over.
    notices: VecDeque<(u64, Event)>,
    max_queued: Option<u64>,
    warned: bool,
    evicted: bool,
    /// When it last took a batch, or last had nothing to take.
    moved_at: Instant,
    waker: Option<Waker>,
}

impl Reader {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

#[derive(Debug)]
pub(super) struct Ring {
    pub(super) epoch: String,
    limits: DaemonLimits,
    events: VecDeque<Event>,
    event_bytes: usize,
    pub(super) last_id: u64,
    history: History,
    /// Events up to this id are a transcript that the agent replayed.
    seeded_through: u64,
    /// Whether the agent is replaying a transcript now, which goes straight into the history.
    pub(super) replaying: bool,
    reserved: Option<(u64, Instant)>,
    readers: Vec<Reader>,
    ended: bool,
    pub(super) last_read: Instant,
}

impl Ring {
    pub(super) fn new(epoch: String, limits: DaemonLimits, now: Instant) -> Self {
        Self {
            epoch,
            limits,
            events: VecDeque::new(),
            event_bytes: 0,
            last_id: 0,
            history: History::default(),
            seeded_through: 0,
            replaying: false,
            reserved: None,
            readers: Vec::new(),
            ended: false,
            last_read: now,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.event_bytes + self.history.bytes()
    }

    /// One event may be larger than the limit: it could not be delivered otherwise.
    pub(super) fn is_full(&self) -> bool {
        self.event_bytes > self.limits.session_bytes && self.events.len() > 1
    }

    pub(super) fn is_finished(&self) -> bool {
        self.ended && self.readers.is_empty()
    }

    pub(super) fn reader_count(&self) -> usize {
        self.readers.iter().filter(|reader| !reader.evicted).count()
    }

    pub(super) fn push(&mut self, event: Event, now: Instant) {
        let previous = self.last_id;
        self.last_id += 1;
        self.event_bytes += event.weight();
        self.events.push_back(Event { id: self.last_id, ..event });
        self.trim(now);
        let (oldest_unread, tight) = (self.read_by_all(), self.event_bytes > self.limits.session_bytes / 4 * 3);
        let pinned = tight && oldest_unread < self.first_id();
        for reader in self.readers.iter_mut().filter(|reader| !reader.evicted) {
            if reader.after == previous {
                reader.moved_at = now;
            }
            let queued = self.last_id - reader.after;
            let over = reader.max_queued.is_some_and(|most| queued >= most / 4 * 3);
            if !reader.warned && (over || pinned && reader.after == oldest_unread && queued > 1) {
                reader.warned = true;
                let data = json!({
                    "queueSize": queued,
                    "maxQueued": reader.max_queued.unwrap_or(queued / 3 * 4),
                    "maxQueuedBytes": self.limits.session_bytes,
                    "lastEventId": self.last_id,
                });
                reader.notices.push_front((0, Event::notice("slow_client_warning", data)));
            }
            reader.wake();
        }
    }

    /// Lets the streams end once they have read everything.
    pub(super) fn end(&mut self) {
        self.ended = true;
        self.readers.iter_mut().for_each(Reader::wake);
    }

    /// Keeps the coming events beyond the ring's size for a moment, unless the operator asked for a small ring.
    pub(super) fn reserve(&mut self, now: Instant) {
        if self.reader_count() == 0 && self.limits.ring_events >= DaemonLimits::DEFAULT_RING_EVENTS {
            self.reserved = Some((self.last_id, now + RESERVATION));
        }
    }

    /// Marks the events so far as a replayed transcript, which no stream may pass off as live output.
    pub(super) fn seed(&mut self, whole: bool) {
        self.history.truncated |= !whole;
        (self.seeded_through, self.replaying) = (self.last_id, false);
        self.retire_while(|_| true);
    }

    /// The whole conversation that is still known: the history, and the events that follow it.
    pub(super) fn snapshot(&self) -> (History, Vec<Event>) {
        (self.history.clone(), self.events.iter().cloned().collect())
    }

    pub(super) fn subscribe(&mut self, key: u64, start: Start, now: Instant) {
        let (mut after, mut notices) = (self.last_id, VecDeque::new());
        if let Some(cursor) = start.last_event_id {
            after = cursor;
            if let Some((reason, detail)) = self.gap(cursor, start.epoch.as_deref()) {
                after = self.first_id() - 1;
                let mut data = json!({"reason": reason, "lastDeliveredId": cursor, "earliestAvailableId": after + 1});
                if let Some(detail) = detail {
                    data["detail"] = detail.into();
                }
                notices.push_back((0, Event::notice("state_resync_required", data)));
            }
            let data = match (self.last_id - after, self.last_id) {
                (0, _) => json!({"replayedCount": 0}),
                (count, last) => json!({"lastReplayedEventId": last, "lastEventId": last, "replayedCount": count}),
            };
            notices.push_back((self.last_id, Event::notice("replay_complete", data)));
        }
        notices.extend(start.snapshot.map(|snapshot| (self.last_id, snapshot)));
        let max_queued = start.max_queued;
        // A replay is no backlog to warn about. The flag clears once the reader has caught up.
        let warned = after < self.last_id;
        self.readers.push(Reader {
            key,
            after,
            notices,
            max_queued,
            warned,
            evicted: false,
            moved_at: now,
            waker: None,
        });
        self.reserved = None;
    }

    pub(super) fn unsubscribe(&mut self, key: u64, now: Instant) {
        self.readers.retain(|reader| reader.key != key);
        self.last_read = now;
        self.trim(now);
    }

    /// Appends the reader's next frames to `out`, or leaves `waker` to say when there are some.
    /// False once its stream is over.
    pub(super) fn read(&mut self, key: u64, out: &mut VecDeque<Bytes>, waker: &Waker, now: Instant) -> bool {
        let first_id = self.first_id();
        let Some(reader) = self.readers.iter_mut().find(|reader| reader.key == key) else { return false };
        let unread = usize::try_from((reader.after + 1).saturating_sub(first_id)).unwrap_or(usize::MAX);
        let mut events = self.events.range(if reader.evicted { self.events.len() } else { unread }..);
        let mut batch = Vec::new();
        while batch.len() < BATCH_BYTES && out.is_empty() {
            let notice = reader.notices.pop_front_if(|(due, _)| *due <= reader.after).map(|(_, notice)| notice);
            let Some(event) = notice.as_ref().or_else(|| events.next()) else { break };
            reader.after = reader.after.max(event.id);
            batch.reserve(event.data.len().min(BATCH_BYTES) + 256);
            event.open_frame(&mut batch);
            if event.data.len() > BATCH_BYTES {
                // Shared between the readers, and in pieces, so that each piece taken counts as progress.
                out.push_back(std::mem::take(&mut batch).into());
                out.extend(event.data.chunks(BATCH_BYTES).map(|piece| event.data.slice_ref(piece)));
            } else {
                batch.extend_from_slice(&event.data);
            }
            batch.extend_from_slice(Event::FRAME_END);
        }
        reader.moved_at = now;
        reader.warned &= reader.after < self.last_id;
        if batch.is_empty() {
            reader.waker = Some(waker.clone());
            return !(self.ended || reader.evicted);
        }
        out.push_back(batch.into());
        self.trim(now);
        true
    }

    pub(super) fn note_progress(&mut self, key: u64, now: Instant) {
        self.readers.iter_mut().filter(|reader| reader.key == key).for_each(|reader| reader.moved_at = now);
    }

    /// Whether a reader has had every event, and so waits for the agent.
    pub(super) fn has_waiting_reader(&self) -> bool {
        self.readers.iter().any(|reader| !reader.evicted && reader.after == self.last_id)
    }

    /// Drops the readers that are furthest behind if they have stalled, or at `deadline` even if they are moving.
    /// Returns when to look again.
    pub(super) fn evict_slowest(&mut self, now: Instant, deadline: Option<Instant>) -> Option<Instant> {
        let (last_id, oldest_unread, stall) = (self.last_id, self.read_by_all(), self.limits.stall_timeout);
        let holds = |reader: &Reader| !reader.evicted && reader.after == oldest_unread && reader.after < last_id;
        let due = |reader: &Reader| deadline.into_iter().fold(reader.moved_at + stall, Instant::min);
        let mut evicted = false;
        for reader in self.readers.iter_mut().filter(|reader| holds(reader) && now >= due(reader)) {
            let data = json!({
                "reason": "queue_overflow",
                "droppedAfter": reader.after,
                "queueSize": last_id - reader.after,
                "maxQueuedBytes": self.limits.session_bytes,
            });
            reader.notices.retain(|(due, _)| *due <= reader.after);
            reader.notices.push_back((0, Event::notice("client_evicted", data)));
            (reader.evicted, evicted) = (true, true);
            reader.wake();
        }
        if evicted {
            self.trim(now);
            return Some(now);
        }
        self.readers.iter().filter(|reader| holds(reader)).map(due).min()
    }

    /// Gives up what no reader still needs, oldest first, until at most `limit` bytes are left.
    pub(super) fn shed_to(&mut self, limit: usize) {
        let read = self.read_by_all();
        self.retire_while(|ring| ring.bytes() > limit && ring.first_id() <= read);
        self.history.shrink_to(limit.saturating_sub(self.event_bytes));
    }

    /// Moves the events that are read, and too old to keep for a reconnect, into the history.
    pub(super) fn trim(&mut self, now: Instant) {
        self.reserved = self.reserved.filter(|(_, until)| now < *until);
        let (read, unreserved) = (self.read_by_all(), self.reserved.map_or(u64::MAX, |(after, _)| after));
        self.retire_while(|ring| {
            let too_many = ring.events.len() > ring.limits.ring_events && ring.first_id() <= unreserved;
            ring.first_id() <= read && (too_many || ring.is_full() || ring.replaying)
        });
    }

    fn retire_while(&mut self, condition: impl Fn(&Self) -> bool) {
        while condition(self)
            && let Some(oldest) = self.events.pop_front()
        {
            self.event_bytes -= oldest.weight();
            self.history.push(oldest);
            self.history.shrink_to(self.limits.history_bytes);
        }
        if self.events.capacity() > 4 * self.events.len().max(16) {
            self.events.shrink_to(2 * self.events.len());
        }
    }

    fn first_id(&self) -> u64 {
        self.events.front().map_or(self.last_id + 1, |event| event.id)
    }

    fn read_by_all(&self) -> u64 {
        self.readers.iter().filter(|reader| !reader.evicted).map(|reader| reader.after).min().unwrap_or(self.last_id)
    }

    /// Why the events after `cursor` cannot be replayed, if they cannot.
    fn gap(&self, cursor: u64, epoch: Option<&str>) -> Option<(&'static str, Option<&'static str>)> {
        if epoch.is_some_and(|epoch| epoch != self.epoch) {
            Some(("epoch_reset", Some("epoch_mismatch")))
        } else if cursor > self.last_id {
            Some(("epoch_reset", None))
        } else if cursor < self.seeded_through {
            Some(("seeded_replay_not_in_ring", None))
        } else {
            (cursor + 1 < self.first_id()).then_some(("ring_evicted", None))
        }
    }
}
