//! Runs this binary again, as a keeper or a planter.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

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
    go_between: Child,
}

impl Helper {
    /// The helper inherits the environment, directory and limits, and passes them on to the agent.
    pub(crate) fn start(role: &Role) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let go_between = firstout_process::this_binary()
            .args(["warm", HELPER_SUBCOMMAND])
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        wire::set_patience(&socket, PATIENCE)?;
        wire::send(&socket, role)?;
        Ok(Self { socket, go_between })
    }

    /// Reaps the go-between, which takes as long as the helper needs to start.
    pub(crate) fn into_socket(mut self) -> UnixStream {
        let _ = self.go_between.wait();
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
