//! Follows which requests are open on a connection that it only looks at.

mod scan;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use self::scan::{Id, Scanner, Seen};

/// Open requests with different ids that are told apart, for each sender. Further ones are only counted.
const ID_LIMIT: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Agent,
}

/// Takes any bytes in any pieces. It keeps no frame, so its memory is bounded whatever their size.
#[derive(Debug, Default)]
pub struct Tap {
    client: Sender,
    agent: Sender,
}

#[derive(Debug, Default)]
struct Sender {
    scanner: Scanner,
    requests: OpenRequests,
    has_answered: bool,
}

#[derive(Debug, Default)]
struct OpenRequests {
    by_id: HashMap<Id, usize>,
    beyond_limit: usize,
    total: usize,
}

impl Tap {
    /// Looks at what `sender` has written. Call it before passing the bytes on, so that no answer comes first.
    pub fn observe(&mut self, sender: Side, bytes: &[u8]) {
        let (sender, receiver) = match sender {
            Side::Client => (&mut self.client, &mut self.agent),
            Side::Agent => (&mut self.agent, &mut self.client),
        };
        sender.scanner.scan(bytes, |seen| match seen {
            Seen::Request(id) => sender.requests.open(id),
            Seen::Response(id) => sender.has_answered |= receiver.requests.close(id),
        });
    }

    /// How many of `sender`'s requests have no answer yet.
    pub fn open_requests(&self, sender: Side) -> usize {
        self.side(sender).requests.total
    }

    pub fn has_answered(&self, sender: Side) -> bool {
        self.side(sender).has_answered
    }

    /// Whether `sender` has begun a message and not ended it.
    pub fn is_within_message(&self, sender: Side) -> bool {
        self.side(sender).scanner.is_within_message()
    }

    fn side(&self, side: Side) -> &Sender {
        match side {
            Side::Client => &self.client,
            Side::Agent => &self.agent,
        }
    }
}

impl OpenRequests {
    fn open(&mut self, id: Id) {
        if self.by_id.len() < ID_LIMIT || self.by_id.contains_key(&id) {
            *self.by_id.entry(id).or_default() += 1;
        } else {
            self.beyond_limit += 1;
        }
        self.total += 1;
    }

    /// False if nobody asked.
    fn close(&mut self, id: Id) -> bool {
        match self.by_id.entry(id) {
            Entry::Occupied(last) if *last.get() == 1 => drop(last.remove()),
            Entry::Occupied(mut several) => *several.get_mut() -= 1,
            Entry::Vacant(_) if self.beyond_limit > 0 => self.beyond_limit -= 1,
            Entry::Vacant(_) => return false,
        }
        self.total -= 1;
        true
    }
}

#[cfg(test)]
mod tests;
