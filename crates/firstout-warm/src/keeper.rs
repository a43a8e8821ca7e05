//! An agent's tree, held by this process: its start, its handover to a shim, and its end.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use firstout_process::{Exit, MayDelete, SignalQueue, Tree, wait_readable};

use crate::folder::StateFolder;
use crate::wire::{self, Grant};
use crate::{Reason, Request};

/// How long the agent, and then its descendants, may take to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the tree.
#[derive(Debug)]
pub(crate) struct Keeper {
    pub(crate) tree: Tree,
    /// Readable when this process is asked to end.
    pub(crate) stop_signals: SignalQueue,
}

/// Our ends of the agent's standard streams.
#[derive(Debug)]
pub(crate) struct Streams {
    pub(crate) stdin: PipeWriter,
    pub(crate) stdout: PipeReader,
    pub(crate) stderr: PipeReader,
}

pub(crate) fn start_cold(request: &Request, shim: UnixStream) -> io::Result<()> {
    let (keeper, streams) = Keeper::spawn(request.agent(), None)?;
    streams.hand_over(&shim, &[], &[])?;
    keeper.serve(shim);
    Ok(())
}

impl Keeper {
    pub(crate) fn spawn(mut agent: Command, may_delete: Option<MayDelete>) -> io::Result<(Self, Streams)> {
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        agent.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
        let stop_signals = SignalQueue::open(&SignalQueue::STOP)?;
        let tree = match may_delete {
            Some(may_delete) => Tree::spawn_traced(agent, may_delete),
            None => Tree::spawn(agent),
        }?;
        Ok((Self { tree, stop_signals }, Streams { stdin: stdin.1, stdout: stdout.0, stderr: stderr.0 }))
    }

    /// Passes on the shim's signals and tells it of the agent's exit. Ends the tree when the shim's end of the
    /// socket closes, and not at that exit: a wrapper's filter may still hold output.
    pub(crate) fn serve(mut self, shim: UnixStream) {
        let mut untold = Some(&shim);
        let mut tell = |exit: Option<Exit>| {
            if let Some((exit, shim)) = exit.and_then(|exit| Some((exit, untold.take()?))) {
                let _ = wire::send(shim, &exit);
            }
        };
        while self.stop_signals.take().is_empty() {
            tell(self.tree.poll());
            if wait_readable(&[shim.as_fd()], Some(Instant::now())) {
                let Ok(signal) = wire::receive(&shim) else { break };
                self.tree.signal_leader(signal);
            } else {
                wait_readable(&[shim.as_fd(), self.tree.as_fd(), self.stop_signals.as_fd()], None);
            }
        }
        let _ending = mark_ending();
        tell(self.tree.stop(GRACE, || false).leader_exit);
        drop(shim);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.tree.stop(GRACE, || false);
        // A process in an uninterruptible wait dies only later.
        while !self.tree.kill(GRACE) {}
    }
}

/// Makes `warm stop` wait for this tree too.
fn mark_ending() -> Option<std::fs::File> {
    StateFolder::open_existing()?.mark_ending().ok()
}

impl Streams {
    /// Gives the streams to a shim, with what the agent has already written, and keeps no copy.
    pub(crate) fn hand_over(self, mut shim: &UnixStream, stdout: &[u8], stderr: &[u8]) -> io::Result<()> {
        wire::send(shim, &Ok::<_, Reason>(Grant { held_stdout: stdout.len(), held_stderr: stderr.len() }))?;
        firstout_process::send_descriptors(
            shim.as_fd(),
            &[self.stdin.as_fd(), self.stdout.as_fd(), self.stderr.as_fd()],
        )?;
        shim.write_all(stdout)?;
        shim.write_all(stderr)
    }
}
