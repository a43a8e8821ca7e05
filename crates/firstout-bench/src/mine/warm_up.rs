//! The first launch with the user's servers: it learns whether each works, and lets `firstout mcp` fill its store.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use firstout_results::modes::ServerStart;
use firstout_results::{Sample, Text};
use firstout_targets::{PartKind, Rewrite};
use serde_json::Value;

use super::UserSetup;
use crate::BenchError;
use crate::clock::Clock;
use crate::sample::Probe;
use crate::sandbox::Sandbox;

/// How long after first output a server may still answer.
const PATIENCE: Duration = Duration::from_secs(15);
/// An agent that does not wait for its servers has started them by this long after first output.
const LATE_START: Duration = Duration::from_millis(1500);
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// Of what a server writes before its list of tools, that list included.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const STDERR_TAIL_BYTES: usize = 1000;

/// Runs a server as the agent would have, and keeps what it writes. An agent may start one several times.
const TAP_SCRIPT: &str = r#"log=${0%/*}/$$
{ "$@" 2>"$log.stderr"; echo $? >"$log.exit"; } | command -p tee "$log.stdout"
"#;

/// Keeps the tree alive until the store of `firstout mcp` in the copy holds the tools of so many servers.
pub(crate) struct Priming {
    records: usize,
    store: PathBuf,
}

impl Priming {
    pub(crate) fn new(records: usize) -> Self {
        Self { records, store: PathBuf::new() }
    }

    fn is_done(&self) -> bool {
        let has_tools = |path: &PathBuf| fs::read_to_string(path).is_ok_and(|answers| answers.contains("tools/list"));
        files_in(&self.store, "answers").filter(has_tools).count() >= self.records
    }
}

impl Probe for Priming {
    fn populated(&mut self, sandbox: &Sandbox) {
        self.store = sandbox.home.join(".cache/firstout/mcp");
    }

    fn finished(&mut self, sample: &mut Sample, _: Clock, _: Option<&str>) {
        wait_until(sample, |_| self.is_done());
    }
}

/// Watches servers through a script before each one's command.
pub(super) struct Taps {
    folder: PathBuf,
    /// By the position of each watched part.
    pub(super) seen: Vec<(usize, ServerStart)>,
    /// How long after first output the slowest server listed its tools.
    pub(super) last_listed: Duration,
    priming: Priming,
}

impl Taps {
    /// Also returns the user's settings with a tap before each server that can have one.
    pub(super) fn place(
        user: &UserSetup,
        folder: PathBuf,
        can_mount: bool,
    ) -> Result<(Self, Vec<Rewrite>), BenchError> {
        let programs =
            user.parts().enumerate().filter(|(_, part)| part.kind == PartKind::Server && !part.command.is_empty());
        // A tap would change the environment by which the shim finds what it has stored.
        let (shimmed, plain): (Vec<_>, Vec<_>) = programs.partition(|(_, part)| part.is_behind_shim());
        let mut taps =
            Self { folder, seen: Vec::new(), last_listed: Duration::ZERO, priming: Priming::new(shimmed.len()) };
        let mut edits = Vec::new();
        for (index, part) in plain {
            let may_edit = !part.approved_by_content && user.can_change(part, can_mount);
            if let Some(edit) = user.setup.prefix(part, &taps.prefix(index)).filter(|_| may_edit) {
                taps.watch(index).map_err(BenchError::harness("prepare to watch a server"))?;
                edits.push(edit);
            }
        }
        Ok((taps, user.setup.edited(&edits)?))
    }

    /// The words to put before the command of this part.
    fn prefix(&self, part: usize) -> [String; 2] {
        ["/bin/sh".into(), self.folder.join(format!("{part}/tap.sh")).display().to_string()]
    }

    fn watch(&mut self, part: usize) -> io::Result<()> {
        self.seen.push((part, ServerStart::NotStarted));
        let logs = self.folder.join(part.to_string());
        fs::create_dir_all(&logs)?;
        fs::write(logs.join("tap.sh"), TAP_SCRIPT)
    }
}

impl Probe for Taps {
    fn populated(&mut self, sandbox: &Sandbox) {
        self.priming.populated(sandbox);
    }

    fn finished(&mut self, sample: &mut Sample, _: Clock, _: Option<&str>) {
        wait_until(sample, |waited| {
            for (part, start) in self.seen.iter_mut().filter(|(_, start)| !matches!(start, ServerStart::Listed { .. }))
            {
                *start = read_start(&self.folder.join(part.to_string()));
                if matches!(start, ServerStart::Listed { .. }) {
                    self.last_listed = waited;
                }
            }
            let is_open = |start: &ServerStart| match start {
                ServerStart::NotStarted => waited < LATE_START,
                start => *start == ServerStart::Silent,
            };
            !self.seen.iter().any(|(_, start)| is_open(start)) && self.priming.is_done()
        });
    }
}

/// Looks once only if the launch has failed.
fn wait_until(sample: &Sample, mut is_done: impl FnMut(Duration) -> bool) {
    let start = Instant::now();
    while !is_done(start.elapsed()) && sample.failure.is_none() && start.elapsed() < PATIENCE {
        std::thread::sleep(LOOK_AGAIN);
    }
}

fn files_in(folder: &Path, ending: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|found| found == ending))
}

fn read_start(logs: &Path) -> ServerStart {
    let starts: Vec<_> = files_in(logs, "stdout").collect();
    if let Some(tools) = starts.iter().find_map(|stdout| listed_tools(stdout)) {
        return ServerStart::Listed { tools };
    }
    let exits: Option<Vec<_>> =
        starts.iter().map(|stdout| fs::read_to_string(stdout.with_extension("exit")).ok()).collect();
    match (starts.first(), exits) {
        (None, _) => ServerStart::NotStarted,
        (Some(_), None) => ServerStart::Silent,
        (Some(stdout), Some(exits)) => {
            let stderr = fs::read(stdout.with_extension("stderr")).unwrap_or_default();
            let stderr = String::from_utf8_lossy(&stderr);
            // The cut is at a line's end, so that it splits no credential, which masking would then miss.
            let cut = stderr.floor_char_boundary(stderr.len().saturating_sub(STDERR_TAIL_BYTES));
            let tail = &stderr[stderr[..cut].rfind('\n').map_or(0, |end| end + 1)..];
            ServerStart::Exited { code: exits[0].trim().parse().ok(), stderr: Text::private(tail) }
        }
    }
}

/// A server that says it has no tools is never asked for them.
fn listed_tools(stdout: &Path) -> Option<usize> {
    let lines = BufReader::new(File::open(stdout).ok()?.take(MAX_OUTPUT_BYTES)).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_slice::<Value>(&line).ok()).find_map(|message| {
        let result = &message["result"];
        let has_none = result["capabilities"].as_object().is_some_and(|offers| !offers.contains_key("tools"));
        result["tools"].as_array().map(Vec::len).or(has_none.then_some(0))
    })
}
