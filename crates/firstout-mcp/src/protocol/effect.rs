//! What a session asks of the process around it.

use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Effect {
    /// A server that was started earlier is ended first.
    StartServer,
    /// The first stored answer was given, in place of a start that last took this long.
    Hit(Duration),
    /// The first question had no stored answer.
    Miss,
    /// The session's answers have changed, and are to be stored.
    Save,
    /// The server has been asked everything again.
    Checked {
        finding: Finding,
        /// The start time that the hit gave.
        expected: Duration,
        /// The start time that it had, less what a request of the client's waited of that.
        saved: Duration,
    },
    /// The server cannot be used, so its stored answers must go. The text holds none of the server's own words.
    Failed(String),
    /// The server failed after a good start.
    Crashed(String),
}

/// How the server's answers differed from those that the client was given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Finding {
    /// Such as "tools".
    pub(crate) changed: Vec<&'static str>,
    /// The protocol has no way to tell the client of one of them.
    pub(crate) is_unannounceable: bool,
}
