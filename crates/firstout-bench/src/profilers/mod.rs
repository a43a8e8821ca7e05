//! Starts under profilers, which name the functions that a wait is spent in.
//!
//! Node and Python each load a script from `preloads/`, by a variable that every process of the tree inherits. `perf`
//! watches the rest from outside.

#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod package;
mod perf;
mod probe;
mod raw;
mod recording;
mod source;
mod symbols;

use std::time::Duration;

use firstout_results::functions::{Charged, Functions, Unsampled};
use firstout_results::timeline::Timeline;
use firstout_results::{Arms, Failure, FailureCode, Sample, Stage, Text};

use crate::arm::Arm;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::sample::Script;
use probe::Profilers;
use symbols::Symbols;

/// Of each of two builds, unless the user says otherwise.
pub(crate) const RUNS_OF_TWO: usize = 7;
/// A process that computes for less than this share of the wait, or this time, is not worth `perf` or a note.
const NOTABLE_SHARE: f64 = 0.03;
const NOTABLE_MS: f64 = 10.0;

/// The profiled starts of one run.
pub(crate) struct Profiling<'h, 'a> {
    harness: &'h mut Harness<'a>,
    symbols: Symbols,
    perf: PerfUse,
    unsampled: Vec<Unsampled>,
}

enum PerfUse {
    /// It adds to each start, so it waits until a native process has been seen to matter.
    NotYet,
    Wanted,
    Failed(Text),
}

impl<'h, 'a> Profiling<'h, 'a> {
    /// Only files from before `began`, by the file clock, prove a name harmless.
    pub(crate) fn new(harness: &'h mut Harness<'a>, began: Duration) -> Self {
        Self { harness, symbols: Symbols::new(began), perf: PerfUse::NotYet, unsampled: Vec::new() }
    }

    /// The arm has been warmed up.
    pub(crate) fn one(mut self, arm: &mut Arm, runs: usize, unprofiled: &Sample) -> Result<Functions, Halt> {
        let name = unprofiled.variant.clone();
        let ([charged], failure) = self.take_rounds([(&name, arm)], runs)?;
        let length = |stage: Stage| stage.of(unprofiled, unprofiled.sessions.first()?);
        Ok(Functions { unsampled: self.unsampled, failure, ..Functions::of(&self.symbols.frames, &charged, length) })
    }

    /// The arms have been warmed up.
    pub(crate) fn two(mut self, arms: Arms<&mut Arm>, runs: usize) -> Result<Functions, Halt> {
        let ([control, candidate], failure) = self.take_rounds(arms.named(), runs)?;
        let runs = Arms { control: &control[..], candidate: &candidate };
        let found = Functions::difference(&self.symbols.frames, runs, &|frame| self.symbols.is_added(frame));
        Ok(Functions { unsampled: self.unsampled, failure, ..found })
    }

    /// The starts of every whole round, and the failure that ended them early.
    fn take_rounds<const N: usize>(
        &mut self,
        mut arms: [(&str, &mut Arm); N],
        runs: usize,
    ) -> Result<([Vec<Charged>; N], Option<Failure>), Halt> {
        let mut taken = [const { Vec::new() }; N];
        while taken[0].len() < runs {
            let (done, had_perf) = (taken[0].len(), !matches!(self.perf, PerfUse::NotYet));
            self.harness.expect(N * (runs - done), None);
            // The arms take turns at going first.
            for index in (0..N).map(|place| (place + done) % N) {
                let (name, arm) = &mut arms[index];
                match self.take(name, arm, done)? {
                    Ok(charged) => taken[index].push(charged),
                    Err(failure) => {
                        for runs in &mut taken {
                            runs.truncate(done);
                        }
                        return Ok((taken, Some(failure)));
                    }
                }
            }
            if !had_perf && matches!(self.perf, PerfUse::Wanted) {
                taken.iter_mut().for_each(Vec::clear);
            }
        }
        Ok((taken, None))
    }

    fn take(&mut self, name: &str, arm: &mut Arm, done: usize) -> Result<Result<Charged, Failure>, Halt> {
        if self.harness.is_tainted {
            return Ok(Err(FailureCode::CleanupTimeout.because("an earlier start has not ended")));
        }
        arm.spec.script = Script::Turns { sessions: 1 };
        let variant = format!("{name} under profilers");
        let blank = Sample { variant, measured: true, sample_index: done + 1, ..Sample::default() };
        let mut probe = Profilers::new(self.harness.new_path(), matches!(self.perf, PerfUse::Wanted));
        let mut sample = self.harness.take_probed(arm, &blank, &mut probe)?;
        // What goes wrong in the cleanup takes nothing from the stacks.
        let seen = sample.failure.take().map_or(Ok(()), Err);
        let seen = seen.and_then(|()| Ok(probe.read(&sample, arm.spec.protocol.timeouts_ms, &mut self.symbols)?));
        Ok(seen.map(|seen| {
            if let Some(reason) = seen.perf_failure {
                self.perf = PerfUse::Failed(reason);
            }
            let charged = Charged::of(&mut self.symbols.frames, &sample, &seen.timeline, &seen.tracks, seen.requester);
            self.note_unsampled(&charged, &seen.timeline, done);
            charged
        }))
    }

    fn note_unsampled(&mut self, charged: &Charged, timeline: &Timeline, done: usize) {
        let (names, notable_ms) = (timeline.name_texts(), NOTABLE_MS.max(NOTABLE_SHARE * charged.total_ms()));
        for (&index, _) in charged.untracked_ms.iter().filter(|(_, ms)| **ms >= notable_ms) {
            let program = timeline.processes[index].program.whole();
            let reason = match &self.perf {
                _ if program.starts_with("node") || program.starts_with("python") => {
                    "it did not load the profiler, or was killed before that had written".into()
                }
                PerfUse::Failed(reason) => reason.clone(),
                PerfUse::NotYet if done == 0 => {
                    self.perf = PerfUse::Wanted;
                    continue;
                }
                _ => continue,
            };
            if self.unsampled.iter().all(|known| known.process != names[index]) {
                self.unsampled.push(Unsampled { process: names[index].clone(), reason });
            }
        }
    }
}
