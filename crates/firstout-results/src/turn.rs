//! What is stored of a turn's events.

use crate::Text;

/// Events that may arrive before the prompt's id is known.
pub const MAX_BUFFERED_EVENTS: usize = 256;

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
