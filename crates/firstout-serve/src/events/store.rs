//! Every session's ring, and the budget that they share.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use uuid::Uuid;

use super::ring::Ring;
use crate::Limits;

pub(super) struct Store {
    limits: Limits,
    /// A ring outlives its session until its last reader has left.
    rings: HashMap<u64, Ring>,
    full: BTreeSet<u64>,
    bytes: usize,
    last_key: u64,
}

impl Store {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, rings: HashMap::new(), full: BTreeSet::new(), bytes: 0, last_key: 0 }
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

    pub(super) fn is_crowded(&self) -> bool {
        !self.full.is_empty() || self.bytes > self.limits.total_bytes
    }

    /// Frees what can be freed. If that is not enough, returns when to try again unless a reader moves first.
    pub(super) fn relieve(&mut self, now: Instant) -> Option<Instant> {
        if let Some(&key) = self.full.first() {
            return self.with(key, |ring| ring.evict_stalled(now));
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
                if ring.bytes() > limit { ring.evict_stalled(now) } else { None }
            });
            look_again = look_again.into_iter().chain(stalls_at).min();
        }
        look_again.filter(|_| self.bytes > self.limits.total_bytes)
    }
}
