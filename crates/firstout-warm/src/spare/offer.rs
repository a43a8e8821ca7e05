//! A spare's socket in the state folder, and its share of the limits.

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::time::{Instant, SystemTime};

use firstout_process::{wait_readable, wire};

use crate::folder::{LaunchKey, StateFolder};
use crate::launch_log::LaunchLog;
use crate::messages::{Question, SpareOrder};
use crate::{Reason, SpareLimits};

/// Of one command in one directory: enough for an editor and two terminals.
const ENVIRONMENTS: usize = 3;

pub(super) struct Offer<'a> {
    folder: &'a StateFolder,
    name: String,
    pub(super) listener: UnixListener,
}

impl<'a> Offer<'a> {
    /// `None` if enough spares wait.
    pub(super) fn make(order: &SpareOrder, folder: &'a StateFolder, key: &LaunchKey) -> Result<Option<Self>, Reason> {
        LaunchLog::update(folder, |log| {
            if log.stops != order.stops {
                return Err(Reason::Stopped);
            }
            if log.is_backing_off(key, SystemTime::now()) {
                return Err(Reason::BackingOff);
            }
            // This removes the sockets of keepers that were killed.
            folder.sockets()?.iter().for_each(|name| drop(folder.connect(name)));
            if folder.sockets_of(key)?.len() >= order.request.spares {
                return Ok(None);
            }
            let (name, listener) = folder.listen(key)?;
            let surplus = beyond_environments(folder.sockets_beside(key)?, ENVIRONMENTS - 1);
            end_all(folder, surplus.into_iter().map(|name| (name, Reason::TooManyEnvironments(ENVIRONMENTS))));
            end_all(folder, log.weigh(&name, 0, order.request.limits));
            Ok(Some(Self { folder, name, listener }))
        })?
    }

    pub(super) fn is_open(&self) -> bool {
        self.folder.offers(&self.name)
    }

    pub(super) fn confirm_open(&self) -> Result<(), Reason> {
        // A shim connects before it withdraws the socket, so a claim that is under way shows at the listener.
        let is_claimed = || wait_readable(&[self.listener.as_fd()], Some(Instant::now()));
        if self.is_open() || is_claimed() { Ok(()) } else { Err(Reason::Stopped) }
    }

    /// Notes the spare's memory, and ends the spares that no longer fit.
    pub(super) fn weigh(&self, memory_bytes: u64, limits: SpareLimits) -> Result<(), Reason> {
        self.confirm_open()?;
        let weigh = |log: &mut LaunchLog| self.is_open().then(|| log.weigh(&self.name, memory_bytes, limits));
        end_all(self.folder, LaunchLog::update(self.folder, weigh)?.unwrap_or_default());
        Ok(())
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.folder.withdraw(&self.name);
    }
}

/// Of sockets, oldest first, those that are not of the latest `count` environments.
fn beyond_environments(sockets: Vec<String>, count: usize) -> Vec<String> {
    let mut kept = Vec::new();
    let is_beyond = |name: &String| {
        let key = LaunchKey::prefix_of(name).to_owned();
        if kept.len() < count && !kept.contains(&key) {
            kept.push(key.clone());
        }
        !kept.contains(&key)
    };
    sockets.into_iter().rev().filter(is_beyond).collect()
}

/// Waits for no answer: two keepers may be ending each other.
fn end_all(folder: &StateFolder, spares: impl IntoIterator<Item = (String, Reason)>) {
    for (name, reason) in spares {
        let _ = folder.connect(&name).and_then(|spare| wire::send(&spare, &Question::End(reason)));
    }
}
