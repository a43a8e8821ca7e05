//! The handle on a keeper for an owner without an async runtime: a shim that stands in for the kept program.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::{Pid, WaitOptions, waitpid};

use super::protocol::{Order, Report, Streams};
use super::{KeptTree, Stage};
use crate::Exit;
use crate::{fork_helper, release_code_pages, wire};

/// Readable when the leader has exited, and again when the tree is gone. Dropping it ends the tree.
#[derive(Debug)]
pub struct KeeperLink {
    socket: UnixStream,
    /// The keeper's guard, if it is a child of this process.
    guard: Option<Pid>,
}

impl KeeperLink {
    /// For a keeper that [serves](KeptTree::serve) the other end of `socket`.
    pub fn over(socket: UnixStream) -> Self {
        Self { socket, guard: None }
    }

    /// Keeps `command` in a copy of this process, which must have one thread.
    pub fn fork(mut command: Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut ours = Some(ours);
        let guard = fork_helper(theirs, |owner| {
            // The keeper must see the socket close when its owner dies.
            ours = None;
            let streams = Streams::connect(&mut command)?;
            KeptTree::spawn(command, KeptTree::USUAL_GRACE, None)?.serve(&owner, Some(streams), |stage| {
                if stage == Stage::HandedOver {
                    release_code_pages();
                }
            });
            Ok(())
        })?;
        Ok(Self { socket: ours.expect("only the copy closes it"), guard: Pid::from_raw(guard.cast_signed()) })
    }

    /// Has the streams handed over. It fails if the keeper could not start its program.
    pub fn take_streams(&self) -> io::Result<Streams> {
        wire::send(&self.socket, &Order::HandOver)?;
        Streams::receive(&self.socket)
    }

    /// Sends `signal` to the leader alone.
    pub fn signal(&self, signal: i32) {
        let _ = wire::send(&self.socket, &Order::Signal(signal));
    }

    /// Blocks until the leader exits, which is told once. `None` when the tree is gone.
    pub fn next_exit(&self) -> Option<Exit> {
        match wire::receive(&self.socket) {
            Ok(Report::Exited(exit)) => Some(exit),
            _ => None,
        }
    }

    /// Has the tree ended, without waiting for that.
    pub fn stop(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Returns once the tree is gone.
    pub fn end_tree(&self) {
        self.stop();
        let _ = io::copy(&mut &self.socket, &mut io::sink());
        let _ = self.guard.map(|guard| waitpid(Some(guard), WaitOptions::empty()));
    }
}

impl AsFd for KeeperLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
