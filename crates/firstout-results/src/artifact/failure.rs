//! Why a sample is invalid.

use std::fmt;

use crate::Text;

stored! {
    pub struct Failure {
        pub code: FailureCode,
        pub message: Text,
    }
}

stored_words! {
    pub enum FailureCode {
        InvalidConfiguration,
        DaemonBootTimeout,
        DaemonExitedBeforeListen,
        SessionCreateFailed,
        SseConnectTimeout,
        SseStreamEnded,
        PromptAcceptTimeout,
        PromptRejected,
        LegacyPromptResponse,
        EventBufferOverflow,
        ProviderRequestCountMismatch,
        UnexpectedOutputKind,
        FirstOutputTimeout,
        TerminalBeforeFirstOutput,
        TurnError,
        TerminalTimeout,
        WrongFinalText,
        CleanupTimeout,
        ResidualProcess,
        HarnessError,
    }
}

impl FailureCode {
    pub fn because(self, message: impl Into<Text>) -> Failure {
        Failure { code: self, message: message.into() }
    }

    /// The stage in which it happens, and its likely cause, unless its message is that cause.
    pub(crate) fn explain(self) -> (&'static str, &'static str) {
        const TURN: &str = "the turn";
        match self {
            Self::InvalidConfiguration => ("configuration", "the command's arguments or variables do not form a run."),
            Self::DaemonBootTimeout => (
                "start-up",
                "the command does not start an ACP agent or a daemon, waits for a login or for the network, \
                 or needs a longer --timeout.",
            ),
            Self::DaemonExitedBeforeListen => (
                "start-up",
                "a wrong argument, a runtime that is missing or too old, or a download: \
                 a target has a fresh home, none of your variables, and no network.",
            ),
            Self::SessionCreateFailed => (
                "session creation",
                "the agent lacks a key or a setting in its fresh home, or waits for an MCP server that does not answer.",
            ),
            Self::SseConnectTimeout => ("opening the event stream", "the daemon does not flush the stream's headers."),
            Self::SseStreamEnded => (TURN, "the agent crashed, or the daemon dropped this reader."),
            Self::PromptAcceptTimeout => ("sending the prompt", "the daemon holds the response until the turn ends."),
            Self::PromptRejected => ("sending the prompt", "the target speaks another version of the protocol."),
            Self::LegacyPromptResponse => ("sending the prompt", "the daemon is too old to answer prompts with 202."),
            Self::EventBufferOverflow => ("sending the prompt", "the daemon streams events long before its 202."),
            Self::ProviderRequestCountMismatch => (
                "prompt to Provider request",
                "the target makes a side request that is not declared, retries, or does not use ${provider_url}.",
            ),
            Self::UnexpectedOutputKind => {
                (TURN, "the agent adds a thought or a tool call that the Provider never sent.")
            }
            Self::FirstOutputTimeout => {
                ("the wait for first output", "the agent is retrying another address, or needs a longer --timeout.")
            }
            Self::TerminalBeforeFirstOutput => {
                (TURN, "the agent dropped the Provider's answer, or swallowed an error.")
            }
            Self::TurnError => (TURN, "the agent lacks a key, cannot reach the Provider, or rejects its answer."),
            Self::TerminalTimeout => ("the end of the turn", "the agent waits for something after it has answered."),
            Self::WrongFinalText => (
                TURN,
                "the agent changes the answer or adds text of its own. If it marks such text, \
                 declare the mark under [local_updates].",
            ),
            Self::CleanupTimeout => ("cleanup", "the target hangs when a session is closed, or cannot be killed."),
            Self::ResidualProcess => {
                ("cleanup", "the target leaves behind a process that left its group or ignores SIGTERM. It was killed.")
            }
            Self::HarnessError => ("the harness", ""),
        }
    }
}

impl fmt::Display for FailureCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&crate::words::stored_name(self))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        FailureCode::HarnessError.because(&error)
    }
}
