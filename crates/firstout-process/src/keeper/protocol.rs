//! What an owner and its keeper say to each other: one JSON value a line.

use std::ffi::OsString;
use std::fmt;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A command to run. It gets `env` and no other variable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// How long the leader, and then its descendants, may take to end after SIGTERM.
    pub grace: Duration,
}

impl Launch {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(self.env.iter().cloned()).current_dir(&self.cwd);
        command
    }
}

/// How the leader, the process that was spawned, ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Signal(signal) => write!(formatter, "signal {}", crate::signal_name(signal)),
        }
    }
}

/// The evidence of ending a tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cleanup {
    /// The pids of the tree just before SIGTERM.
    pub captured: Vec<u32>,
    pub enumeration_complete: bool,
    /// `None` if the leader survived even SIGKILL.
    pub leader_exit: Option<Exit>,
    /// The leader outlived the grace period, and its group got SIGKILL.
    pub escalated: bool,
    /// Pid and name of each process that outlived the grace period and was then killed.
    pub residual: Vec<(u32, String)>,
    /// The kernel confirmed that nothing is left.
    pub verified: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Prepare(Launch),
    Spawn,
    Stop,
    Hurry,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// With the keeper's pid. The process that the owner started is its guard.
    Ready(u32),
    Spawned(u32),
    SpawnFailed(i32),
    Exited(Exit),
    Stopped(Cleanup),
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("keeper messages are plain data");
    line.push(b'\n');
    line
}
