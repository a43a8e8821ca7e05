//! The stdio shim and its spares.
//!
//! Three kinds of process take part. All are this binary, and none is a service.
//!
//! - The **shim** is what the client starts. It gets an agent, relays its streams and signals, and ends as it does.
//! - A **keeper** holds one agent's process tree: a spare until a shim claims it, or a cold start. It is no
//!   descendant of the shim, and ends the tree when the shim's socket closes. Its parent is the tree's guard.
//!   It traces a spare until the claim, to know every path that the agent depends on.
//! - The **respawner** lives as long as its shim and a moment longer, however the shim dies, to start the next spare.
//!
//! They meet in the state folder, which has one socket for each waiting spare, and the launch log.

mod advice;
mod control;
mod environment;
mod fingerprint;
mod folder;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod helper;
mod keeping;
mod launch_log;
mod messages;
mod opening;
mod plan;
mod reason;
mod relay;
mod request;
mod respawner;
mod shim;
mod spare;
mod watch;

pub use advice::Advice;
pub use control::{Status, given_paths, status, stop, traced_paths};
pub use folder::STATE_VARIABLE;
pub use helper::{HELPER_SUBCOMMAND, run_helper};
pub use launch_log::LaunchRecord;
pub use messages::{SessionReport, SpareReport};
pub use reason::Reason;
pub use request::{Request, SpareLimits};
pub use shim::run_shim;
