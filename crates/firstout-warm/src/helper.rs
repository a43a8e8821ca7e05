//! Starts keepers and respawners, as processes that are no descendants of the shim.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use firstout_process::{KeptTree, Streams, become_orphan, wire};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::keeping::serve;
use crate::messages::{SpareOrder, set_patience};
use crate::{Request, environment, spare};

/// The hidden subcommand of `firstout warm` that must call [`run_helper`].
pub const HELPER_SUBCOMMAND: &str = "__helper";

/// For a helper's start, which may have to walk a large `--watch` folder on a busy machine.
const PATIENCE: Duration = Duration::from_secs(10);

/// It inherits the directory and limits, and passes them on to the agent.
#[derive(Debug)]
pub(crate) struct Helper {
    pub(crate) socket: UnixStream,
    /// Exits at once, leaving the helper an orphan.
    go_between: u32,
}

impl Helper {
    /// Runs `job` in a copy of this process, which must have one thread.
    pub(crate) fn fork(job: impl FnOnce(UnixStream) -> io::Result<()>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        set_patience(&socket, PATIENCE)?;
        let go_between = firstout_process::fork_helper(theirs, |owner| job(become_orphan(owner)?))?;
        Ok(Self { socket, go_between })
    }

    pub(crate) fn start_cold_keeper(request: &Request) -> io::Result<Self> {
        Self::fork(|shim| {
            let mut agent = request.agent();
            let streams = Streams::connect(&mut agent)?;
            serve(KeptTree::spawn(agent, KeptTree::USUAL_GRACE, None)?, &shim, streams, ());
            Ok(())
        })
    }

    /// Nobody waits for this one, and it lives long. So it is no copy, which in `ps` would look like a launch.
    pub(crate) fn start_spare_keeper(order: &SpareOrder) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = firstout_process::this_binary();
        command.args(["warm", HELPER_SUBCOMMAND]).process_group(0);
        command.env_clear().envs(environment::for_spare(std::env::vars_os().collect(), &order.request.ignore_env));
        let go_between = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.id();
        set_patience(&socket, PATIENCE)?;
        wire::send(&socket, order)?;
        Ok(Self { socket, go_between })
    }

    /// Reaps the go-between, which takes as long as the helper needs to start.
    pub(crate) fn reap(&self) {
        let _ = Pid::from_raw(self.go_between.cast_signed()).map(|child| waitpid(Some(child), WaitOptions::empty()));
    }

    pub(crate) fn into_socket(self) -> UnixStream {
        self.reap();
        self.socket
    }
}

/// Keeps the spare that the order on stdin describes. Call it before any thread is started.
pub fn run_helper() -> io::Result<()> {
    let respawner = become_orphan(io::stdin().as_fd().try_clone_to_owned()?.into())?;
    spare::keep(&wire::receive(&respawner)?, respawner)
}
