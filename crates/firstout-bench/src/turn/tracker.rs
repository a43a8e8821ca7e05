//! The state of one turn.

use firstout_results::turn::{Correlation, MAX_BUFFERED_EVENTS, Output, OutputKind, Terminal, TerminalKind};
use firstout_results::{Failure, FailureCode, Text, text};

use super::{Event, Payload, Update};

/// Text kept of one event or of one answer. The expected answer is a few words.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// What a turn has shown so far.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Turn {
    pub prompt_id: Option<String>,
    pub user_echo_ms: Option<f64>,
    pub first_output: Option<Output>,
    pub first_answer: Option<Output>,
    pub answer: String,
    pub answer_chunks: usize,
    pub terminal: Option<Terminal>,
    pub first_local_text: Option<String>,
    pub correlation: Correlation,
}

/// Make one just before a prompt is sent. Feed it every later event in order of arrival, and the acceptance
/// and the Provider's readiness when they are known. It is over once [`Tracker::poll_end`] says so.
#[derive(Debug)]
pub struct Tracker {
    prompt: String,
    /// Output from before this instant cannot be the model's.
    model_from_ms: f64,
    waiting: Vec<Event>,
    overflowed: bool,
    turn: Turn,
}

impl Tracker {
    /// With `sees_provider`, nothing counts as output until [`Tracker::handle_provider_ready`].
    pub fn new(prompt: &str, sees_provider: bool) -> Self {
        let model_from_ms = if sees_provider { f64::INFINITY } else { f64::NEG_INFINITY };
        Self { prompt: prompt.into(), model_from_ms, waiting: Vec::new(), overflowed: false, turn: Turn::default() }
    }

    pub fn handle_provider_ready(&mut self, at_ms: f64) {
        self.model_from_ms = at_ms;
    }

    pub fn handle_acceptance(&mut self, prompt_id: String) {
        self.turn.prompt_id = Some(prompt_id);
        for event in std::mem::take(&mut self.waiting) {
            self.handle_event(event);
        }
    }

    pub fn handle_event(&mut self, mut event: Event) {
        if self.overflowed || self.turn.terminal.is_some() {
            return;
        }
        if let Payload::Update(Update::Output { content: text, .. } | Update::Local(text) | Update::UserEcho(text))
        | Payload::Error { message: text, .. } = &mut event.payload
        {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            text.shrink_to_fit();
        }
        let counts = &mut self.turn.correlation;
        if self.turn.prompt_id.is_none() {
            self.overflowed = self.waiting.len() == MAX_BUFFERED_EVENTS;
            self.waiting.extend((!self.overflowed).then_some(event));
            counts.buffered_before_acceptance = self.waiting.len();
        } else if event.prompt_id == self.turn.prompt_id {
            counts.matched += 1;
            self.record(event);
        } else {
            counts.unrelated += 1;
        }
    }

    /// `None` while the turn goes on.
    pub fn poll_end(&self) -> Option<Result<(), Failure>> {
        if self.overflowed {
            let message = text!("more than {} events arrived before the prompt was accepted", MAX_BUFFERED_EVENTS);
            return Some(Err(FailureCode::EventBufferOverflow.because(message)));
        }
        let terminal = self.turn.terminal.as_ref()?;
        Some(if terminal.kind == TerminalKind::TurnError {
            let code = terminal.code.clone().map(|code| text!(" (code {})", code)).unwrap_or_default();
            let message = terminal.message.clone().unwrap_or_default();
            Err(FailureCode::TurnError.because(text!("the turn ended in an error{}: {}", code, message)))
        } else if self.turn.first_output.is_none() {
            Err(FailureCode::TerminalBeforeFirstOutput.because("the turn ended with no model output"))
        } else {
            Ok(())
        })
    }

    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    fn record(&mut self, event: Event) {
        let Event { at_ms, id: event_id, server_timestamp_ms, payload, .. } = event;
        let turn = &mut self.turn;
        let end = |kind, stop_reason, code, message| {
            Some(Terminal { kind, received_at_ms: at_ms, event_id, stop_reason, code, message })
        };
        match payload {
            Payload::Update(Update::Output { kind, content }) if at_ms >= self.model_from_ms => {
                let content_if = |wanted: bool| wanted.then(|| Text::private(&content));
                let output = || Output {
                    kind,
                    received_at_ms: at_ms,
                    event_id,
                    text: content_if(kind != OutputKind::ToolCall),
                    tool_call_id: content_if(kind == OutputKind::ToolCall),
                    server_timestamp_ms,
                };
                turn.first_output.get_or_insert_with(output);
                if kind == OutputKind::AnswerText && turn.answer.len() < MAX_TEXT_BYTES {
                    turn.first_answer.get_or_insert_with(output);
                    turn.answer += &content;
                    turn.answer_chunks += 1;
                }
            }
            Payload::Update(Update::Output { content, .. } | Update::Local(content)) => {
                turn.correlation.local += 1;
                turn.first_local_text.get_or_insert(content);
            }
            Payload::Update(Update::UserEcho(text)) if text == self.prompt => {
                turn.user_echo_ms.get_or_insert(at_ms);
            }
            Payload::Update(_) => {}
            Payload::Complete { stop_reason } => {
                turn.terminal = end(TerminalKind::TurnComplete, stop_reason.map(Text::private), None, None);
            }
            Payload::Error { code, message } => {
                turn.terminal =
                    end(TerminalKind::TurnError, None, code.as_deref().map(error_code), Some(Text::private(message)));
            }
        }
    }
}

/// The codes that JSON-RPC reserves are harmless.
pub fn error_code(code: &str) -> Text {
    code.parse()
        .ok()
        .filter(|code: &i32| (-32_768..=-32_000).contains(code))
        .map_or_else(|| Text::private(code), Text::from)
}
