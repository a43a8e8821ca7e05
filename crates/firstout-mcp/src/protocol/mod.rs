//! The conversation between a client and a server, without I/O or a clock.
//!
//! MCP has two eras. Up to 2025-11-25 a connection opens with `initialize`, and a server announces changes unasked.
//! From 2026-07-28 each request carries its version, `server/discover` is optional, and changes go only to those who
//! sent `subscriptions/listen`. Nothing here chooses an era: whatever the client asked is stored, and asked again.

mod announcer;
mod answers;
mod check;
mod effect;
mod lines;
mod question;
mod recorder;
mod session;
#[cfg(test)]
mod tests;
mod tools;
mod waiting;

pub(crate) use answers::Answers;
pub(crate) use effect::{Effect, Finding};
pub(crate) use lines::Outbox;
pub(crate) use session::{Ending, Lookup, Session};

use serde_json::Value;
use serde_json::value::RawValue;

/// Ids and fields are compared as values, because a peer may escape a string in its own way.
fn parse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

/// Property tests try the same cases at each run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() }
}
