//! Why a sample is invalid.

use std::fmt;

use crate::Text;

stored! {
    pub struct Failure {
        pub code: FailureCode,
        pub message: Text,
        /// The number of the signal that ended the target, if firstout did not send it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub signal: Option<i32>,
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
        Failure { code: self, message: message.into(), signal: None }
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
