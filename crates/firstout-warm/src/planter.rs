//! Starts the next spare: when the launch has gone quiet, and again at its end if that spare has gone stale.
//!
//! It is a process of its own because clients end agents with SIGKILL, which leaves a shim no last act.

use std::io;
use std::os::unix::net::UnixStream;

use firstout_process::Exit;
use serde::{Deserialize, Serialize};

use crate::Reason;
use crate::fingerprint::Fingerprint;
use crate::folder::{Slot, StateFolder};
use crate::helper::Helper;
use crate::ledger::Ledger;
use crate::wire::{self, Grant, Planting, Question, Role};

/// From the shim. The end of its socket counts as [`Cue::Ended`].
#[derive(Debug, Serialize, Deserialize)]
enum Cue {
    Quiet,
    Ended,
    Failed(Exit),
}

/// The shim's handle on its planter.
#[derive(Debug)]
pub(crate) struct Planter(UnixStream);

impl Planter {
    pub(crate) fn new(helper: Helper) -> Self {
        Self(helper.into_socket())
    }

    pub(crate) fn launch_is_quiet(&self) {
        let _ = wire::send(&self.0, &Cue::Quiet);
    }

    /// Returns once the next spare is on offer. An agent that `failed` to start gets none.
    pub(crate) fn launch_has_ended(self, failed: Option<Exit>) {
        if wire::send(&self.0, &failed.map_or(Cue::Ended, Cue::Failed)).is_ok() {
            let _ = wire::receive::<()>(&self.0);
        }
    }
}

pub(crate) fn attend(planting: &Planting, shim: &UnixStream) -> io::Result<()> {
    loop {
        let cue = wire::receive(shim).unwrap_or(Cue::Ended);
        let (Some(folder), slot) = (StateFolder::open_existing(), Slot::of(&planting.request)?) else { return Ok(()) };
        match cue {
            Cue::Quiet => plant(planting, &folder, &slot)?,
            Cue::Ended => return plant(planting, &folder, &slot),
            Cue::Failed(exit) => {
                return Ledger::update(&folder, |ledger| ledger.record_vacancy(&slot, Reason::LaunchFailed(exit)));
            }
        }
    }
}

fn plant(planting: &Planting, folder: &StateFolder, slot: &Slot) -> io::Result<()> {
    let check = Question::Check(Fingerprint::take(&planting.request)?);
    for name in folder.sockets_of(slot)? {
        // A spare that does not fit has left the slot by the time it answers.
        let _ = folder.connect(&name).and_then(|spare| {
            wire::send(&spare, &check)?;
            wire::receive::<Result<Grant, Reason>>(&spare)
        });
    }
    if folder.sockets_of(slot)?.is_empty() {
        let keeper = Helper::start(&Role::SpareKeeper(planting.clone()))?.into_socket();
        let _ = wire::receive::<()>(&keeper);
    }
    Ok(())
}
