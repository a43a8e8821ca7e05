//! One thread for each stream. The client's descriptors are shared with it, so their modes are left alone.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use firstout_acp::{Side, Tap};
use firstout_process::wait_readable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

const CHUNK: usize = 64 << 10;

/// What the relay knows of the three streams.
pub(super) struct Traffic {
    tap: Mutex<Tap>,
    /// For each stream. `None` while the client is slow to take a write, which is no silence of the agent's.
    last_moved: Mutex<[Option<Instant>; 3]>,
    stdout_is_closed: AtomicBool,
}

impl Traffic {
    pub(super) fn new() -> Self {
        Self {
            tap: Mutex::default(),
            last_moved: Mutex::new([Some(Instant::now()); 3]),
            stdout_is_closed: false.into(),
        }
    }

    pub(super) fn tap(&self) -> MutexGuard<'_, Tap> {
        lock(&self.tap)
    }

    pub(super) fn last_moved(&self, streams: [Standard; 2]) -> Instant {
        let [one, other] = streams.map(|stream| lock(&self.last_moved)[stream as usize].unwrap_or_else(Instant::now));
        one.max(other)
    }

    /// False once the agent or the client has closed its end of stdout.
    pub(super) fn reaches_client(&self) -> bool {
        // With no event asked for, only a missing reader is reported.
        let mut stdout = [PollFd::from_borrowed_fd(Standard::Output.descriptor(), PollFlags::empty())];
        poll(&mut stdout, Some(&Timespec::default())) != Ok(1) && !self.stdout_is_closed.load(Ordering::SeqCst)
    }

    fn note(&self, stream: Standard, bytes: &[u8], last_moved: Option<Instant>) {
        lock(&self.last_moved)[stream as usize] = last_moved;
        match stream {
            Standard::Input => self.tap().observe(Side::Client, bytes),
            Standard::Output => self.tap().observe(Side::Agent, bytes),
            Standard::Error => {}
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no panic under this lock")
}

/// Pipes that carry nothing but their own end, shared by the output pumps.
pub(super) struct Gates {
    pub(super) tree_alive: PipeReader,
    pub(super) _open: PipeWriter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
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
pub(super) fn start_input(agent: OwnedFd, traffic: Arc<Traffic>, open: PipeWriter) -> io::Result<()> {
    // This end of the agent's pipe is ours alone.
    rustix::io::ioctl_fionbio(&agent, true)?;
    let pump = move || {
        let (client, mut open) = (Standard::Input.descriptor(), Some(open));
        let mut buffer = vec![0; CHUNK];
        while let Some(bytes) = read(client, &mut buffer) {
            traffic.note(Standard::Input, bytes, Some(Instant::now()));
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
    traffic: Arc<Traffic>,
    gates: Arc<Gates>,
) -> io::Result<()> {
    let pump = move || {
        let deliver = |bytes: &[u8]| {
            let sink = client.descriptor();
            traffic.note(client, bytes, None);
            let written = write_all(sink, bytes, || _ = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None));
            traffic.note(client, &[], Some(Instant::now()));
            written
        };
        let mut buffer = vec![0; CHUNK];
        let mut flowing = held.is_empty() || deliver(&held);
        drop(held);
        while flowing {
            while !wait_readable(&[agent.as_fd(), gates.tree_alive.as_fd()], None) {}
            flowing = super::is_ready(&agent) && read(agent.as_fd(), &mut buffer).is_some_and(deliver);
        }
        traffic.stdout_is_closed.fetch_or(client == Standard::Output, Ordering::SeqCst);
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
