//! Starts keepers and planters.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::wire::{self, Role};
use crate::{keeper, planter, spare};

/// The hidden subcommand of `firstout warm` that must call [`run_helper`].
pub const HELPER_SUBCOMMAND: &str = "__helper";

/// For a helper's start, which may have to walk a large package on a busy machine.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Helper {
    pub(crate) socket: UnixStream,
    /// Exits at once, leaving the helper an orphan.
    go_between: u32,
}

impl Helper {
    /// The helper inherits the environment, directory and limits, and passes them on to the agent.
    /// Call it before any thread is started.
    pub(crate) fn start(role: &Role) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let go_between = if let Role::SpareKeeper(_) = role {
            // Nobody waits for this one, and it lives long: in `ps` it should not look like a launch.
            let mut command = firstout_process::this_binary();
            command.args(["warm", HELPER_SUBCOMMAND]).process_group(0);
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.id()
        } else {
            firstout_process::fork_helper(theirs.into(), run_helper)?
        };
        wire::set_patience(&socket, PATIENCE)?;
        wire::send(&socket, role)?;
        Ok(Self { socket, go_between })
    }

    /// Reaps the go-between, which takes as long as the helper needs to start.
    pub(crate) fn into_socket(self) -> UnixStream {
        let _ = Pid::from_raw(self.go_between.cast_signed()).map(|child| waitpid(Some(child), WaitOptions::empty()));
        self.socket
    }
}

/// Plays the role that arrives on stdin. Call it before any thread is started.
pub fn run_helper() -> io::Result<()> {
    firstout_process::become_orphan()?;
    let owner = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // The owner must see the socket close when `owner` is dropped.
    rustix::stdio::dup2_stdin(io::stdout())?;
    match wire::receive(&owner)? {
        Role::ColdKeeper(request) => keeper::start_cold(&request, owner),
        Role::SpareKeeper(planting) => spare::keep(&planting, owner),
        Role::Planter(planting) => planter::attend(&planting, &owner),
    }
}
