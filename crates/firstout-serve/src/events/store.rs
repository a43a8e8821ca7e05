//! Every session's ring, and the budget that they share.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use uuid::Uuid;

use super::ring::Ring;
use crate::DaemonLimits;

/// Who is waiting for the agent's output, and so for any reader that holds it up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    Nobody,
    /// Only the turn of the session with this ring.
    Turn(u64),
    Others,
}

pub(super) struct Store {
    limits: DaemonLimits,
    /// A ring outlives its session until its last reader has left.
    rings: HashMap<u64, Ring>,
    full: BTreeSet<u64>,
    bytes: usize,
    /// The sizes of the transcripts that are being sent, each in full although they share their data.
    load_bytes: usize,
    /// When readers began to hold up the agent, and when they last did.
    held_up: Option<(Instant, Instant)>,
    last_key: u64,
}

impl Store {
    pub(super) fn new(limits: DaemonLimits) -> Self {
        Self {
            limits,
            rings: HashMap::new(),
            full: BTreeSet::new(),
            bytes: 0,
            load_bytes: 0,
            held_up: None,
            last_key: 0,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn next_key(&mut self) -> u64 {
        self.last_key += 1;
        self.last_key
    }

    pub(super) fn open(&mut self, now: Instant) -> u64 {
        let key = self.next_key();
        self.rings.insert(key, Ring::new(Uuid::new_v4().to_string(), self.limits, now));
        key
    }

    /// The only way to a ring, which keeps the accounts right.
    pub(super) fn with<T>(&mut self, key: u64, change: impl FnOnce(&mut Ring) -> T) -> T {
        let ring = self.rings.get_mut(&key).expect("a ring lives as long as its journal and its readers");
        self.bytes -= ring.bytes();
        let outcome = change(ring);
        if ring.is_full() && !ring.is_finished() {
            self.full.insert(key);
        } else {
            self.full.remove(&key);
        }
        if ring.is_finished() {
            self.rings.remove(&key);
        } else {
            self.bytes += ring.bytes();
        }
        outcome
    }

    /// A transcript keeps events alive that its ring may drop meanwhile, so transcripts have a limit of their own.
    pub(super) fn begin_load(&mut self, bytes: usize) -> bool {
        let fits = self.load_bytes == 0 || self.load_bytes + bytes <= self.limits.total_bytes.saturating_mul(2);
        if fits {
            self.load_bytes += bytes;
        }
        fits
    }

    pub(super) fn end_load(&mut self, bytes: usize) {
        self.load_bytes -= bytes;
    }

    pub(super) fn is_crowded(&self) -> bool {
        !self.full.is_empty() || self.bytes > self.limits.total_bytes
    }

    /// Frees what can be freed. If that is not enough, returns when to try again unless a reader moves first.
    ///
    /// Readers that keep others waiting share a quarter of the stall timeout, so that several slow ones do not add up.
    pub(super) fn relieve(&mut self, now: Instant, waiting: Waiting) -> Option<Instant> {
        let stall = self.limits.stall_timeout;
        // While readers are in the way, this runs at least once in each stall timeout. A longer gap is a new hold-up.
        let since = self.held_up.filter(|&(_, last)| now <= last + 2 * stall).map_or(now, |(since, _)| since);
        let look_again = self.free(|key, ring| {
            let delays_others = ![Waiting::Nobody, Waiting::Turn(key)].contains(&waiting) || ring.has_waiting_reader();
            ring.evict_slowest(now, delays_others.then_some(since + stall / 4))
        });
        if look_again.is_some() {
            self.held_up = Some((since, now));
        }
        look_again
    }

    /// Calls `evict` for each ring whose unread events are in the way.
    fn free(&mut self, evict: impl Fn(u64, &mut Ring) -> Option<Instant>) -> Option<Instant> {
        if !self.full.is_empty() {
            return self.full.clone().into_iter().filter_map(|key| self.with(key, |ring| evict(key, ring))).min();
        }
        if self.bytes <= self.limits.total_bytes {
            return None;
        }
        // The largest sessions pay first, and for more than the excess, so that the next event needs no new search.
        let goal = self.limits.total_bytes / 8 * 7;
        let mut by_size: Vec<_> = self.rings.iter().map(|(&key, ring)| (Reverse(ring.bytes()), key)).collect();
        by_size.sort_unstable();
        let share = goal / by_size.len();
        let mut look_again = None;
        for (_, key) in by_size {
            let excess = self.bytes.saturating_sub(goal);
            let stalls_at = self.with(key, |ring| {
                let limit = ring.bytes().saturating_sub(excess).max(share);
                ring.shed_to(limit);
                if ring.bytes() > limit { evict(key, ring) } else { None }
            });
            look_again = look_again.into_iter().chain(stalls_at).min();
        }
        look_again.filter(|_| self.bytes > self.limits.total_bytes)
    }
}
