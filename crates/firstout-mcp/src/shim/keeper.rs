//! Holds the server's tree in a copy of the shim, which ends the tree when the shim ends, however that happens.
//!
//! The keeper sends the server's streams, and later its exit. The shim sends signals, one byte each.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use firstout_process::{Exit, SignalQueue, Tree, fork_helper, receive_descriptors, send_descriptors, wait_readable};
use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use super::server::connect;

/// How long the server, and then its descendants, may take to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// What each side takes after the fork: the server's command, and the shim's end of the socket, which the copy closes.
static HANDOVER: Mutex<Option<(Command, UnixStream)>> = Mutex::new(None);

fn swap_handover(new: Option<(Command, UnixStream)>) -> Option<(Command, UnixStream)> {
    std::mem::replace(&mut HANDOVER.lock().unwrap_or_else(PoisonError::into_inner), new)
}

/// Readable when the server has exited, and again when its tree is gone.
#[derive(Debug)]
pub(super) struct Keeper {
    socket: UnixStream,
    pid: u32,
}

impl Keeper {
    /// Also returns the shim's ends of the server's standard streams.
    pub(super) fn start(server: Command) -> io::Result<(Self, [OwnedFd; 3])> {
        let (ours, theirs) = UnixStream::pair()?;
        swap_handover(Some((server, ours)));
        let forked = fork_helper(theirs.into(), keep);
        let (_, socket) = swap_handover(None).expect("it was put there above");
        let keeper = Self { socket, pid: forked? };
        if let Ok(Ok(streams)) = receive_descriptors(keeper.as_fd()).map(<[OwnedFd; 3]>::try_from) {
            return Ok((keeper, streams));
        }
        keeper.end_tree();
        Err(io::Error::other("the keeper could not start the server"))
    }

    pub(super) fn signal(&self, signal: i32) {
        let _ = u8::try_from(signal).map(|signal| (&self.socket).write_all(&[signal]));
    }

    /// Blocks until the server has exited. A keeper that was killed takes the server with it.
    pub(super) fn exit(&self) -> Exit {
        let mut report = [0; 2];
        match (&self.socket).read_exact(&mut report).map(|()| report) {
            Ok([0, code]) => Exit::Code(code.into()),
            Ok([_, signal]) => Exit::Signal(signal.into()),
            Err(_) => Exit::Signal(Signal::KILL.as_raw()),
        }
    }

    /// Has the tree ended, without waiting for that.
    pub(super) fn stop(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Returns once the tree is gone.
    pub(super) fn end_tree(&self) {
        self.stop();
        let _ = io::copy(&mut &self.socket, &mut io::sink());
        let _ = waitpid(Pid::from_raw(self.pid.cast_signed()), WaitOptions::empty());
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn keep() -> io::Result<()> {
    let (mut server, _) = swap_handover(None).ok_or(io::ErrorKind::InvalidInput)?;
    let mut shim = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let streams = connect(&mut server)?;
    let stop_signals = SignalQueue::open(&SignalQueue::STOP)?;
    let mut tree = Tree::spawn(server)?;
    // A shim that has died shows below, as the end of its socket.
    let _ = send_descriptors(shim.as_fd(), &streams.each_ref().map(AsFd::as_fd));
    drop(streams);
    firstout_process::release_code_pages();

    let mut untold = Some(shim.try_clone());
    let mut tell = |exit: Option<Exit>| {
        let report = match exit {
            Some(Exit::Code(code)) => [0, code.to_le_bytes()[0]],
            Some(Exit::Signal(signal)) => [1, signal.to_le_bytes()[0]],
            None => return,
        };
        if let Some(Ok(mut shim)) = untold.take() {
            let _ = shim.write_all(&report);
        }
    };
    while stop_signals.take().is_empty() {
        tell(tree.poll());
        if wait_readable(&[shim.as_fd()], Some(Instant::now())) {
            let mut signal = [0];
            let Ok(()) = shim.read_exact(&mut signal) else { break };
            tree.signal_leader(signal[0].into());
        } else {
            wait_readable(&[shim.as_fd(), tree.as_fd(), stop_signals.as_fd()], None);
        }
    }
    tell(tree.stop(GRACE, || false).leader_exit);
    // A process in an uninterruptible wait dies only later.
    while !tree.kill(GRACE) {}
    Ok(())
}
