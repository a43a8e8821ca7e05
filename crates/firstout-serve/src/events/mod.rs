//! Delivers each session's events to its readers, in bounded memory and with no silent loss.
//!
//! An event is stored once, and a reader is a position in the session's ring. An unread event is never
//! dropped. When unread events fill a session's limit or the total, the bridge stops reading the agent
//! ([`Events::make_room`]) until the readers catch up, or are evicted for stopping or for keeping others waiting.

mod event;
mod history;
mod ring;
mod store;
#[cfg(test)]
mod tests;
mod transcript;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::Notify;

pub(crate) use event::{Event, Origin, epoch_ms};
use ring::Ring;
pub(crate) use ring::Start;
use store::Store;
pub(crate) use store::Waiting;
pub(crate) use transcript::Transcript;

use crate::DaemonLimits;

#[derive(Clone)]
pub(crate) struct Events(Arc<Shared>);

struct Shared {
    store: Mutex<Store>,
    /// A reader has moved on or left.
    progress: Notify,
}

impl Events {
    pub(crate) fn new(limits: DaemonLimits) -> Self {
        Self(Arc::new(Shared { store: Mutex::new(Store::new(limits)), progress: Notify::new() }))
    }

    pub(crate) fn journal(&self) -> Journal {
        Journal { ring: self.store().open(Instant::now()), events: self.clone() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.store().bytes()
    }

    /// Returns once the stored events are within their limits.
    pub(crate) async fn make_room(&self, waiting: impl Fn() -> Waiting) {
        while self.store().is_crowded() {
            // Readers get their turn first: after a pause of this whole process, all of them look stalled.
            tokio::task::yield_now().await;
            let waiting = waiting();
            let Some(look_again) = self.store().relieve(Instant::now(), waiting) else { return };
            let _ = tokio::time::timeout_at(look_again.into(), self.0.progress.notified()).await;
        }
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.0.store.lock().expect("no panic under this lock")
    }
}

/// The writing end of one session's events. Dropping it ends the streams, after their last event.
pub(crate) struct Journal {
    events: Events,
    ring: u64,
}

impl Journal {
    pub(crate) fn publish(&self, event: Event) {
        self.with(|ring| ring.push(event, Instant::now()));
    }

    pub(crate) fn epoch(&self) -> String {
        self.with(|ring| ring.epoch.clone())
    }

    pub(crate) fn last_id(&self) -> u64 {
        self.with(|ring| ring.last_id)
    }

    pub(crate) fn reader_count(&self) -> usize {
        self.with(|ring| ring.reader_count())
    }

    /// When the last reader left, unless one is still there.
    pub(crate) fn unread_since(&self) -> Option<Instant> {
        self.with(|ring| (ring.reader_count() == 0).then_some(ring.last_read))
    }

    pub(crate) fn reserve(&self) {
        self.with(|ring| ring.reserve(Instant::now()));
    }

    pub(crate) fn trim(&self) {
        self.with(|ring| ring.trim(Instant::now()));
    }

    /// Says that only this session's turn waits for the agent.
    pub(crate) fn waiting_alone(&self) -> Waiting {
        Waiting::Turn(self.ring)
    }

    /// Merges events as they come until [`Journal::seed`], which would otherwise do it all at once.
    pub(crate) fn expect_replay(&self) {
        self.with(|ring| ring.replaying = true);
    }

    /// `whole` is false if the agent restored the session without replaying it.
    pub(crate) fn seed(&self, whole: bool) {
        self.with(|ring| ring.seed(whole));
    }

    /// Events after `running_after` belong to the turn that is still running.
    /// `None` if too much is being sent to other loads.
    pub(crate) fn transcript(&self, running_after: Option<u64>) -> Option<Transcript> {
        let bytes = self.with(|ring| ring.bytes());
        if !self.events.store().begin_load(bytes) {
            return None;
        }
        let (history, events) = self.with(|ring| ring.snapshot());
        Some(Transcript::new(history, events, running_after.unwrap_or(u64::MAX), (self.events.clone(), bytes)))
    }

    pub(crate) fn subscribe(&self, start: Start) -> Subscription {
        let reader = self.events.store().next_key();
        self.with(|ring| ring.subscribe(reader, start, Instant::now()));
        Subscription { events: self.events.clone(), ring: self.ring, reader, taken: VecDeque::new() }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Ring) -> T) -> T {
        self.events.store().with(self.ring, change)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.with(Ring::end);
    }
}

/// One reader's stream of SSE bytes. It ends between frames, never inside one.
pub(crate) struct Subscription {
    events: Events,
    ring: u64,
    reader: u64,
    taken: VecDeque<Bytes>,
}

impl Subscription {
    /// Pending only between frames.
    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let open = self.events.store().with(self.ring, |ring| {
            if self.taken.is_empty() {
                return ring.read(self.reader, &mut self.taken, context.waker(), Instant::now());
            }
            ring.note_progress(self.reader, Instant::now());
            true
        });
        match self.taken.pop_front() {
            None if open => Poll::Pending,
            next => {
                self.events.0.progress.notify_waiters();
                Poll::Ready(next)
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.events.store().with(self.ring, |ring| ring.unsubscribe(self.reader, Instant::now()));
        self.events.0.progress.notify_waiters();
    }
}
