//! The two ways to talk to a target. Both hand what they read to a [`Feed`].

mod feed;
mod http;
mod noise;
mod stdio;

use std::time::Instant;

pub(crate) use feed::Feed;
use firstout_results::{Failure, FailureCode, text};
pub(crate) use http::Http;
pub(crate) use noise::Noise;
pub(crate) use stdio::Stdio;

use crate::disclosure::quote_bytes;

/// Each instant is that of a read. The caller sets the deadlines, and may drop any call.
pub(crate) trait Driver {
    /// What start-up ends with, for messages.
    const BOOT_SIGN: &'static str;

    async fn boot(&mut self) -> Result<Booted, Failure>;

    /// Returns the session's id.
    async fn create_session(&mut self) -> Result<(String, Instant), Failure>;

    /// `None` where events need no stream of their own.
    async fn open_events(&mut self, session: &str) -> Result<Option<Instant>, Failure>;

    /// Tells the feed the prompt's id, and returns when the prompt was accepted, if the transport says so.
    async fn prompt(&mut self, session: &str, text: &str) -> Result<Option<Instant>, Failure>;

    /// Ends every event stream, and waits for that.
    async fn close_events(&mut self);

    /// Fails with [`gone_before_close`] if the target has gone.
    async fn close_session(&mut self, session: &str) -> Result<(), Failure>;

    /// Closes the target's stdin, if it has a use for one. True if that asks it to exit.
    async fn hang_up(&mut self) -> bool;

    /// Waits until stdout has been read to its end.
    async fn drained(self);
}

pub(crate) struct Booted {
    pub(crate) at: Instant,
    /// The result of `initialize`, as it was sent. A daemon has none.
    pub(crate) initialize_result: Option<String>,
}

pub(crate) fn gone_before_close() -> Failure {
    FailureCode::SseStreamEnded.because("the target went away before it had closed a session")
}

fn session_id(response: &[u8]) -> Result<String, Failure> {
    let parsed: serde_json::Value = serde_json::from_slice(response).unwrap_or_default();
    parsed["sessionId"].as_str().filter(|id| !id.is_empty()).map(String::from).ok_or_else(|| {
        let message = text!("the response has no sessionId: {}", quote_bytes(response));
        FailureCode::SessionCreateFailed.because(message)
    })
}

/// The error is the system's, or that of the frame limit.
fn unreadable_stdout(error: &impl std::fmt::Display) -> Failure {
    FailureCode::HarnessError.because(text!("cannot read stdout: {}", firstout_results::Text::harmless(error)))
}
