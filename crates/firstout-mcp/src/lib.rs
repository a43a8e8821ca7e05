//! The shim that answers for an MCP server until it has started.
//!
//! The client starts the shim in place of the server. The shim answers the handshake and the lists from its store,
//! starts the real server once the client is idle or needs it, asks it the same questions, and from then on relays.
//!
//! - `protocol` decides what is said to whom. It does no I/O and reads no clock.
//! - `launch` says what makes two launches the same.
//! - `store` keeps the answers, and the record that `status` shows.
//! - `shim` is the process: one thread, one `poll` loop, and a keeper for the server's tree.

mod digest;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod launch;
mod protocol;
mod shim;
mod store;

pub use launch::Request;
pub use shim::run_shim;
pub use store::{Note, Record, STORE_VARIABLE, Status, clear, status};
