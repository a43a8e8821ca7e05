//! How the processes of firstout talk over a socket: JSON values, each after its length.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for the largest command line that Linux takes, at four characters a byte.
const MESSAGE_LIMIT: usize = 32 << 20;

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&encode(message)?)
}

/// Reads not a byte more than the message, since descriptors may follow it.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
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

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = serde_json::to_vec(message)?;
    Ok([&body.len().to_le_bytes()[..], &body].concat())
}

/// Removes the first message from `buffer`, if all of it is there.
pub(crate) fn take<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Option<T>> {
    let body = buffer.split_first_chunk().and_then(|(length, rest)| rest.get(..usize::from_le_bytes(*length)));
    let Some(body) = body else { return Ok(None) };
    let (message, length) = (serde_json::from_slice(body)?, size_of::<usize>() + body.len());
    buffer.drain(..length);
    Ok(Some(message))
}
