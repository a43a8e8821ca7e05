//! What the scripted processes saw, in their own words.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

/// A log that any number of scripts can share. Its folder also marks their processes.
#[derive(Debug)]
pub struct Log(TempDir);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub pid: u32,
    /// The script's name.
    pub name: String,
    pub seen: Seen,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    Start {
        arguments: Vec<String>,
        cwd: PathBuf,
        env: BTreeMap<String, String>,
    },
    /// A line of stdin. A daemon logs a request as `{"method": ROUTE, "params": BODY, "path", "headers"}`.
    Frame(Value),
    Eof,
    Sigterm,
    Note(String),
}

impl Log {
    pub const FILE: &str = "log.jsonl";

    pub fn new() -> Self {
        Self(TempDir::with_prefix("scripted-").expect("a temporary folder"))
    }

    /// The log's folder, where a test may keep files of its own.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn entries(&self) -> Vec<Entry> {
        let bytes = std::fs::read(self.folder().join(Self::FILE)).unwrap_or_default();
        let whole_lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole_lines.map(|line| serde_json::from_slice(line).expect("a log entry")).collect()
    }

    /// One entry for each process, in the order they started.
    pub fn starts(&self) -> Vec<Entry> {
        self.entries().into_iter().filter(|entry| matches!(entry.seen, Seen::Start { .. })).collect()
    }

    /// Every frame received, with the pid that received it.
    pub fn frames(&self) -> Vec<(u32, Value)> {
        let frame = |entry: Entry| if let Seen::Frame(frame) = entry.seen { Some((entry.pid, frame)) } else { None };
        self.entries().into_iter().filter_map(frame).collect()
    }

    /// The frames that called `method`.
    pub fn received(&self, method: &str) -> Vec<(u32, Value)> {
        self.frames().into_iter().filter(|(_, frame)| frame["method"] == method).collect()
    }

    /// The texts of [`Step::Note`](crate::Step::Note).
    pub fn notes(&self) -> Vec<String> {
        let note = |entry: Entry| if let Seen::Note(text) = entry.seen { Some(text) } else { None };
        self.entries().into_iter().filter_map(note).collect()
    }

    /// The live processes that name this log's folder: the scripts, their children, and whatever wraps them.
    pub fn live_processes(&self) -> Vec<u32> {
        crate::live_processes(&self.folder().to_string_lossy())
    }
}

impl Default for Log {
    fn default() -> Self {
        Self::new()
    }
}

impl Entry {
    /// The environment of a start entry.
    pub fn env(&self) -> &BTreeMap<String, String> {
        let Seen::Start { env, .. } = &self.seen else { panic!("not a start: {self:?}") };
        env
    }

    /// The working directory of a start entry.
    pub fn cwd(&self) -> &Path {
        let Seen::Start { cwd, .. } = &self.seen else { panic!("not a start: {self:?}") };
        cwd
    }
}
