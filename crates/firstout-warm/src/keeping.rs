//! What the keeper of a spare and that of a cold start both do for a shim.

use std::os::unix::net::UnixStream;

use firstout_process::{KeptTree, Stage, Streams};

use crate::folder::StateFolder;

/// Keeps an agent for a shim, to its end. `unneeded` is dropped once the shim no longer waits for that.
pub(crate) fn serve(agent: KeptTree, shim: &UnixStream, streams: Streams, unneeded: impl Sized) {
    let (mut unneeded, mut ending) = (Some(unneeded), None);
    agent.serve(shim, Some(streams), |stage| match stage {
        Stage::HandedOver => unneeded = None,
        // It makes `warm stop` wait for this tree too.
        Stage::Ending => ending = StateFolder::open_existing().map(|folder| folder.mark_ending()),
    });
}
