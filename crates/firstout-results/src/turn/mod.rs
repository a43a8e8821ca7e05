//! Finds a turn's first model output among the events of a session. Both transports feed it.

mod daemon;
mod tracker;
mod update;

use crate::Text;

pub use daemon::{DaemonEvents, read_acceptance};
pub use tracker::{MAX_BUFFERED_EVENTS, Tracker, Turn, error_code};
pub use update::{LocalMark, Update};

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub at_ms: f64,
    pub prompt_id: Option<String>,
    pub id: Option<u64>,
    pub server_timestamp_ms: Option<f64>,
    pub payload: Payload,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Payload {
    Update(Update),
    Complete { stop_reason: Option<String> },
    Error { code: Option<String>, message: String },
}

stored! {
    pub struct Output {
        pub kind: OutputKind,
        pub received_at_ms: f64,
        pub event_id: Option<u64>,
        pub text: Option<Text>,
        pub tool_call_id: Option<Text>,
        /// The daemon's wall clock. No duration uses it.
        pub server_timestamp_ms: Option<f64>,
    }

    pub struct Terminal {
        pub kind: TerminalKind,
        pub received_at_ms: f64,
        pub event_id: Option<u64>,
        pub stop_reason: Option<Text>,
        pub code: Option<Text>,
        pub message: Option<Text>,
    }

    /// Counts of the events since the prompt.
    #[derive(Default, Copy)]
    pub struct Correlation {
        pub buffered_before_acceptance: usize,
        pub matched: usize,
        /// With another prompt's id, or none.
        pub unrelated: usize,
        /// Output that the agent made up itself.
        pub local: usize,
    }
}

stored_words! {
    pub enum OutputKind {
        AnswerText,
        ThoughtText,
        ToolCall,
    }

    pub enum TerminalKind {
        TurnComplete,
        TurnError,
    }
}

#[cfg(test)]
mod tests;
