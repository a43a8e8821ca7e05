//! What shims, respawners and the keepers of waiting spares say to each other.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;
use crate::opening::{Call, Opening};
use crate::{Reason, Request};

/// How long one process waits for another that should answer at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// What a spare's keeper is started for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SpareOrder {
    pub(crate) request: Request,
    /// The launch log's count of `warm stop` at the launch. A later stop forbids this spare too.
    pub(crate) stops: u64,
    /// For a spare that is to make a session.
    pub(crate) opening: Option<Opening>,
}

/// To a waiting spare, one a connection. A spare that ends over a question answers with an `Err` of the [`Reason`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Serve this launch as its keeper if the agent fits, is no older than this, and has been sent nothing but these
    /// requests of the client's; else end. The answer says how many of them it has been sent.
    Claim(Fingerprint, Duration, Vec<Call>),
    /// Give the agent's response to this `initialize`, if it has one and has gone on to a session.
    Greet(Fingerprint, Call),
    /// Go on waiting if the agent fits and has most of its time left; else end.
    Check(Fingerprint, Option<Opening>),
    /// If this session is ready and fresh, and an agent launched at this time would make the same, name the methods
    /// that end one. A stale spare is replaced, and says nothing.
    ConfirmSession(Fingerprint, Opening, SystemTime),
    /// End if the agent has a lock that could keep a cold launch waiting.
    ReleaseLocks,
    /// Name what differs, and go on waiting.
    Compare(Fingerprint),
    Describe,
    ListPaths,
    End(Reason),
}

/// A waiting spare, as it describes itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpareReport {
    pub agent: String,
    pub directory: String,
    pub pid: u32,
    pub processes: usize,
    /// Proportional set size of the agent's tree.
    pub memory_bytes: u64,
    pub age_seconds: u64,
    pub expires_in_seconds: u64,
    /// Why the spare before it was given up.
    pub replaces: Option<String>,
    /// With `--session`.
    pub session: Option<SessionReport>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state", content = "reason")]
pub enum SessionReport {
    Starting,
    Ready,
    /// The spare is only a process, for this reason.
    None(String),
}

pub(crate) fn set_patience(socket: &UnixStream, patience: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))
}
