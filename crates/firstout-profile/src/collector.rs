//! The agent's side: takes marks until the first `initialize` response.

use std::ffi::OsStr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use crate::marks::Marks;
use crate::profile::epoch_ms;
use crate::{META_KEY, Phase, Profile, VERSION};

/// Collects one process's startup profile. Until it is activated, and once it has responded, marks do nothing.
///
/// Each mark keeps its first timestamp. Config phases are taken only inside [`Phase::BootstrapConfig`].
#[derive(Debug, Default)]
pub struct Collector(Mutex<State>);

#[derive(Debug, Default)]
enum State {
    #[default]
    Inactive,
    Collecting {
        process_start: Instant,
        marks: Box<Marks>,
    },
    Frozen(Box<Profile>),
}

impl Collector {
    /// An inactive collector, fit for a `static`.
    pub const fn new() -> Self {
        Self(Mutex::new(State::Inactive))
    }

    /// Starts collecting. Call it first in `main`: the process's start is estimated from this thread's CPU time.
    pub fn activate(&self) {
        let (used, now) = (thread_cpu_time(), Instant::now());
        self.activate_at(now.checked_sub(used).unwrap_or(now));
    }

    /// Activates if the raw `arguments` hold `--acp` or `--experimental-acp`.
    pub fn activate_if_acp(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        if arguments
            .into_iter()
            .any(|argument| ["--acp", "--experimental-acp"].map(OsStr::new).contains(&argument.as_ref()))
        {
            self.activate();
        }
    }

    /// Starts collecting, for a caller that knows when the process began.
    pub fn activate_at(&self, process_start: Instant) {
        let mut state = self.state();
        if matches!(*state, State::Inactive) {
            *state = State::Collecting { process_start, marks: Box::new(Marks::new(process_start.elapsed())) };
        }
    }

    /// Marks the beginning of `phase`.
    pub fn begin(&self, phase: Phase) {
        self.mark(|marks, now| marks.begin(phase, now));
    }

    /// Marks the end of `phase`.
    pub fn end(&self, phase: Phase) {
        self.mark(|marks, now| marks.end(phase, now));
    }

    /// Runs `work` as `phase`.
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        self.begin(phase);
        let result = work();
        self.end(phase);
        result
    }

    /// Records `phases`, and the phases inside them, as having taken no time.
    pub fn skip(&self, phases: &[Phase]) {
        self.mark(|marks, now| phases.iter().for_each(|&phase| marks.skip(phase, now)));
    }

    /// Ends [`Phase::InitializeHandler`] and freezes the profile. Call it for every `initialize`, with the request's
    /// `_meta`, once the rest of the result is built.
    ///
    /// Returns the value for [`META_KEY`] in the result's `_meta` if the request asked for this version.
    pub fn respond(&self, request_meta: Option<&Value>) -> Option<Value> {
        let mut state = self.state();
        if let State::Collecting { process_start, marks } = &mut *state {
            let now = process_start.elapsed();
            marks.end(Phase::InitializeHandler, now);
            *state = State::Frozen(Box::new(marks.profile(now, epoch_ms(SystemTime::now()))));
        }
        let State::Frozen(profile) = &*state else { return None };
        (request_meta?[META_KEY]["v"].as_f64() == Some(VERSION.into())).then(|| profile.to_json())
    }

    fn mark(&self, record: impl FnOnce(&mut Marks, Duration)) {
        if let State::Collecting { process_start, marks } = &mut *self.state() {
            record(marks, process_start.elapsed());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(unix)]
fn thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn thread_cpu_time() -> Duration {
    Duration::ZERO
}
