//! The keeper's side: single-threaded, asleep until its owner speaks or a child ends.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use super::protocol::{Order, Report, Streams};
use crate::{SharedObserver, SignalQueue, Tree, wait_readable, wire};

/// A tree in the process that keeps it. Dropping it ends the tree.
#[derive(Debug)]
pub struct KeptTree {
    pub tree: Tree,
    stop_signals: SignalQueue,
    /// `None` once the tree has been stopped.
    grace: Option<Duration>,
}

/// What [`KeptTree::serve`] has come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    HandedOver,
    Ending,
}

impl KeptTree {
    /// How long a stand-in lets its program, and then that program's descendants, take to end after SIGTERM.
    pub const USUAL_GRACE: Duration = Duration::from_secs(2);

    /// With an `observer` the tree is [traced](Tree::spawn_traced).
    pub fn spawn(command: Command, grace: Duration, observer: Option<SharedObserver>) -> io::Result<Self> {
        let stop_signals = SignalQueue::open(&SignalQueue::STOP)?;
        let tree = match observer {
            Some(observer) => Tree::spawn_traced(command, observer),
            None => Tree::spawn(command),
        }?;
        Ok(Self { tree, stop_signals, grace: Some(grace) })
    }

    /// Whether a signal has asked this process to end, since the last call.
    pub fn is_asked_to_end(&self) -> bool {
        !self.stop_signals.take().is_empty()
    }

    /// One of these is readable when the tree needs a poll, or this process is asked to end.
    pub fn events(&self) -> [BorrowedFd<'_>; 2] {
        [self.tree.as_fd(), self.stop_signals.as_fd()]
    }

    /// Follows the owner's orders, and tells it of the leader's exit. The tree ends when the owner says so or its
    /// end of the socket closes, and not at that exit: a wrapper's filter may still hold output.
    pub fn serve(mut self, owner: &UnixStream, mut streams: Option<Streams>, mut reached: impl FnMut(Stage)) {
        // A dead owner needs no report, and the tree must end all the same.
        let tell = |report: Report| drop(wire::send(owner, &report));
        let has_spoken = || wait_readable(&[owner.as_fd()], Some(Instant::now()));
        let (mut is_told, mut is_hurried, mut is_gone) = (false, false, false);
        while !self.is_asked_to_end() {
            // The streams come before the exit, which an owner does not listen for until it has them.
            if let Some(exit) = self.tree.poll().filter(|_| !is_told && streams.is_none()) {
                tell(Report::Exited(exit));
                is_told = true;
            }
            if !has_spoken() {
                let [tree, signals] = self.events();
                wait_readable(&[owner.as_fd(), tree, signals], None);
                continue;
            }
            match wire::receive(owner) {
                Ok(Order::Signal(signal)) => self.tree.signal_leader(signal),
                Ok(Order::HandOver) => {
                    let _ = streams.take().map(|streams| streams.send(owner));
                    reached(Stage::HandedOver);
                }
                order => {
                    (is_hurried, is_gone) = (matches!(order, Ok(Order::Hurry)), order.is_err());
                    break;
                }
            }
        }
        drop(streams);
        reached(Stage::Ending);
        let cleanup = self.tree.stop(self.grace.take().unwrap_or_default(), || {
            while !is_hurried && !is_gone && has_spoken() {
                let order = wire::receive(owner);
                (is_hurried, is_gone) = (matches!(order, Ok(Order::Hurry)), order.is_err());
            }
            is_hurried
        });
        if let Some(exit) = cleanup.leader_exit.filter(|_| !is_told) {
            tell(Report::Exited(exit));
        }
        tell(Report::Stopped(cleanup));
    }
}

impl Drop for KeptTree {
    fn drop(&mut self) {
        if let Some(grace) = self.grace {
            self.tree.stop(grace, || false);
        }
        // A process in an uninterruptible wait dies only later.
        while !self.tree.kill(Self::USUAL_GRACE) {}
    }
}
