//! What passes between the client and the agent, as the pumps share it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use firstout_acp::{Side, Tap};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::course::QUIET;
use super::next_session::NextSession;
use super::next_thread::NextThread;
use super::resumption::Resumption;
use super::stream::{Standard, write_all};
use crate::opening::{Call, OpeningFinder};
use crate::respawner::{LaunchEvent, Respawner};

/// What the relay knows of the three streams.
pub(crate) struct Traffic {
    tap: Mutex<Tap>,
    /// For each stream. `None` while the client is slow to take a write, which is no silence of the agent's.
    last_moved: Mutex<[Option<Instant>; 3]>,
    stdout_is_closed: AtomicBool,
    first_input: OnceLock<Instant>,
    has_new_opening: AtomicBool,
    opening: Option<Mutex<OpeningFinder>>,
    next_session: Mutex<NextSession>,
    /// Held while choosing and writing bytes for the client's stdout, which the input pump also does.
    stdout_turn: Mutex<()>,
    pub(super) respawner: Respawner,
}

impl Traffic {
    pub(crate) fn new(respawner: Respawner, finds_opening: bool) -> Self {
        Self {
            tap: Mutex::default(),
            last_moved: Mutex::new([Some(Instant::now()); 3]),
            stdout_is_closed: false.into(),
            first_input: OnceLock::new(),
            has_new_opening: false.into(),
            opening: finds_opening.then(Mutex::default),
            next_session: Mutex::default(),
            stdout_turn: Mutex::default(),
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
            self.respawner.tell(&LaunchEvent::Opened(opening));
            self.has_new_opening.store(true, Ordering::SeqCst);
        }
    }

    /// Whether the client has opened a thread since the last call. `None` without `--session`.
    pub(super) fn take_new_opening(&self) -> Option<bool> {
        self.opening.as_ref().map(|_| self.has_new_opening.swap(false, Ordering::SeqCst))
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

    /// Delivers what the client may hear of these bytes of the agent's. False if it no longer reads that stream.
    pub(super) fn pass_on(&self, client: Standard, bytes: &[u8]) -> bool {
        if client != Standard::Output || self.opening.is_none() {
            return self.deliver(client, bytes);
        }
        let _turn = lock(&self.stdout_turn);
        let passed = lock(&self.next_session).pass(bytes);
        self.deliver(client, &passed)
    }

    /// The agent has closed this stream.
    pub(super) fn finish(&self, client: Standard) {
        if client == Standard::Output {
            let unfinished = lock(&self.next_session).take_unfinished();
            self.deliver(client, &unfinished);
            self.stdout_is_closed.store(true, Ordering::SeqCst);
        }
    }

    fn deliver(&self, client: Standard, bytes: &[u8]) -> bool {
        if bytes.is_empty() {
            return true;
        }
        let sink = client.descriptor();
        self.note(client, bytes, None);
        let written = write_all(sink, bytes, || _ = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None));
        self.note(client, &[], Some(Instant::now()));
        written
    }

    /// Notes the client's bytes. True if they ask for the session that is ready, and it has been handed over.
    pub(super) fn take_input(&self, bytes: &[u8], next_thread: Option<&mut NextThread>) -> bool {
        let starts_a_line = self.opening.as_ref().is_some_and(|finder| !lock(finder).is_within_line());
        self.note(Standard::Input, bytes, Some(Instant::now()));
        let Some((next_thread, finder)) = next_thread.zip(self.opening.as_ref()) else { return false };
        lock(finder).methods.iter().for_each(|method| next_thread.note_request(method));
        lock(&self.next_session).note_input(bytes);
        let is_one_line = starts_a_line && memchr::memchr(b'\n', bytes) == Some(bytes.len() - 1);
        let request = (is_one_line && lock(&self.next_session).is_ready()).then(|| Call::read(bytes)).flatten();
        let Some((_, id)) = request.filter(|(call, _)| next_thread.may_answer(call)) else { return false };
        let _turn = lock(&self.stdout_turn);
        let Some(output) = lock(&self.next_session).hand_over(&id) else { return false };
        next_thread.note_used();
        self.deliver(Standard::Output, &output);
        true
    }

    /// The requests that end a stale session, or make the next one once the conversation has paused.
    pub(super) fn own_requests(&self, next_thread: &mut NextThread, is_ending: bool) -> Vec<u8> {
        let Some(finder) = self.opening.as_ref().filter(|finder| !lock(finder).is_within_line()) else {
            return Vec::new();
        };
        let mut requests = next_thread.close_if_stale(&mut lock(&self.next_session), is_ending);
        let is_quiet = self.tap().open_requests(Side::Client) == 0
            && self.last_moved([Standard::Input, Standard::Output]).elapsed() >= QUIET;
        let opening = lock(finder).latest.clone().filter(|_| is_quiet && !is_ending);
        if let Some(call) = opening.and_then(|opening| next_thread.find_due(opening)) {
            requests.extend(lock(&self.next_session).begin(&call).unwrap_or_default());
        }
        requests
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
                    self.respawner.tell(&LaunchEvent::Answered(since.elapsed()));
                }
            }
            Standard::Error => {}
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no panic under this lock")
}
