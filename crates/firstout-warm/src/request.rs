//! What the user asked `warm` to run.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    /// The agent's program and arguments. Never empty.
    pub command: Vec<OsString>,
    /// Patterns of paths that count, whether the spare touches them or not.
    pub watch: Vec<OsString>,
    /// Patterns of paths that do not count.
    pub ignore: Vec<String>,
    /// Variables that do not count, and that a spare does not get.
    pub ignore_env: Vec<OsString>,
    /// A spare may ask the network, a keyring or another service, and is then used for some minutes.
    pub trusts_services: bool,
    /// A spare also makes the session that the latest client asked for.
    pub makes_session: bool,
    /// How many spares wait for this command, directory and environment.
    pub spares: usize,
    pub limits: SpareLimits,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SpareLimits {
    /// How long a spare may wait.
    pub ttl: Duration,
    /// Of all spares together.
    pub spares: usize,
    /// Proportional set size of all spares together.
    pub memory_bytes: u64,
}

impl Request {
    /// The agent, with everything else inherited from this process.
    pub(crate) fn agent(&self) -> Command {
        let mut agent = Command::new(&self.command[0]);
        agent.args(&self.command[1..]);
        agent
    }

    /// The name under which the agent is shown. Its arguments may hold secrets.
    pub(crate) fn name(&self) -> String {
        base_name(Path::new(&self.command[0]))
    }
}

pub(crate) fn base_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
