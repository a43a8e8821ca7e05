//! The probe of one profiled start.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

use firstout_process::{Launch, Scratch, connected_below};
use firstout_results::functions::Track;
use firstout_results::timeline::Timeline;
use firstout_results::{Milestone, Sample, Text, Timeouts};
use rustix::time::{ClockId, clock_gettime};

use super::perf::Perf;
use super::raw::{NODE_PRELOAD, Spawn};
use super::recording;
use super::symbols::Symbols;
use crate::clock::{Clock, Listener};
use crate::sample::Probe;
use crate::watcher::Watcher;

pub(super) struct Profilers {
    /// Holds the preloads, and what they and `perf` write.
    folder: PathBuf,
    wants_perf: bool,
    perf: Option<Result<Perf, Text>>,
    watcher: Watcher,
    requester: Arc<OnceLock<Option<u32>>>,
    spawn: Spawn,
}

pub(super) struct Seen {
    pub(super) timeline: Timeline,
    pub(super) tracks: HashMap<usize, Track>,
    pub(super) requester: Option<u32>,
    pub(super) perf_failure: Option<Text>,
}

impl Profilers {
    pub(super) fn new(folder: PathBuf, wants_perf: bool) -> Self {
        let (perf, watcher, requester, spawn) = Default::default();
        Self { folder, wants_perf, perf, watcher, requester, spawn }
    }

    /// Once the tree has ended, which is when Node writes.
    pub(super) fn read(self, sample: &Sample, timeouts: Timeouts, symbols: &mut Symbols) -> io::Result<Seen> {
        let timeline = self.watcher.timeline(sample, timeouts, symbols.began).ok_or(io::ErrorKind::NotFound)??;
        let native = self.perf.map(|perf| perf?.tracks(&timeline, self.spawn, symbols)).transpose();
        let (mut tracks, perf_failure) = match native {
            Ok(tracks) => (tracks.unwrap_or_default(), None),
            Err(reason) => (HashMap::new(), Some(reason)),
        };
        tracks.extend(recording::tracks(&self.folder, &timeline, self.spawn, symbols)?);
        Scratch::remove(&self.folder)?;
        Ok(Seen { timeline, tracks, requester: self.requester.get().copied().flatten(), perf_failure })
    }
}

impl Probe for Profilers {
    fn change_launch(&mut self, launch: &mut Launch) -> io::Result<()> {
        fs::create_dir(&self.folder)?;
        let preload = self.folder.join(NODE_PRELOAD);
        fs::write(&preload, include_str!("../../preloads/node.cjs"))?;
        fs::write(self.folder.join("sitecustomize.py"), include_str!("../../preloads/sitecustomize.py"))?;
        let quoted = preload.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
        prepend(launch, "NODE_OPTIONS", format!("--require \"{quoted}\"").into(), " ");
        prepend(launch, "PYTHONPATH", self.folder.clone().into(), ":");
        Ok(())
    }

    fn prepared(&mut self, keeper_pid: u32) -> io::Result<Option<Listener>> {
        self.perf = self.wants_perf.then(|| Perf::attach(keeper_pid, &self.folder));
        self.watcher.prepared(keeper_pid)?;
        let requester = Arc::clone(&self.requester);
        Ok(Some(Arc::new(move |milestone| {
            if milestone == Milestone::Request {
                requester.get_or_init(|| connected_below(keeper_pid));
            }
        })))
    }

    fn finished(&mut self, sample: &mut Sample, clock: Clock, _: Option<&str>) {
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        self.spawn = Spawn(now.saturating_sub(clock.spawn.elapsed()));
        self.watcher.finished(sample, clock, None);
    }
}

/// What the target sets stays, after `value`.
fn prepend(launch: &mut Launch, name: &str, mut value: OsString, separator: &str) {
    for (_, own) in launch.env.extract_if(.., |(own, _)| own == name).filter(|(_, own)| !own.is_empty()) {
        value.push(separator);
        value.push(own);
    }
    launch.env.push((name.into(), value));
}
