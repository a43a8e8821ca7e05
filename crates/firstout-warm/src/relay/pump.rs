//! One thread for each stream. The client's descriptors are shared with it, so their modes are left alone.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use firstout_acp::{Side, Tap};
use firstout_process::wait_readable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::resumption::{Resumption, Splicer};
use crate::opening::OpeningFinder;
use crate::respawner::{Cue, Respawner};

const CHUNK: usize = 64 << 10;

/// What the relay knows of the three streams.
pub(crate) struct Traffic {
    tap: Mutex<Tap>,
    /// For each stream. `None` while the client is slow to take a write, which is no silence of the agent's.
    last_moved: Mutex<[Option<Instant>; 3]>,
    stdout_is_closed: AtomicBool,
    first_input: OnceLock<Instant>,
    opening: Option<Mutex<OpeningFinder>>,
    pub(super) respawner: Respawner,
}

impl Traffic {
    pub(crate) fn new(respawner: Respawner, finds_opening: bool) -> Self {
        Self {
            tap: Mutex::default(),
            last_moved: Mutex::new([Some(Instant::now()); 3]),
            stdout_is_closed: false.into(),
            first_input: OnceLock::new(),
            opening: finds_opening.then(Mutex::default),
            respawner,
        }
    }

    pub(super) fn catch_up(&self, resumption: &Resumption) {
        self.find_opening(&resumption.answered);
        if !resumption.unanswered.is_empty() {
            self.note(Standard::Input, &resumption.unanswered, Some(Instant::now()));
        }
    }

    fn find_opening(&self, input: &[u8]) {
        if let Some(opening) = self.opening.as_ref().and_then(|finder| lock(finder).observe(input)) {
            self.respawner.tell(&Cue::Opened(opening));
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
            Standard::Input => {
                self.first_input.get_or_init(Instant::now);
                self.tap().observe(Side::Client, bytes);
                self.find_opening(bytes);
            }
            Standard::Output => {
                let mut tap = self.tap();
                let had_answered = tap.has_answered(Side::Agent);
                tap.observe(Side::Agent, bytes);
                // Before the client has the answer, and may kill us.
                if let Some(since) = self.first_input.get().filter(|_| !had_answered && tap.has_answered(Side::Agent)) {
                    self.respawner.tell(&Cue::Answered(since.elapsed()));
                }
            }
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

/// What goes to the agent before the client is read.
pub(super) struct Backlog {
    pub(super) replay: Vec<u8>,
    /// Ends when the agent has answered that.
    pub(super) is_behind: PipeReader,
    pub(super) unsent: Vec<u8>,
}

/// `open` is dropped when the client has closed its end, even if the agent has yet to read all that came before.
pub(super) fn start_input(agent: OwnedFd, backlog: Backlog, traffic: Arc<Traffic>, open: PipeWriter) -> io::Result<()> {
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
        while flowing && let Some(bytes) = read(client, &mut buffer) {
            traffic.note(Standard::Input, bytes, Some(Instant::now()));
            flowing = write_all(agent.as_fd(), bytes, || wait_for(room()));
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
        let deliver = |bytes: &[u8]| {
            if bytes.is_empty() {
                return true;
            }
            let sink = client.descriptor();
            traffic.note(client, bytes, None);
            let written = write_all(sink, bytes, || _ = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None));
            traffic.note(client, &[], Some(Instant::now()));
            written
        };
        let mut buffer = vec![0; CHUNK];
        let mut flowing = deliver(&splicer.pass(&held));
        drop(held);
        while flowing {
            while !wait_readable(&[agent.as_fd(), gates.tree_alive.as_fd()], None) {}
            flowing = super::is_ready(&agent)
                && read(agent.as_fd(), &mut buffer).is_some_and(|bytes| deliver(&splicer.pass(bytes)));
        }
        deliver(&splicer.take_line());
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
