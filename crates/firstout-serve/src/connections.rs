//! Which connections may stay open.
//!
//! A connection counts towards `--max-connections` from its first request with the token. Until then it is
//! anonymous, and the oldest anonymous connection is closed whenever a new one needs its room.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

use crate::error::{ApiError, Result};

/// Room beyond the limit, so that a new connection has time to send its request however full the daemon is.
const EXTRA_CONNECTIONS: usize = 256;
/// Descriptors that are not connections: the pipes and keepers of the agent and its replacement, the runtime.
const OTHER_DESCRIPTORS: usize = 64;
const MOST_DESCRIPTORS: usize = 1 << 16;

pub(crate) struct Connections {
    /// For connections that have shown the token.
    pub(crate) limit: usize,
    extra: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    authorized: usize,
    /// By order of arrival, each with the means to close it.
    anonymous: BTreeMap<u64, CancellationToken>,
    arrivals: u64,
}

impl Open {
    fn count(&self) -> usize {
        self.authorized + self.anonymous.len()
    }
}

impl Connections {
    /// Raises the limit on open files to fit `wanted` connections, and allows as many as then fit.
    pub(crate) fn within_system_limit(wanted: Option<usize>) -> Arc<Self> {
        let needed =
            wanted.map_or(MOST_DESCRIPTORS, |wanted| wanted.saturating_add(EXTRA_CONNECTIONS + OTHER_DESCRIPTORS));
        let room = raise_descriptor_limit(needed as u64).saturating_sub(OTHER_DESCRIPTORS).max(2);
        let extra = EXTRA_CONNECTIONS.min(room.div_ceil(4));
        Arc::new(Self { limit: wanted.unwrap_or(usize::MAX).min(room - extra), extra, open: Mutex::default() })
    }

    /// Registers a new connection, and tells the oldest anonymous one to close if there is no room for both.
    pub(crate) fn add(self: &Arc<Self>) -> Arc<Connection> {
        let mut open = self.open();
        if open.count() >= self.limit + self.extra
            && let Some((_, oldest)) = open.anonymous.pop_first()
        {
            oldest.cancel();
        }
        open.arrivals += 1;
        let (arrival, displaced) = (open.arrivals, CancellationToken::new());
        open.anonymous.insert(arrival, displaced.clone());
        Arc::new(Connection { all: self.clone(), arrival, displaced })
    }

    /// Whether the next connection will displace one.
    pub(crate) fn is_full(&self) -> bool {
        self.open().count() >= self.limit + self.extra
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        self.open.lock().expect("no panic under this lock")
    }
}

/// One open connection. Dropping it frees its room.
pub(crate) struct Connection {
    all: Arc<Connections>,
    arrival: u64,
    /// Cancelled when the connection must close to make room for a newer one.
    pub(crate) displaced: CancellationToken,
}

impl Connection {
    /// Notes that the connection has shown the token, after which nothing displaces it.
    pub(crate) fn authorize(&self) -> Result<()> {
        let (mut open, limit) = (self.all.open(), self.all.limit);
        if !open.anonymous.contains_key(&self.arrival) {
            return Ok(());
        }
        if open.authorized >= limit {
            let message = format!("The daemon already has {limit} connections (--max-connections)");
            return Err(ApiError::unavailable("connection_limit_exceeded", message).with("limit", limit));
        }
        open.anonymous.remove(&self.arrival);
        open.authorized += 1;
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut open = self.all.open();
        if open.anonymous.remove(&self.arrival).is_none() && !self.displaced.is_cancelled() {
            open.authorized -= 1;
        }
    }
}

/// Returns the limit that holds afterwards.
fn raise_descriptor_limit(needed: u64) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut granted = current.unwrap_or(u64::MAX);
    let raised = needed.min(maximum.unwrap_or(u64::MAX));
    if raised > granted && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok() {
        granted = raised;
    }
    usize::try_from(granted).unwrap_or(usize::MAX)
}
