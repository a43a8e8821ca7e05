//! Why a launch got no spare.

use std::io;

use firstout_process::Exit;
use serde::{Deserialize, Serialize};

/// Reasons are written to the ledger, so they hold names and patterns, never a variable's value.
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
    #[error("the spare expired")]
    Expired,
    #[error("the spare was ended to stay within --max-spares")]
    TooMany,
    #[error("the spare was ended to stay within --max-memory")]
    TooMuchMemory,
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
    #[error("no preset knows what {0} reads at its start; name those files with --watch")]
    NoPreset(String),
    #[error("cannot tell which version {0} would run; name the installed agent or an exact version")]
    Unpinned(String),
    #[error("with these arguments {0} does more than wait for a client")]
    NotAServer(String),
    #[error("the command uses a descriptor of this launch, which a spare would lack")]
    UsesDescriptor,
    #[error("cannot watch the agent's files: {0}")]
    Unwatchable(String),
    #[error("a spare could delete files of agents in use, since it cannot be traced: {0}")]
    Untraceable(String),
    #[error("firstout failed: {0}")]
    Failed(String),
}

impl Reason {
    pub(crate) fn changed(what: &str) -> Self {
        Self::Changed(vec![what.into()])
    }
}

impl From<io::Error> for Reason {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
