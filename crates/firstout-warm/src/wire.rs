//! What shims, keepers and planters say to each other: JSON values, each after its length.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;
use crate::{Reason, Request};

/// Room for the largest command line that Linux takes, at four characters a byte.
const MESSAGE_LIMIT: usize = 32 << 20;

/// How long one process waits for another that should answer at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// The first message to a helper, which gives it its role.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Role {
    ColdKeeper(Request),
    SpareKeeper(Planting),
    Planter(Planting),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Planting {
    pub(crate) request: Request,
    /// The ledger's count of `warm stop` at the launch. A later stop forbids this spare too.
    pub(crate) stops: u64,
}

/// To a waiting spare, one a connection.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Hand over the agent if it fits and is no older than this; else end.
    Claim(Fingerprint, Duration),
    /// Go on waiting if the agent fits and has most of its time left; else end.
    Check(Fingerprint),
    Describe,
    End(Reason),
}

/// A keeper's answer to a claim. The agent's three streams follow, and then the bytes counted here.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) held_stdout: usize,
    pub(crate) held_stderr: usize,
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
}

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    socket.write_all(&[&body.len().to_le_bytes()[..], &body].concat())
}

/// Reads not a byte more than the message, since descriptors may follow it.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    Ok(serde_json::from_slice(&receive_bytes(socket, usize::from_le_bytes(length))?)?)
}

pub(crate) fn receive_bytes(mut socket: &UnixStream, length: usize) -> io::Result<Vec<u8>> {
    if length > MESSAGE_LIMIT {
        return Err(io::Error::other("a message is over the limit of 32 MiB"));
    }
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn set_patience(socket: &UnixStream, patience: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))
}
