//! The real server: under a keeper, or as a plain child where there can be none.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use firstout_process::{Exit, KeeperLink, Streams};
use rustix::process::{Pid, Signal, kill_process};

use crate::Request;

#[derive(Debug)]
enum Process {
    Kept(KeeperLink),
    /// Its exit shows only as the end of its output.
    Plain(Child),
}

/// Each stream is `None` once it has ended.
#[derive(Debug)]
pub(super) struct Server {
    pub(super) stdin: Option<OwnedFd>,
    pub(super) stdout: Option<OwnedFd>,
    pub(super) stderr: Option<OwnedFd>,
    process: Process,
}

impl Server {
    pub(super) fn start(request: &Request) -> io::Result<Self> {
        let (process, streams) = if let Ok((keeper, streams)) = start_kept(request.server()) {
            (Process::Kept(keeper), streams)
        } else {
            // The child would inherit the blocked signals. From now on they end the shim, and so the server's input.
            firstout_process::unblock_signals()?;
            let mut command = request.server();
            let streams = Streams::connect(&mut command)?;
            (Process::Plain(command.spawn()?), streams)
        };
        let Streams { stdin, outputs: [(stdout, _), (stderr, _)] } = streams;
        let streams = [stdin, stdout, stderr];
        for stream in &streams {
            rustix::io::ioctl_fionbio(stream, true)?;
        }
        let [stdin, stdout, stderr] = streams.map(Some);
        Ok(Self { stdin, stdout, stderr, process })
    }

    /// What becomes readable when the server exits.
    pub(super) fn exit_notice(&self) -> Option<BorrowedFd<'_>> {
        match &self.process {
            Process::Kept(keeper) => Some(keeper.as_fd()),
            Process::Plain(_) => None,
        }
    }

    /// Blocks until the server has exited.
    pub(super) fn exit(&mut self) -> Exit {
        match &mut self.process {
            // A keeper that was killed takes the server with it.
            Process::Kept(keeper) => keeper.next_exit().unwrap_or(Exit::Signal(Signal::KILL.as_raw())),
            Process::Plain(child) => {
                self.stdin = None;
                let status = child.wait().unwrap_or_default();
                status.signal().map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal)
            }
        }
    }

    pub(super) fn signal(&self, signal: i32) {
        if let Process::Kept(keeper) = &self.process {
            keeper.signal(signal);
        }
    }

    /// Has it ended, without waiting for that. Only for a server whose exit has not been taken.
    pub(super) fn stop(&self) {
        match &self.process {
            Process::Kept(keeper) => keeper.stop(),
            Process::Plain(child) => drop(kill_process(Pid::from_child(child), Signal::KILL)),
        }
    }

    /// Returns once nothing that the server started is left.
    pub(super) fn end_tree(&self) {
        if let Process::Kept(keeper) = &self.process {
            keeper.end_tree();
        }
    }
}

fn start_kept(server: Command) -> io::Result<(KeeperLink, Streams)> {
    let keeper = KeeperLink::fork(server)?;
    let streams = keeper.take_streams().inspect_err(|_| keeper.end_tree())?;
    Ok((keeper, streams))
}
