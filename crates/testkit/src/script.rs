//! A script: which steps the scripted agent takes at which moment.

pub(crate) mod step;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Log, Step};

/// The names that a daemon's hooks use in place of ACP methods.
pub mod route {
    pub const CREATE: &str = "POST /session";
    pub const EVENTS: &str = "GET /session/:id/events";
    pub const PROMPT: &str = "POST /session/:id/prompt";
    pub const CANCEL: &str = "POST /session/:id/cancel";
    pub const CLOSE: &str = "DELETE /session/:id";
    pub const HEALTH: &str = "GET /health";
    pub const CAPABILITIES: &str = "GET /capabilities";
    pub const STATUS: &str = "GET /daemon/status";
}

/// With no hooks, a well-behaved ACP agent.
///
/// It serves sessions at once, with load, resume, close, list, modes and models. A prompt makes one request to
/// `OPENAI_BASE_URL` and relays the answer, or is echoed if that is unset. It exits as soon as stdin ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    pub hooks: Vec<Hook>,
    pub log: Option<PathBuf>,
    pub program: Option<PathBuf>,
    pub daemon_child: Option<Box<Script>>,
    pub awkward_sse: bool,
    pub holds_pipes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hook {
    pub moment: Moment,
    /// Which occurrence in this process, counted from 1. Without it, every one.
    pub nth: Option<u64>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    Start,
    Before(String),
    Instead(String),
    After(String),
    Eof,
    Sigterm,
}

#[expect(clippy::return_self_not_must_use, reason = "a builder")]
impl Script {
    pub fn new() -> Self {
        Self::default().named("scripted-agent")
    }

    /// An HTTP and SSE daemon like `qwen serve`, in front of one `child` that has `--acp` among its arguments.
    ///
    /// It honours `--port` and `--token` after the script, and its hooks take the names in [`route`].
    pub fn daemon(child: Self) -> Self {
        Self { daemon_child: Some(Box::new(child)), ..Self::default() }.named("scripted-daemon")
    }

    /// A process that does nothing until it is signalled.
    pub fn idle() -> Self {
        Self::new().named("idle").at_start([Step::Hang])
    }

    /// The name in `agentInfo` and in the log.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Logs the start, each frame received, EOF and a handled SIGTERM. Children share the log.
    pub fn log(self, log: &Log) -> Self {
        Self { log: Some(log.folder().into()), ..self }
    }

    /// Runs through a symlink made at `path`, so that the process has that name.
    pub fn linked_at(self, path: &Path) -> Self {
        std::os::unix::fs::symlink(crate::scripted_agent(), path).expect("a new symlink");
        Self { program: Some(path.into()), ..self }
    }

    /// The daemon ends SSE lines with CRLF, flushes between the two, and splits `data` over lines.
    pub fn awkward_sse(self) -> Self {
        Self { awkward_sse: true, ..self }
    }

    /// As a spawned or detached child, it keeps its parent's stdout and stderr open.
    pub fn holding_pipes(self) -> Self {
        Self { holds_pipes: true, ..self }
    }

    /// Before stdin is read, or before a daemon listens.
    pub fn at_start(self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hook(Moment::Start, steps)
    }

    /// Before the usual work of a request or notification.
    pub fn before(self, method: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hook(Moment::Before(method.into()), steps)
    }

    /// In place of a prompt's usual work. The usual response follows, unless a step has replied.
    pub fn instead(self, method: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hook(Moment::Instead(method.into()), steps)
    }

    /// Once the response is written.
    pub fn after(self, method: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hook(Moment::After(method.into()), steps)
    }

    /// When stdin ends. The process exits with 0 after the steps.
    pub fn at_eof(self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hook(Moment::Eof, steps)
    }

    /// In place of dying of SIGTERM. The process lives on unless a step exits.
    pub fn at_sigterm(self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hook(Moment::Sigterm, steps)
    }

    /// Ignores EOF and SIGTERM.
    pub fn stubborn(self) -> Self {
        self.at_eof([Step::Hang]).at_sigterm([])
    }

    /// Limits the latest hook to the `nth` occurrence in a process, counted from 1.
    pub fn only(mut self, nth: u64) -> Self {
        self.hooks.last_mut().expect("a hook to limit").nth = Some(nth);
        self
    }

    fn hook(mut self, moment: Moment, steps: impl IntoIterator<Item = Step>) -> Self {
        self.hooks.push(Hook { moment, nth: None, steps: steps.into_iter().collect() });
        self
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a script is JSON")
    }

    /// The program and its one argument, the script. Further arguments may follow.
    pub fn command(&self) -> Vec<String> {
        let program = self.program.as_deref().unwrap_or_else(|| crate::scripted_agent());
        vec![program.to_string_lossy().into(), self.to_json()]
    }

    /// The command, quoted for `sh -c`.
    pub fn shell_command(&self) -> String {
        let quoted: Vec<_> = self.command().iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        quoted.join(" ")
    }

    /// Saves a shell script at `path` that becomes this agent, whatever arguments it is given.
    pub fn install(&self, path: &Path) {
        crate::write_program(path, &format!("#!/bin/sh\nexec {} \"$@\"\n", self.shell_command()));
    }
}
