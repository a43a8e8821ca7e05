//! The keeper process: single-threaded, asleep until its owner speaks or a child ends.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use super::protocol::{Cleanup, Order, Report, line};
use crate::linux::{descriptors, wait_readable};
use crate::{SignalQueue, Tree};

pub(crate) fn watch() -> io::Result<()> {
    Tree::guard()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // What follows the three streams is a lease on the scratch folder, held until this process ends.
    let mut passed = descriptors::receive(socket.as_fd())?.into_iter();
    let (Some(stdin), Some(stdout), Some(stderr)) = (passed.next(), passed.next(), passed.next()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut owner = Owner { socket: BufReader::new(socket), gone: false };
    let Some(Order::Prepare(launch)) = owner.next_order() else { return Ok(()) };
    let signals = SignalQueue::open(&SignalQueue::STOP)?;
    let mut command = launch.command();
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    owner.tell(&Report::Ready(std::process::id()));

    if !matches!(owner.next_order(), Some(Order::Spawn)) {
        owner.tell(&nothing_to_stop());
        return Ok(());
    }
    let mut tree = Tree::spawn(command).inspect_err(|error| {
        owner.tell(&Report::SpawnFailed(error.raw_os_error().unwrap_or(libc::EINVAL)));
        owner.tell(&nothing_to_stop());
    })?;
    owner.tell(&Report::Spawned(tree.leader()));

    let mut told = false;
    while !owner.has_spoken() && signals.take().is_empty() {
        if let Some(exit) = tree.poll().filter(|_| !told) {
            owner.tell(&Report::Exited(exit));
            told = true;
        }
        wait_readable(&[owner.socket.get_ref().as_fd(), signals.as_fd(), tree.as_fd()], None);
    }
    let cleanup = tree.stop(launch.grace, || owner.wants_haste());
    owner.tell(&Report::Stopped(cleanup));
    // A process in an uninterruptible wait dies only later, and the lease must outlast it.
    while !tree.kill(launch.grace) {}
    Ok(())
}

fn nothing_to_stop() -> Report {
    Report::Stopped(Cleanup { enumeration_complete: true, verified: true, ..Cleanup::default() })
}

struct Owner {
    socket: BufReader<UnixStream>,
    gone: bool,
}

impl Owner {
    fn next_order(&mut self) -> Option<Order> {
        let mut line = String::new();
        let order = self.socket.read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok());
        self.gone = order.is_none();
        order
    }

    /// Whether an order, or the end of the socket, waits to be read. Once the tree runs, all mean "stop".
    fn has_spoken(&self) -> bool {
        !self.socket.buffer().is_empty() || wait_readable(&[self.socket.get_ref().as_fd()], Some(Instant::now()))
    }

    fn wants_haste(&mut self) -> bool {
        while !self.gone && self.has_spoken() {
            if matches!(self.next_order(), Some(Order::Hurry)) {
                return true;
            }
        }
        false
    }

    fn tell(&mut self, report: &Report) {
        // A dead owner needs no report, and the tree must end all the same.
        let _ = self.socket.get_mut().write_all(&line(report));
    }
}
