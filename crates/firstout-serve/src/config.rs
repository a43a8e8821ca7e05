//! What a daemon is started with.

use std::path::PathBuf;
use std::time::Duration;

use crate::Token;

#[derive(Debug)]
pub struct Config {
    pub hostname: String,
    pub port: u16,
    pub token: Token,
    /// Whether `/health` needs the token on loopback too.
    pub require_auth: bool,
    /// Values of `Host` to accept besides the daemon's own.
    pub allowed_hosts: Vec<String>,
    /// Browser origins that may call the daemon.
    pub allowed_origins: Vec<String>,
    /// A canonical path: the agent's directory. Sessions work in it or below it.
    pub workspace: String,
    pub agent: PathBuf,
    pub agent_args: Vec<std::ffi::OsString>,
    /// The agent's whole environment, which must not hold the token.
    pub agent_env: Vec<(std::ffi::OsString, std::ffi::OsString)>,
    /// The method to `authenticate` with, in each process of the agent.
    pub authenticate: Option<String>,
    /// Whether a request may name MCP servers for the agent to run.
    pub allow_mcp_servers: bool,
    pub limits: DaemonLimits,
}

/// `None` turns a limit off.
#[derive(Debug, Clone, Copy)]
pub struct DaemonLimits {
    pub sessions: Option<usize>,
    /// Prompts that wait or run, in one session.
    pub pending_prompts: Option<usize>,
    /// Connections that have shown the token.
    pub connections: Option<usize>,
    /// Events of a session kept for reconnects.
    pub ring_events: usize,
    /// Merged older events of a session, kept for `load`.
    pub history_bytes: usize,
    /// Events of a session, read or not.
    pub session_bytes: usize,
    /// Events and history of all sessions.
    pub total_bytes: usize,
    /// How long a reader whose unread events leave no room for more may take nothing.
    /// It may keep others waiting for a quarter of this.
    pub stall_timeout: Duration,
    /// For the agent's answer to anything but a prompt or a restore.
    pub request_timeout: Duration,
    pub restore_timeout: Duration,
    pub permission_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub reap_interval: Option<Duration>,
}

impl DaemonLimits {
    pub const DEFAULT_RING_EVENTS: usize = 8000;
}
