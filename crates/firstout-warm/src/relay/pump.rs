//! One thread for each stream. The client's descriptors are shared with it, so their modes are left alone.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use firstout_process::wait_readable;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

const CHUNK: usize = 64 << 10;

/// What the relay knows of one stream's traffic.
pub(super) struct Flow(Mutex<Traffic>);

#[derive(Clone, Copy)]
struct Traffic {
    lines: usize,
    /// `None` while the client is slow to take a write, which is no silence of the agent's.
    last_moved: Option<Instant>,
}

impl Flow {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Traffic { lines: 0, last_moved: Some(Instant::now()) }))
    }

    pub(super) fn lines(&self) -> usize {
        self.traffic().lines
    }

    pub(super) fn last_moved(&self) -> Instant {
        self.traffic().last_moved.unwrap_or_else(Instant::now)
    }

    fn traffic(&self) -> std::sync::MutexGuard<'_, Traffic> {
        self.0.lock().expect("no panic under this lock")
    }

    fn note(&self, bytes: &[u8], last_moved: Option<Instant>) {
        let lines = memchr::memchr_iter(b'\n', bytes).count();
        let mut traffic = self.traffic();
        *traffic = Traffic { lines: traffic.lines + lines, last_moved };
    }
}

/// Pipes that carry nothing but their own end, shared by the output pumps.
pub(super) struct Gates {
    pub(super) tree_alive: PipeReader,
    pub(super) _open: PipeWriter,
}

#[derive(Clone, Copy)]
pub(super) enum Standard {
    Input,
    Output,
    Error,
}

impl Standard {
    fn descriptor(self) -> BorrowedFd<'static> {
        match self {
            Self::Input => rustix::stdio::stdin(),
            Self::Output => rustix::stdio::stdout(),
            Self::Error => rustix::stdio::stderr(),
        }
    }

    /// Shows the client that the agent has closed this stream.
    fn close(self) {
        let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
        let _ = match self {
            Self::Input => rustix::stdio::dup2_stdin(null),
            Self::Output => rustix::stdio::dup2_stdout(null),
            Self::Error => rustix::stdio::dup2_stderr(null),
        };
    }
}

/// `open` is dropped when the client has closed its end, even if the agent has yet to read all that came before.
pub(super) fn start_input(agent: OwnedFd, flow: Arc<Flow>, open: PipeWriter) -> io::Result<()> {
    // This end of the agent's pipe is ours alone.
    rustix::io::ioctl_fionbio(&agent, true)?;
    let pump = move || {
        let (client, mut open) = (Standard::Input.descriptor(), Some(open));
        let mut buffer = vec![0; CHUNK];
        while let Some(bytes) = read(client, &mut buffer) {
            flow.note(bytes, Some(Instant::now()));
            let written = write_all(agent.as_fd(), bytes, || {
                let mut waits = [PollFd::new(&agent, PollFlags::OUT), PollFd::new(&client, firstout_process::HANG_UP)];
                let _ = poll(&mut waits[..if open.is_some() { 2 } else { 1 }], None);
                if !waits[1].revents().is_empty() {
                    open = None;
                }
            });
            if !written {
                Standard::Input.close();
                break;
            }
        }
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}

pub(super) fn start_output(
    (agent, held): (OwnedFd, Vec<u8>),
    client: Standard,
    flow: Arc<Flow>,
    gates: Arc<Gates>,
) -> io::Result<()> {
    let pump = move || {
        let deliver = |bytes: &[u8]| {
            let client = client.descriptor();
            flow.note(bytes, None);
            let written = write_all(client, bytes, || _ = poll(&mut [PollFd::new(&client, PollFlags::OUT)], None));
            flow.note(&[], Some(Instant::now()));
            written
        };
        let mut buffer = vec![0; CHUNK];
        let mut flowing = held.is_empty() || deliver(&held);
        drop(held);
        while flowing {
            while !wait_readable(&[agent.as_fd(), gates.tree_alive.as_fd()], None) {}
            flowing = super::is_ready(&agent) && read(agent.as_fd(), &mut buffer).is_some_and(deliver);
        }
        client.close();
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}

/// `None` at the end of the stream.
fn read<'a>(source: BorrowedFd<'_>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    loop {
        match rustix::io::read(source, &mut *buffer) {
            Ok(count @ 1..) => return Some(&buffer[..count]),
            Err(Errno::AGAIN | Errno::INTR) => drop(wait_readable(&[source], None)),
            Ok(0) | Err(_) => return None,
        }
    }
}

/// False if the reader is gone.
fn write_all(sink: BorrowedFd<'_>, mut bytes: &[u8], mut wait_for_room: impl FnMut()) -> bool {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => wait_for_room(),
            Err(_) => return false,
        }
    }
    true
}
