//! Reads what the preloads write: for each program a file `PID.MICROSECONDS.jsonl`, with one record a line.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use firstout_results::functions::{FrameId, FrameKind, Frames, Track};
use firstout_results::timeline::Timeline;
use serde::Deserialize;

use super::package::Program;
use super::raw::{RawFrame, Spawn, local_path};
use super::symbols::Symbols;

/// Of one file. Two minutes of a large agent make about a fifth of it.
const MAX_BYTES: u64 = 64 << 20;
/// A deeper stack keeps its innermost frames.
const MAX_DEPTH: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Record {
    /// Its id, its caller's, its name, its file, and the line and column where it begins, from 0.
    Frame(u64, u64, String, String, usize, usize),
    /// A time in microseconds, and the innermost frame.
    Sample(f64, u64),
    Load(f64, String),
    /// The folder of Python's standard library.
    Stdlib(PathBuf),
}

/// By index in the timeline.
pub(super) fn tracks(
    folder: &Path,
    timeline: &Timeline,
    spawn: Spawn,
    symbols: &mut Symbols,
) -> io::Result<HashMap<usize, Track>> {
    let mut tracks = HashMap::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let program = || {
            let (pid, began) = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.split_once('.')?;
            timeline.program_at(pid.parse().ok()?, spawn.ms_until(began.parse().ok()?))
        };
        if let Some(index) = program().filter(|_| path.is_file()) {
            tracks.insert(index, track(BufReader::new(File::open(&path)?.take(MAX_BYTES)), spawn, symbols));
        }
    }
    Ok(tracks)
}

pub(super) fn track(recording: impl BufRead, spawn: Spawn, symbols: &mut Symbols) -> Track {
    // A kill may have cut the last line short.
    let records = recording.split(b'\n').map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok());
    let (mut calls, mut samples, mut loads, mut stdlib) = (HashMap::new(), Vec::new(), Vec::new(), None);
    for record in records {
        match record {
            Record::Frame(id, caller, name, file, line, column) => {
                calls.insert(id, (caller, RawFrame { name, file, line, column }));
            }
            Record::Sample(at, id) => samples.push((spawn.ms_until(at), id)),
            Record::Load(at, file) => loads.extend(local_path(&file).map(|path| (spawn.ms_until(at), path))),
            Record::Stdlib(folder) => stdlib = Some(folder),
        }
    }
    let program = Program::new(stdlib, loads.iter().map(|(_, path)| path.as_path()));
    let (mut track, mut seen) = (Track::default(), HashSet::new());
    for (at, path) in loads.iter().filter(|(_, path)| seen.insert(path)) {
        track.loads.extend(symbols.loads(path, &program, *at));
    }
    let calls: HashMap<_, _> =
        calls.into_iter().map(|(id, (caller, raw))| (id, (caller, symbols.frame(raw, &program)))).collect();
    let mut stacks = HashMap::new();
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (at, id) in samples {
        let stack = *stacks.entry(id).or_insert_with(|| {
            let outward = std::iter::successors(calls.get(&id), |(caller, _)| calls.get(caller));
            // The first limit ends a cycle in a damaged file.
            let frames: Vec<_> = outward.take(10 * MAX_DEPTH).filter_map(|(_, frame)| *frame).collect();
            track.stacks.push(folded(frames.into_iter().rev(), &symbols.frames));
            track.stacks.len() - 1
        });
        track.samples.push((at, stack));
    }
    track
}

/// Without the insides of the runtime and of its loader, which differ from run to run and are not the author's.
fn folded(inward: impl Iterator<Item = FrameId>, frames: &Frames) -> Vec<FrameId> {
    use FrameKind::{Loader, Runtime, TopLevel};
    let mut stack = Vec::new();
    for id in inward {
        match (stack.last().map(|&caller: &FrameId| frames[caller].kind), frames[id].kind) {
            (Some(Loader | Runtime), Runtime) | (Some(Loader), Loader) => continue,
            (Some(Runtime), Loader) | (Some(Loader), TopLevel) => drop(stack.pop()),
            _ => {}
        }
        stack.push(id);
    }
    stack.split_off(stack.len().saturating_sub(MAX_DEPTH))
}
