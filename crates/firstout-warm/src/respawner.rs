//! Starts the next spares: when the launch has gone quiet, and again at its end if they have gone stale.
//!
//! It is a process of its own because clients end agents with SIGKILL, which leaves a shim no last act.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use firstout_process::{Exit, wire};
use serde::{Deserialize, Serialize};

use crate::Reason;
use crate::fingerprint::Fingerprint;
use crate::folder::{LaunchKey, StateFolder};
use crate::helper::Helper;
use crate::launch_log::LaunchLog;
use crate::messages::{Question, SpareOrder};
use crate::opening::Opening;
use crate::plan::Plan;

/// From the shim. The end of its socket counts as [`LaunchEvent::Ended`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum LaunchEvent {
    /// The agent's first answer has come, after this wait.
    Answered(Duration),
    /// The client has asked for a session.
    Opened(Opening),
    Quiet,
    Ended,
    /// The agent failed before it answered, and gets no spare.
    Failed(Exit),
}

/// The shim's handle on its respawner. It does nothing if none could be started.
#[derive(Debug, Default)]
pub(crate) struct Respawner(Option<Helper>);

impl Respawner {
    pub(crate) fn start(order: SpareOrder, key: &LaunchKey, is_hit: bool) -> io::Result<Self> {
        Helper::fork(|shim| attend(order, key, is_hit, &shim)).map(Some).map(Self)
    }

    /// Waits until it is cut loose from this process, which the launch need not wait for.
    pub(crate) fn reap(&self) {
        self.0.iter().for_each(Helper::reap);
    }

    pub(crate) fn tell(&self, event: &LaunchEvent) {
        let _ = self.0.as_ref().map(|helper| wire::send(&helper.socket, event));
    }

    /// Returns once the next spares are on offer.
    pub(crate) fn finish(&self, last: &LaunchEvent) {
        self.tell(last);
        let _ = self.0.as_ref().map(|helper| wire::receive::<()>(&helper.socket));
    }
}

fn attend(mut order: SpareOrder, key: &LaunchKey, is_hit: bool, shim: &UnixStream) -> io::Result<()> {
    let mut has_answered = false;
    if let Some(folder) = StateFolder::open_existing().filter(|_| !is_hit) {
        for name in folder.sockets()? {
            let _ = folder.connect(&name).and_then(|spare| wire::send(&spare, &Question::ReleaseLocks));
        }
    }
    loop {
        let event = wire::receive(shim).unwrap_or(LaunchEvent::Ended);
        let Some(folder) = StateFolder::open_existing() else { return Ok(()) };
        let leave_vacant = |reason| LaunchLog::update(&folder, |log| log.record_vacancy(key, reason));
        match event {
            LaunchEvent::Answered(wait) => {
                has_answered = true;
                LaunchLog::update(&folder, |log| log.record_wait(key, is_hit, wait))?;
            }
            LaunchEvent::Opened(ref opening) => order.opening = Some(opening.clone()),
            LaunchEvent::Failed(exit) => return leave_vacant(Reason::LaunchFailed(exit)),
            // A spare is the command run once more, with no client.
            _ if has_answered || Plan::make(&order.request).is_ok_and(|plan| plan.is_known_to_wait) => {
                fill(&order, &folder, key)?;
            }
            _ => leave_vacant(Reason::NeverAnswered)?,
        }
        if matches!(event, LaunchEvent::Ended) {
            return Ok(());
        }
    }
}

fn fill(order: &SpareOrder, folder: &StateFolder, key: &LaunchKey) -> io::Result<()> {
    let check = Question::Check(Fingerprint::take(&order.request)?, order.opening.clone());
    for name in folder.sockets_of(key)? {
        // A spare that does not fit has gone by the time it answers.
        let _ = folder.ask::<Result<(), Reason>>(&name, &check);
    }
    for _ in folder.sockets_of(key)?.len()..order.request.spares {
        let _ = wire::receive::<()>(&Helper::start_spare_keeper(order)?.into_socket());
    }
    Ok(())
}
