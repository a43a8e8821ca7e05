//! Every Linux-only call. A port to another system adds a sibling of this module.
#![allow(unsafe_code)]

pub(crate) mod changes;
pub(crate) mod clock;
pub(crate) mod connections;
pub(crate) mod cores;
pub(crate) mod descriptors;
mod guard;
pub(crate) mod host;
pub(crate) mod inherited;
pub(crate) mod lineage;
pub(crate) mod mounts;
pub(crate) mod name_service;
pub(crate) mod naming;
pub(crate) mod network;
pub(crate) mod orphan;
pub(crate) mod ports;
pub(crate) mod private;
pub(crate) mod resident;
pub(crate) mod role;
pub(crate) mod sampler;
pub(crate) mod signals;
pub(crate) mod table;
pub(crate) mod tracer;
pub(crate) mod tree;

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};

/// What to poll for to learn that a writer has closed a pipe or a socket, while bytes still wait in it.
pub const HANG_UP: PollFlags = PollFlags::RDHUP;

/// The running binary, even if a rebuild has since replaced its file.
pub fn this_binary() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("firstout");
    command
}

/// Leaves the owner's session, so that a Ctrl-C or a group kill meant for the owner spares this helper.
pub(crate) fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(rustix::thread::set_name(c"firstout-helper")?)
}

/// Sleeps until one of `descriptors` is readable or closed. False if `deadline` came first.
pub fn wait_readable(descriptors: &[BorrowedFd<'_>], deadline: Option<Instant>) -> bool {
    let mut waits: Vec<_> = descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let timeout = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
    rustix::event::poll(&mut waits, timeout.as_ref()).is_ok_and(|ready| ready > 0)
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
