//! The loop that joins a session to the client's streams, the server, the store and the clock.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use firstout_process::{Exit, SignalQueue, Tail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{stderr, stdin, stdout};

use super::idle::IdleWatch;
use super::server::Server;
use super::{notice, streams};
use crate::Request;
use crate::protocol::{Effect, Ending, Lookup, Outbox, Session};
use crate::store::Entry;

const CHUNK_BYTES: usize = 64 << 10;
/// With this much unwritten, what feeds a stream is not read.
const BACKLOG_BYTES: usize = 1 << 20;
/// How much of the server's stderr an error quotes, and how much more is kept to mask a secret that the cut splits.
const QUOTED_BYTES: usize = 2 << 10;
const TAIL_BYTES: usize = 8 << 10;
/// How long what an exited server leaves behind, such as a wrapper's filter, may keep its output open.
const LEFTOVER_WAIT: Duration = Duration::from_secs(1);
/// How long a server may outlive a client that no longer reads.
const ABANDONED_WAIT: Duration = Duration::from_secs(2);
/// This long after its last work on the store or the start, the shim lets go of the code that did it.
const SETTLED: Duration = Duration::from_millis(250);

/// What `poll` can wake the relay for.
#[derive(Debug, Clone, Copy)]
enum Source {
    Signals,
    Input,
    Output,
    Errors,
    Exit,
    /// The reader of the shim's stdout has gone.
    ClientGone,
    /// A stream takes more.
    Room,
}

pub(super) struct Relay<'a> {
    request: &'a Request,
    entry: Rc<Entry>,
    session: Session,
    signals: SignalQueue,
    began: Instant,
    idle: IdleWatch,
    server: Option<Server>,
    to_stderr: Outbox,
    stderr_tail: Tail,
    is_input_open: bool,
    is_output_open: bool,
    /// Each is reported once.
    store_error: Option<io::ErrorKind>,
    was_signalled: bool,
    /// When to end a server that has lost its client. Times are since `began`.
    stop_at: Option<Duration>,
    release_at: Option<Duration>,
    exited: Option<(Exit, Duration)>,
}

impl<'a> Relay<'a> {
    pub(super) fn new(request: &'a Request, entry: Entry, signals: SignalQueue) -> Self {
        let entry = Rc::new(entry);
        let stored = Rc::clone(&entry);
        let lookup: Lookup = Box::new(move |client_kind| stored.load(client_kind));
        Self {
            request,
            session: Session::new(entry.has_answers().then_some(lookup)),
            entry,
            signals,
            began: Instant::now(),
            idle: IdleWatch::default(),
            server: None,
            to_stderr: Outbox::default(),
            stderr_tail: Tail::new(TAIL_BYTES),
            is_input_open: true,
            is_output_open: true,
            store_error: None,
            was_signalled: false,
            stop_at: None,
            release_at: None,
            exited: None,
        }
    }

