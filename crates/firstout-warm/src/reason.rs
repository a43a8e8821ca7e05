//! Why a launch got no spare.

use std::io;

use firstout_process::Exit;
use serde::{Deserialize, Serialize};

/// Reasons are written to the launch log, so they hold names and paths, never a variable's value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Reason {
    #[error("first launch of this command in this directory")]
    FirstLaunch,
    #[error("the directory differs from that of this command's spare")]
    OtherDirectory,
    #[error("first launch of this command here; the spare in this directory is another command's")]
    OtherCommand,
    #[error("the launch before this one had not left a spare yet")]
    NotYetStarted,
    #[error("changed since the spare started: {}", .0.join(", "))]
    Changed(Vec<String>),
    #[error("changed since the spare started: {0}")]
    ChangedFile(String),
    #[error("what the spare got from {0} was more than {1} minutes old")]
    OldAnswer(String, u64),
    #[error("the spare used {0}, where no change can be seen")]
    UsedService(String),
    #[error("the spare needed to delete, move or replace {0}, which an agent in use may own")]
    WouldDelete(String),
    #[error("the spare would have opened a port with no password in {}", .0.join(", "))]
    NeedsPassword(Vec<String>),
    #[error("{0}")]
    NoSession(String),
    #[error("the client's requests differ from those that the spare's session was made for")]
    OtherOpening,
    #[error("the spare held a lock that another launch might wait for")]
    HoldsLock,
    #[error("the spare expired")]
    Expired,
    #[error("the spare was ended to stay within --max-spares")]
    TooMany(usize),
    #[error("the spare was ended since {0} other environments have launched this command here")]
    TooManyEnvironments(usize),
    #[error("the spare was ended to stay within --max-memory")]
    TooMuchMemory(u64),
    #[error("the spare was stopped")]
    Stopped,
    #[error("the spare did not answer")]
    NoAnswer,
    #[error("the spare wrote more than the limit of {0} MiB on stdout before any input")]
    TooMuchOutput(usize),
    #[error("the spare ended by itself, with {0}")]
    SpareEnded(Exit),
    #[error("spares of this command keep ending by themselves; backing off")]
    BackingOff,
    #[error("the launch before this one failed with {0}; backing off")]
    LaunchFailed(Exit),
    #[error("the agent's program could not be started")]
    NoProgram,
    #[error("the launch before this one answered no request, so its command was not run again")]
    NeverAnswered,
    #[error("with these arguments {0} does more than wait for a client")]
    NotAServer(String),
    #[error("the command uses a descriptor of this launch, which a spare would lack")]
    UsesDescriptor,
    #[error("cannot watch the agent's files: {0}")]
    Unwatchable(String),
    #[error("the spare cannot be traced: {0}")]
    Untraceable(String),
    #[error("firstout failed: {0}")]
    Failed(String),
}

impl Reason {
    /// Whether a new spare would be fit.
    pub(crate) fn is_staleness(&self) -> bool {
        matches!(self, Self::Changed(_) | Self::ChangedFile(_) | Self::OldAnswer(..))
    }

    /// Whether it may be the session that has ruled a spare out, with its hooks and MCP servers.
    pub(crate) fn may_come_from_session(&self) -> bool {
        use Reason::{NoSession, SpareEnded, Untraceable, Unwatchable, UsedService, WouldDelete};
        matches!(self, NoSession(_) | SpareEnded(_) | Untraceable(_) | Unwatchable(_) | UsedService(_) | WouldDelete(_))
    }

    pub(crate) fn changed(what: &str) -> Self {
        Self::Changed(vec![what.into()])
    }
}

impl From<io::Error> for Reason {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
