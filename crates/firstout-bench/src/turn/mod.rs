//! Finds a turn's first model output among the events of a session. Both transports feed it.

mod daemon;
#[cfg(test)]
mod tests;
mod tracker;
mod update;

pub use daemon::{DaemonEvents, read_acceptance};
pub use tracker::{Tracker, Turn, error_code};
pub use update::Update;

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub at_ms: f64,
    pub prompt_id: Option<String>,
    pub id: Option<u64>,
    pub server_timestamp_ms: Option<f64>,
    pub payload: Payload,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Payload {
    Update(Update),
    Complete { stop_reason: Option<String> },
    Error { code: Option<String>, message: String },
}