    /// Returns when the server's tree is gone and its output is delivered.
    pub(super) fn run(mut self) -> Exit {
        let mut buffer = vec![0; CHUNK_BYTES];
        let exit = loop {
            self.act();
            if let Some(exit) = self.outcome() {
                break exit;
            }
            for source in self.wait(self.next_timeout()) {
                self.handle(source, &mut buffer);
            }
            self.handle_time();
        };
        if self.exited.is_some() {
            self.session.handle_server(&[], self.now());
            let (was_signalled, stderr_tail) = (self.was_signalled, &self.quote_stderr());
            self.session.handle_exit(Ending { exit, was_signalled, stderr_tail });
        }
        self.is_input_open = false;
        self.act();
        if let Some(server) = self.server.take() {
            server.end_tree();
        }
        // A client that has asked for the end may never read again.
        while self.has_unwritten() && !self.was_signalled {
            self.wait(None).into_iter().for_each(|source| self.handle(source, &mut buffer));
            self.act();
        }
        exit
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    /// Carries out what the session asks for, and writes what can be written.
    fn act(&mut self) {
        while let Some(effect) = self.session.poll_effect() {
            self.release_at = Some(self.now() + SETTLED);
            match effect {
                Effect::StartServer => {
                    self.start_server();
                    continue;
                }
                // Counting can wait for the answer. All else is stored first, since a client may kill us at once.
                Effect::Hit(_) | Effect::Miss => self.flush(),
                _ => {}
            }
            if let Err(error) = self.entry.note(&effect, self.session.client_kinds(), self.session.answers())
                && self.store_error.replace(error.kind()) != Some(error.kind())
            {
                self.to_stderr.pass(notice(&format_args!("cannot write to the store: {error}")).as_bytes());
            }
        }
        self.flush();
    }

    fn start_server(&mut self) {
        if let Some(earlier) = self.server.take() {
            earlier.stop();
            earlier.end_tree();
            self.exited = None;
        }
        match Server::start(self.request) {
            Ok(server) => self.server = Some(server),
            Err(error) => {
                self.note_stderr(notice(&firstout_process::cannot_run(&self.request.command[0], &error)).as_bytes());
                let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                self.exited = Some((Exit::Code(code), self.now()));
            }
        }
    }

    fn flush(&mut self) {
        if !streams::flush_to_client(&mut self.session.to_client, stdout()) {
            self.note_client_gone();
        }
        streams::flush_to_client(&mut self.to_stderr, stderr());
        let Some(server) = &mut self.server else { return };
        let write = |bytes: &[u8]| {
            server.stdin.as_ref().map_or(Err(rustix::io::Errno::PIPE), |to| rustix::io::write(to, bytes))
        };
        let is_read = streams::flush(&mut self.session.to_server, write);
        let has_all = self.session.is_input_over() && self.session.to_server.unwritten().is_empty();
        // What has exited may be a launcher, whose server ends only with its input.
        if !is_read || has_all || self.exited.is_some() {
            server.stdin = None;
        }
        if !self.is_output_open {
            server.stdout = None;
        } else if server.stdout.is_none() && self.session.has_said_all() {
            streams::close_stdout();
            self.is_output_open = false;
        }
    }

    fn note_client_gone(&mut self) {
        if std::mem::take(&mut self.is_output_open) {
            self.stop_at = Some(self.now() + ABANDONED_WAIT);
        }
    }

    fn has_unwritten(&self) -> bool {
        !self.session.to_client.unwritten().is_empty() || !self.to_stderr.unwritten().is_empty()
    }

    /// How the shim is to end, once it is time.
    fn outcome(&mut self) -> Option<Exit> {
        let now = self.now();
        let Some(server) = &mut self.server else {
            return self.exited.map(|(exit, _)| exit).or(self.session.is_input_over().then_some(Exit::Code(0)));
        };
        let is_silent = server.stdout.is_none() && server.stderr.is_none();
        if is_silent && server.exit_notice().is_none() {
            self.exited = Some((server.exit(), now));
        }
        let (exit, at) = self.exited.as_mut()?;
        let exit = *exit;
        // Output that waits for a slow reader is not left over.
        if !self.was_signalled && !self.session.to_client.unwritten().is_empty() {
            *at = now;
        }
        (is_silent || now >= *at + LEFTOVER_WAIT).then_some(exit)
    }

    fn starts_when_idle(&self) -> bool {
        !self.request.lazy && self.session.is_standing_in()
    }

    fn next_timeout(&self) -> Option<Duration> {
        let times = [
            self.session.poll_timeout(),
            self.starts_when_idle().then(|| self.idle.next_look()),
            self.exited.map(|(_, at)| at + LEFTOVER_WAIT),
            self.stop_at,
            self.release_at,
        ];
        times.into_iter().flatten().min().map(|at| at.saturating_sub(self.now()))
    }

    fn handle_time(&mut self) {
        let now = self.now();
        if self.starts_when_idle() && self.is_input_open && self.idle.look(now) {
            self.session.start_server(now);
        }
        if self.session.poll_timeout().is_some_and(|due| due <= now) {
            self.session.handle_timeout(now, &self.quote_stderr());
        }
        if self.release_at.take_if(|at| *at <= now).is_some() {
            firstout_process::release_code_pages();
        }
        if self.stop_at.take_if(|at| *at <= now).is_some()
            && let Some(server) = self.server.as_ref().filter(|_| self.exited.is_none())
        {
            server.stop();
            self.was_signalled = true;
        }
    }

    fn wait(&self, timeout: Option<Duration>) -> Vec<Source> {
        let (to_client, to_server) = (self.session.to_client.unwritten(), self.session.to_server.unwritten());
        let (to_stderr, server) = (self.to_stderr.unwritten(), self.server.as_ref());
        // A client may write all of a large request before it reads, so only the shim's own answers hold its input up.
        let takes_input = self.is_input_open
            && self.session.has_room_for_input()
            && to_server.len() < BACKLOG_BYTES
            && (server.is_some() || to_client.len() < BACKLOG_BYTES);
        let of_server = |stream: fn(&Server) -> &Option<OwnedFd>| stream(server?).as_ref().map(AsFd::as_fd);
        let wanted: [(Source, PollFlags, Option<BorrowedFd<'_>>); 9] = [
            (Source::Signals, PollFlags::IN, Some(self.signals.as_fd())),
            (Source::Input, PollFlags::IN, takes_input.then(stdin)),
            (Source::Errors, PollFlags::IN, of_server(|it| &it.stderr).filter(|_| to_stderr.len() < BACKLOG_BYTES)),
            (Source::Output, PollFlags::IN, of_server(|it| &it.stdout).filter(|_| to_client.len() < BACKLOG_BYTES)),
            (Source::Exit, PollFlags::IN, server.and_then(Server::exit_notice).filter(|_| self.exited.is_none())),
            (Source::ClientGone, PollFlags::empty(), self.is_output_open.then(stdout)),
            (Source::Room, PollFlags::OUT, (!to_client.is_empty()).then(stdout)),
            (Source::Room, PollFlags::OUT, (!to_stderr.is_empty()).then(stderr)),
            (Source::Room, PollFlags::OUT, of_server(|it| &it.stdin).filter(|_| !to_server.is_empty())),
        ];
        let (sources, mut waits): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .filter_map(|(source, flags, fd)| Some((source, PollFd::from_borrowed_fd(fd?, flags))))
            .unzip();
        let _ = poll(&mut waits, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref());
        sources
            .into_iter()
            .zip(waits)
            .filter(|(_, wait)| !wait.revents().is_empty())
            .map(|(source, _)| source)
            .collect()
    }

    fn handle(&mut self, source: Source, buffer: &mut [u8]) {
        let now = self.now();
        match (source, &mut self.server) {
            (Source::Signals, _) => self.signals.take().into_iter().for_each(|signal| self.handle_signal(signal)),
            (Source::Input, _) => {
                if let Some(bytes) = streams::read(stdin(), buffer) {
                    self.is_input_open = !bytes.is_empty();
                    self.session.handle_client(bytes, now);
                }
            }
            (Source::Output, Some(server)) => {
                if let Some(bytes) = streams::read_or_close(&mut server.stdout, buffer) {
                    self.session.handle_server(bytes, now);
                }
            }
            (Source::Errors, Some(server)) => {
                let bytes = streams::read_or_close(&mut server.stderr, buffer);
                self.note_stderr(bytes.unwrap_or_default());
            }
            (Source::Exit, Some(server)) => self.exited = Some((server.exit(), now)),
            (Source::ClientGone, _) => self.note_client_gone(),
            _ => {}
        }
    }

    fn handle_signal(&mut self, signal: i32) {
        let now = self.now();
        if SignalQueue::STOP.contains(&signal) {
            self.was_signalled = true;
        }
        match &self.server {
            Some(server) => server.signal(signal),
            // With no server there is no handler, so the signal does what it would do to any process.
            None if self.was_signalled => self.exited = self.exited.or(Some((Exit::Signal(signal), now))),
            None => {}
        }
    }

    fn note_stderr(&mut self, bytes: &[u8]) {
        self.to_stderr.pass(bytes);
        self.stderr_tail.push(bytes);
    }

    fn quote_stderr(&self) -> String {
        let tail = self.stderr_tail.bytes();
        self.entry.launch.credentials().mask_tail(&String::from_utf8_lossy(&tail), QUOTED_BYTES).trim().into()
    }
}
