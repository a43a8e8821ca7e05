//! The same `qwen --acp` behind each daemon: a filled compile cache, no relaunch, and a fresh home.

use std::process::Command;

use tempfile::TempDir;

use crate::daemon::serve;
use crate::home::Home;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Front {
    Stdio,
    Firstout,
    QwenServe,
}

pub(crate) struct Qwen {
    compile_cache: TempDir,
}

impl Qwen {
    pub(crate) fn new() -> Self {
        Self { compile_cache: TempDir::new().unwrap() }
    }

    /// The home must outlive the process.
    pub(crate) fn behind(&self, front: Front, provider_url: &str) -> (Home, Command) {
        let home = Home::new("qwen-serve", provider_url);
        let mut command = if front == Front::Firstout { serve(&["--", "qwen"]) } else { Command::new("qwen") };
        if front != Front::Firstout {
            command.env_clear();
        }
        match front {
            Front::QwenServe => command.args(&home.command[1..]),
            Front::Stdio | Front::Firstout => command.arg("--acp"),
        };
        home.host(&mut command)
            .env("NODE_COMPILE_CACHE", self.compile_cache.path())
            .env("QWEN_CODE_NO_RELAUNCH", "true");
        (home, command)
    }
}
