//! One thread for each stream.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

use firstout_process::wait_readable;
use rustix::event::{PollFd, PollFlags, poll};

use super::next_thread::{LOOK_AGAIN, NextThread};
use super::resumption::Splicer;
use super::stream::{Standard, read, write_all};
use super::traffic::Traffic;

const CHUNK: usize = 64 << 10;

/// Pipes that carry nothing but their own end, shared by the output pumps.
pub(super) struct Gates {
    pub(super) tree_alive: PipeReader,
    pub(super) _open: PipeWriter,
}

/// What goes to the agent before the client is read.
pub(super) struct Backlog {
    pub(super) replay: Vec<u8>,
    /// Ends when the agent has answered that.
    pub(super) is_behind: PipeReader,
    pub(super) unsent: Vec<u8>,
}

/// `open` is dropped when the client has closed its end, even if the agent has yet to read all that came before.
pub(super) fn start_input(
    agent: OwnedFd,
    backlog: Backlog,
    mut next_thread: Option<NextThread>,
    traffic: Arc<Traffic>,
    open: PipeWriter,
) -> io::Result<()> {
    // This end of the agent's pipe is ours alone.
    rustix::io::ioctl_fionbio(&agent, true)?;
    let pump = move || {
        let (client, mut open) = (Standard::Input.descriptor(), Some(open));
        let mut wait_for = |awaited: PollFd<'_>| {
            let mut waits = [awaited, PollFd::new(&client, firstout_process::HANG_UP)];
            let _ = poll(&mut waits[..if open.is_some() { 2 } else { 1 }], None);
            if !waits[1].revents().is_empty() {
                open = None;
            }
        };
        let room = || PollFd::new(&agent, PollFlags::OUT);
        write_all(agent.as_fd(), &backlog.replay, || wait_for(room()));
        while !super::is_ready(&backlog.is_behind) {
            wait_for(PollFd::new(&backlog.is_behind, PollFlags::IN));
        }
        let mut flowing = write_all(agent.as_fd(), &backlog.unsent, || wait_for(room()));
        let mut buffer = vec![0; CHUNK];
        while flowing {
            if let Some(next_thread) = &mut next_thread
                && !wait_readable(&[client], Some(Instant::now() + LOOK_AGAIN))
            {
                flowing = write_all(agent.as_fd(), &traffic.own_requests(next_thread, false), || wait_for(room()));
            } else if let Some(bytes) = read(client, &mut buffer) {
                flowing = traffic.take_input(bytes, next_thread.as_mut())
                    || write_all(agent.as_fd(), bytes, || wait_for(room()));
            } else {
                let closing = next_thread.as_mut().map(|next_thread| traffic.own_requests(next_thread, true));
                write_all(agent.as_fd(), &closing.unwrap_or_default(), || wait_for(room()));
                break;
            }
        }
        if !flowing {
            Standard::Input.close();
        }
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}

pub(super) fn start_output(
    (agent, held): (OwnedFd, Vec<u8>),
    client: Standard,
    mut splicer: Splicer,
    traffic: Arc<Traffic>,
    gates: Arc<Gates>,
) -> io::Result<()> {
    let pump = move || {
        let deliver = |bytes: &[u8]| traffic.pass_on(client, bytes);
        let mut buffer = vec![0; CHUNK];
        let mut flowing = deliver(&splicer.pass(&held));
        drop(held);
        while flowing {
            while !wait_readable(&[agent.as_fd(), gates.tree_alive.as_fd()], None) {}
            flowing = super::is_ready(&agent)
                && read(agent.as_fd(), &mut buffer).is_some_and(|bytes| deliver(&splicer.pass(bytes)));
        }
        deliver(&splicer.take_line());
        traffic.finish(client);
        client.close();
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}
