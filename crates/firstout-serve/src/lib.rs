//! The HTTP and SSE daemon and its bridge to an ACP child.
//!
//! A request passes the guards in `http`, and becomes a call on the `bridge`, which owns the agent and its
//! sessions. What the agent says goes into `events`, where each stream reads at its own pace.
//!
//! # Ordering
//!
//! - The agent's frames are handled one at a time, responses included, so events keep the agent's order.
//! - Any event of a turn, its last one too, may reach a stream before the prompt's 202 does.
//! - Every accepted prompt ends in exactly one `turn_complete` or `turn_error`.

mod bridge;
mod config;
mod connections;
mod error;
mod events;
mod http;
mod log;
mod server;
mod token;
mod workspace;

pub use bridge::Handshake;
pub use config::{Config, DaemonLimits};
pub use server::Server;
pub use token::{InvalidToken, Token};
