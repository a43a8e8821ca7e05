//! The process that the client starts.

mod idle;
mod relay;
mod server;
mod streams;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;

use firstout_process::{SignalQueue, exit_like};

use self::relay::Relay;
use crate::Request;
use crate::launch::Launch;
use crate::store::Entry;

/// Ends this process as the server ends. It returns only if the server's program cannot be run at all.
pub fn run_shim(request: &Request) -> io::Error {
    // Whoever runs a server by hand, perhaps to sign in, needs the server itself.
    if !io::stdin().is_terminal()
        && let Err(error) = stand_in(request)
    {
        notify(&format_args!("running the server directly: {error}"));
    }
    request.server().exec()
}

/// Returns only while no byte has been taken from the client, so that the server can still run without the shim.
fn stand_in(request: &Request) -> io::Result<()> {
    let Some(launch) = Launch::of(request)? else { return Ok(()) };
    let entry = Entry::open(launch)?;
    let signals =
        SignalQueue::open(&SignalQueue::FORWARDED).inspect_err(|_| drop(firstout_process::unblock_signals()))?;
    exit_like(Relay::new(request, entry, signals).run())
}

fn notice(text: &impl Display) -> String {
    format!("firstout mcp: {text}").replace(char::is_control, "?") + "\n"
}

fn notify(text: &impl Display) {
    // A client may have closed our stderr, which is no cause to fail.
    let _ = io::stderr().write_all(notice(text).as_bytes());
}
