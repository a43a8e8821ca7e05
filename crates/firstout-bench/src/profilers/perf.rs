//! Samples native processes with `perf`, by library: released binaries seldom have symbols.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use firstout_results::functions::Track;
use firstout_results::timeline::Timeline;
use firstout_results::{Text, text};

use super::raw::Spawn;
use super::symbols::Symbols;

const DATA: &str = "perf.data";
const ERRORS: &str = "perf.stderr";
/// Each is about a million samples.
const MAX_DATA: &str = "--max-size=64M";
const MAX_LISTING_BYTES: u64 = 256 << 20;
const MAX_ERROR_BYTES: u64 = 4096;

pub(super) struct Perf {
    recorder: Child,
    folder: PathBuf,
}

impl Perf {
    /// Returns once whatever the keeper starts will be sampled. The error says why it will not be.
    pub(super) fn attach(keeper_pid: u32, folder: &Path) -> Result<Self, Text> {
        let mut record = command(folder)?;
        record.args(["record", "-e", "cpu-clock", "-F", "999", "-k", "CLOCK_MONOTONIC", "-o", DATA, MAX_DATA]);
        record.args(["--no-buildid", "--no-buildid-cache", "--no-bpf-event", "-p", &keeper_pid.to_string()]);
        // perf starts this command once it is recording, and ends with it. So it also ends if firstout is killed.
        record.args(["--", "/bin/sh", "-c", "echo; read line"]).stdin(Stdio::piped());
        let mut perf = Self { recorder: record.spawn().map_err(|error| unrunnable(&error))?, folder: folder.into() };
        let is_ready = perf.recorder.stdout.as_mut().is_some_and(|stdout| stdout.read_exact(&mut [0]).is_ok());
        if is_ready { Ok(perf) } else { Err(perf.refusal()) }
    }

    /// By index in the timeline.
    pub(super) fn tracks(
        mut self,
        timeline: &Timeline,
        spawn: Spawn,
        symbols: &mut Symbols,
    ) -> Result<HashMap<usize, Track>, Text> {
        self.end();
        let mut script = command(&self.folder)?;
        script.args(["script", "-f", "-i", DATA, "-F", "pid,time,ip,dso"]);
        let mut script = script.spawn().map_err(|error| unrunnable(&error))?;
        let listing = BufReader::new(script.stdout.take().expect("it is piped").take(MAX_LISTING_BYTES));
        let (mut tracks, mut libraries) = (HashMap::<_, Track>::new(), HashMap::new());
        for line in listing.split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let Some((pid, seconds, library)) = parse(&line) else { continue };
            let at = spawn.ms_until(seconds * 1e6);
            let Some(index) = timeline.program_at(pid, at) else { continue };
            let track = tracks.entry(index).or_insert_with(|| Track { is_of_cpu_time: true, ..Track::default() });
            let stack = *libraries.entry((index, library.to_owned())).or_insert_with(|| {
                track.stacks.push(vec![symbols.library(library)]);
                track.stacks.len() - 1
            });
            track.samples.push((at, stack));
        }
        if script.wait().is_ok_and(|status| status.success()) { Ok(tracks) } else { Err(self.refusal()) }
    }

    /// Waiting closes its input first.
    fn end(&mut self) {
        let _ = self.recorder.wait();
    }

    fn refusal(&mut self) -> Text {
        self.end();
        let mut said = Vec::new();
        let _ = File::open(self.folder.join(ERRORS)).and_then(|file| file.take(MAX_ERROR_BYTES).read_to_end(&mut said));
        let said = String::from_utf8_lossy(&said);
        if ["perf_event_paranoid", "not permitted", "Permission denied"].iter().any(|words| said.contains(words)) {
            "perf is not allowed here. It needs kernel.perf_event_paranoid of 2 or less, and no seccomp filter".into()
        } else {
            text!("perf failed ({})", Text::private(said.trim()))
        }
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        self.end();
    }
}

/// Without the user's settings, by which it could fetch symbols from the network.
fn command(folder: &Path) -> Result<Command, Text> {
    let errors = File::create(folder.join(ERRORS)).map_err(|error| unrunnable(&error))?;
    let mut perf = Command::new("perf");
    perf.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", folder);
    perf.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors);
    Ok(perf)
}

fn unrunnable(error: &std::io::Error) -> Text {
    if error.kind() == ErrorKind::NotFound {
        "perf is not installed".into()
    } else {
        text!("perf cannot run: {}", error)
    }
}

/// Of `PID SECONDS: ADDRESS (LIBRARY)`.
pub(super) fn parse(line: &str) -> Option<(u32, f64, &str)> {
    let (head, rest) = line.split_once(':')?;
    let (pid, seconds) = head.trim().split_once(' ')?;
    Some((pid.parse().ok()?, seconds.trim().parse().ok()?, rest.split_once('(')?.1.trim_end().strip_suffix(')')?))
}
