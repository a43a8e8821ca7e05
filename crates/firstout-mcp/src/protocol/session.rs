//! One connection, from the client's first byte to the server's exit.
//!
//! Feed it with `handle_*`. After each call, drain [`Session::poll_effect`] and write what its two outboxes hold.
//! Times are durations since any fixed moment.

mod deferred;
mod live;

use std::collections::VecDeque;
use std::time::Duration;

use firstout_acp::{Message, decode, encode};
use firstout_process::{Exit, SignalQueue};
use serde_json::value::RawValue;

use super::announcer::Announcer;
use super::answers::{Answers, error_response};
use super::check::Check;
use super::effect::{Effect, Finding};
use super::lines::{Outbox, Piece, Splitter};
use super::question::{Question, Topic};
use super::recorder::Recorder;
use super::tools::OutdatedTools;
use super::waiting::Waiting;

const INTERNAL_ERROR: i64 = -32603;

/// Finds the stored answers for a kind of client, which is named by a digest of its first question.
pub(crate) type Lookup = Box<dyn Fn(&str) -> Option<Answers>>;

#[derive(Debug)]
enum Phase {
    /// The server is not started, or not checked.
    Deferred,
    /// Everything passes.
    Live,
    /// The server did not accept the handshake that the client was told it had. Each request gets this error.
    Refused(Box<RawValue>),
}

/// How far the server has come. Each stage follows the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    NotStarted,
    Started,
    /// It has sent a message, so it can speak for itself and the store falls silent.
    Heard,
    /// It has given a result.
    Working,
}

/// How the server ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ending<'a> {
    pub(crate) exit: Exit,
    /// The client had asked for that with a signal.
    pub(crate) was_signalled: bool,
    pub(crate) stderr_tail: &'a str,
}

pub(crate) struct Session {
    pub(crate) to_client: Outbox,
    pub(crate) to_server: Outbox,
    from_client: Splitter,
    from_server: Splitter,
    effects: VecDeque<Effect>,
    phase: Phase,
    progress: Progress,
    started_at: Duration,
    has_input_ended: bool,

    lookup: Option<Lookup>,
    /// The variant of its first question, and that of its `initialize` if that came later. A client that has waited
    /// too long for a refusal of `server/discover` may leave that question out the next time.
    client_kinds: Vec<String>,
    /// The variant of the client's `initialize`.
    handshake: Option<String>,
    answers: Answers,
    /// The server failed in a way that makes its answers unfit to store.
    has_failed: bool,
    /// The store has been dropped because the server is late. It may yet answer.
    is_overdue: bool,

    check: Check,
    finding: Finding,
    waiting: Waiting,
    recorder: Recorder,
    announcer: Announcer,
    outdated: OutdatedTools,
}

impl Session {
    /// Without a `lookup` nothing is stored for this launch, and the server is started at once.
    pub(crate) fn new(lookup: Option<Lookup>) -> Self {
        let mut session = Self {
            to_client: Outbox::default(),
            to_server: Outbox::default(),
            from_client: Splitter::default(),
            from_server: Splitter::default(),
            effects: VecDeque::new(),
            phase: Phase::Deferred,
            progress: Progress::NotStarted,
            started_at: Duration::ZERO,
            has_input_ended: false,
            lookup,
            client_kinds: Vec::new(),
            handshake: None,
            answers: Answers::default(),
            has_failed: false,
            is_overdue: false,
            check: Check::default(),
            finding: Finding::default(),
            waiting: Waiting::default(),
            recorder: Recorder::default(),
            announcer: Announcer::default(),
            outdated: OutdatedTools::default(),
        };
        if session.lookup.is_none() {
            session.start_server(Duration::ZERO);
        }
        session
    }

    pub(crate) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Empty until the client has asked a question.
    pub(crate) fn client_kinds(&self) -> &[String] {
        &self.client_kinds
    }

    /// What is to be stored for those kinds of client.
    pub(crate) fn answers(&self) -> Option<&Answers> {
        (!self.has_failed).then_some(&self.answers)
    }

    /// Whether the client has been answered for a server that has not been started.
    pub(crate) fn is_standing_in(&self) -> bool {
        self.progress == Progress::NotStarted && !self.check.is_done()
    }

    pub(crate) fn has_room_for_input(&self) -> bool {
        !self.waiting.is_full()
    }

    /// Whether the shim has nothing to add to the server's output, such as the cause of a failed start.
    pub(crate) fn has_said_all(&self) -> bool {
        !matches!(self.phase, Phase::Deferred) && self.to_client.unwritten().is_empty()
    }

    /// Whether the server's input is to be closed, once `to_server` is written.
    pub(crate) fn is_input_over(&self) -> bool {
        self.has_input_ended && self.waiting.is_empty()
    }

    /// No bytes mean the end of the stream.
    pub(crate) fn handle_client(&mut self, bytes: &[u8], now: Duration) {
        let mut splitter = std::mem::take(&mut self.from_client);
        splitter.split(bytes, |piece| self.handle_client_piece(piece, now));
        self.from_client = splitter;
        self.has_input_ended |= bytes.is_empty();
        // Nothing was said in the server's name, so what it does with no input is for it to show.
        if self.has_input_ended && self.check.is_done() {
            self.start_server(now);
        }
    }

    /// No bytes mean the end of the stream.
    pub(crate) fn handle_server(&mut self, bytes: &[u8], now: Duration) {
        let mut splitter = std::mem::take(&mut self.from_server);
        splitter.split(bytes, |piece| {
            let (Piece::Line(bytes) | Piece::Part(bytes)) = piece;
            match message_in(piece) {
                Some(message) => {
                    self.progress = self.progress.max(Progress::Heard);
                    if !self.take_for_check(&message, now) {
                        self.pass_to_client(bytes, &message, now);
                    }
                }
                None => self.to_client.pass(bytes),
            }
        });
        self.from_server = splitter;
    }

    pub(crate) fn handle_exit(&mut self, Ending { exit, was_signalled, stderr_tail }: Ending<'_>) {
        // Some clients signal each process of the tree, and reach the server before the shim.
        let was_stopped =
            matches!(exit, Exit::Signal(it) if SignalQueue::STOP.contains(&it)) && self.waiting.is_empty();
        let was_asked = was_signalled || was_stopped || (self.is_input_over() && exit == Exit::Code(0));
        let is_deferred = matches!(self.phase, Phase::Deferred);
        // A server that is cut off in the middle of its check may end in any way.
        if was_asked || self.has_failed || (is_deferred && self.is_input_over()) {
            return;
        }
        if is_deferred || self.progress < Progress::Working {
            let failure = format!("ended with {exit} before it was ready");
            if !self.waiting.is_empty() {
                self.to_client.end_line();
            }
            self.refuse_waiting(&failure, stderr_tail);
            self.fail(failure);
        } else if exit != Exit::Code(0) {
            self.effects.push_back(Effect::Crashed(format!("ended with {exit}")));
        }
    }

    fn refuse_waiting(&mut self, failure: &str, stderr_tail: &str) {
        let said = if stderr_tail.is_empty() { String::new() } else { format!(" Its stderr ends:\n{stderr_tail}") };
        for id in self.waiting.take_requests() {
            self.to_client.say(&encode::error(id, INTERNAL_ERROR, &format!("The MCP server {failure}.{said}")));
        }
    }

    fn handle_client_piece(&mut self, piece: Piece<'_>, now: Duration) {
        let message = message_in(piece);
        match (&self.phase, &message) {
            (Phase::Deferred, _) => self.defer(piece, message.as_ref(), now),
            (Phase::Refused(error), Some(Message::Request { id, .. })) => {
                self.to_client.say(&error_response(id, error));
            }
            _ => self.pass_to_server(piece, message.as_ref(), now),
        }
    }

    /// The first question of a connection also says which stored answers apply.
    fn question(&mut self, method: &str, params: Option<&RawValue>) -> Option<Question> {
        let handshake = self.handshake.as_deref().filter(|_| method != "initialize");
        let question = Question::of(method, params, handshake)?;
        if question.topic == Topic::Initialize {
            self.handshake = Some(question.variant.clone());
        }
        if self.client_kinds.is_empty() {
            let lookup = self.lookup.as_ref().filter(|_| matches!(self.phase, Phase::Deferred));
            let stored = lookup.and_then(|lookup| lookup(&question.variant)).filter(|all| all.get(&question).is_some());
            self.effects.push_back(stored.as_ref().map_or(Effect::Miss, |stored| Effect::Hit(stored.start_time)));
            self.answers = stored.unwrap_or_default();
            self.client_kinds.push(question.variant.clone());
        } else if question.topic == Topic::Initialize && self.client_kinds.len() == 1 {
            self.client_kinds.push(question.variant.clone());
        }
        Some(question)
    }

    fn fail(&mut self, failure: String) {
        self.has_failed = true;
        self.effects.push_back(Effect::Failed(failure));
    }
}

fn message_in(piece: Piece<'_>) -> Option<Message<'_>> {
    match piece {
        Piece::Line(line) => decode(line).message,
        Piece::Part(_) => None,
    }
}
