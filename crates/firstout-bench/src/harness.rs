//! What a plan works with: it prepares samples, and runs them in turn or together.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use firstout_process::{Network, ReservedCore, Scratch};
use firstout_results::{
    Artifact, FailureCode, NetworkKind, PROMPT_LENGTH, Platform, Sample, Status, Timeouts, Warning,
};
use firstout_targets::FileKind;

use crate::arm::{Arm, Prepared};
use crate::bench::RunContext;
use crate::interrupts::Halt;
use crate::recorder::Recorder;
use crate::sample::{Probe, RunResources, SampleSpec};
use crate::shared_core::SharedCore;
use crate::{Bench, BenchError, Progress, RealAccess, ResolvedTarget};

pub(crate) struct Harness<'a> {
    bench: &'a Bench,
    context: RunContext<'a>,
    pub(crate) recorder: Recorder<'a>,
    scratch: Scratch,
    /// Numbers folders and prompts, at a fixed width so that no arm gets the longer path.
    serial: usize,
    /// Whether a tree may still be running, in which case no further sample would be sound.
    pub(crate) is_tainted: bool,
    pace: Pace,
}

struct Pace {
    started: Instant,
    taken: usize,
    planned: usize,
    time_limit: Option<Duration>,
}

impl Bench {
    /// Runs `plan` with a harness of its own, and publishes the artifact that it saved last.
    pub(crate) fn run(
        &self,
        context: RunContext<'_>,
        plan: impl FnOnce(&mut Harness<'_>) -> Result<(), Halt>,
    ) -> Result<Artifact, BenchError> {
        let mut harness = Harness::new(self, context, self.platform(context.real.is_some())?)?;
        let ending = plan(&mut harness);
        harness.finish(ending)
    }
}

impl<'a> Harness<'a> {
    fn new(bench: &'a Bench, context: RunContext<'a>, platform: Platform) -> Result<Self, BenchError> {
        let scratch = Scratch::create(&std::env::temp_dir()).map_err(BenchError::harness("make a folder in TMPDIR"))?;
        let mut recorder = Recorder::new(context.folder, platform)?;
        recorder.credentials.add(context.real.into_iter().flat_map(RealAccess::credentials));
        let pace = Pace { started: Instant::now(), taken: 0, planned: 0, time_limit: None };
        Ok(Self { bench, context, recorder, scratch, serial: 0, is_tainted: false, pace })
    }

    /// Sets how many more samples the plan may take, and how long the whole run, for the progress.
    pub(crate) fn expect(&mut self, samples: usize, time_limit: Option<Duration>) {
        (self.pace.planned, self.pace.time_limit) = (self.pace.taken + samples, time_limit);
    }

    /// `target` with an empty compile cache that nothing else uses.
    pub(crate) fn with_cache(&mut self, target: &ResolvedTarget) -> ResolvedTarget {
        target.with_compile_cache(self.new_path())
    }

    pub(crate) fn arm(&mut self, spec: SampleSpec) -> Result<Arm, BenchError> {
        let is_isolated = self.bench.network == NetworkKind::LoopbackOnly && self.context.real.is_none();
        self.arm_in(if is_isolated { Network::LoopbackOnly } else { Network::Host }, spec)
    }

    pub(crate) fn network(&self) -> NetworkKind {
        self.bench.network
    }

    pub(crate) fn arm_in(&mut self, network: Network, spec: SampleSpec) -> Result<Arm, BenchError> {
        self.recorder.credentials.add_all(&spec.target.credentials);
        Ok(Arm::new(spec, network.open().map_err(BenchError::harness("isolate the network"))?))
    }

    /// Takes and records one sample, and says whether it is valid. `blank` says where it stands in its plan.
    pub(crate) fn take(&mut self, arm: &mut Arm, blank: &Sample) -> Result<bool, Halt> {
        let sample = self.take_probed(arm, blank, &mut ())?;
        let is_valid = sample.is_valid();
        self.recorder.record(sample)?;
        Ok(is_valid)
    }

    /// Leaves the recording to the caller.
    pub(crate) fn take_probed(
        &mut self,
        arm: &mut Arm,
        blank: &Sample,
        probe: &mut impl Probe,
    ) -> Result<Sample, Halt> {
        let mut runs = self.schedule(vec![(arm, blank)], |prepared, shared| {
            prepared.into_iter().map(|(arm, prepared)| arm.run(prepared, shared, probe)).collect()
        })?;
        Ok(runs.remove(0))
    }

    /// Takes and records `samples` at once, each two on one of `cores`. The first of two starts `lead` before the second.
    pub(crate) fn take_together(
        &mut self,
        samples: Vec<(&mut Arm, &Sample)>,
        cores: &[ReservedCore],
        lead: Duration,
    ) -> Result<(), Halt> {
        let runs = self.schedule(samples, |prepared, shared| {
            let probes = cores.iter().flat_map(|core| SharedCore::pair(*core, lead));
            // Each thread owns its probe, so that one whose sample ends early lets the other go on.
            std::thread::scope(|scope| {
                let threads: Vec<_> = (prepared.into_iter().zip(probes))
                    .map(|((arm, prepared), mut probe)| scope.spawn(move || arm.run(prepared, shared, &mut probe)))
                    .collect();
                let joined = threads.into_iter().map(ScopedJoinHandle::join);
                joined.map(|run| run.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
            })
        })?;
        Ok(runs.into_iter().try_for_each(|sample| self.recorder.record(sample))?)
    }

    /// Prepares the samples, has `run` take them, and checks that nothing outside the targets has spoiled them.
    fn schedule(
        &mut self,
        mut samples: Vec<(&mut Arm, &Sample)>,
        mut run: impl FnMut(Vec<(&mut Arm, Prepared)>, RunResources<'_>) -> Vec<Sample>,
    ) -> Result<Vec<Sample>, Halt> {
        loop {
            self.bench.interrupts.check()?;
            self.report_progress(&label(&samples));
            let mut prepared = Vec::new();
            for (arm, blank) in &mut samples {
                let sample = self.prepare(&arm.spec, blank);
                prepared.push((&mut **arm, sample));
            }
            self.bench.was_paused.store(false, Ordering::SeqCst);
            let (interrupts, credentials) = (&self.bench.interrupts, &self.recorder.credentials);
            let mut runs = run(
                prepared,
                RunResources { scratch: &self.scratch, interrupts, credentials, real: self.context.real },
            );

            self.is_tainted |= runs.iter().any(|sample| sample.diagnostics.deferred_temp_root.is_some());
            // A sample that an interrupt cut short says nothing about the target.
            if !runs.iter().all(Sample::is_valid) {
                self.bench.interrupts.check()?;
            }
            let was_paused = self.bench.was_paused.load(Ordering::SeqCst);
            // The benchmark's design replaces no sample.
            if was_paused && !self.is_tainted && samples[0].0.spec.protocol.state.is_some() {
                self.recorder.warn(Warning::Paused);
                continue;
            }
            for ((arm, _), sample) in samples.iter_mut().zip(&mut runs) {
                if was_paused {
                    sample.failure = Some(
                        FailureCode::HarnessError.because("firstout was paused, as by Ctrl-Z, so the times are wrong"),
                    );
                }
                self.check_build(&mut arm.spec.target, sample);
                sample.ended_at_ms = Some(self.pace.started.elapsed().as_millis() as f64);
            }
            self.pace.taken += runs.len();
            return Ok(runs);
        }
    }

    fn prepare(&mut self, spec: &SampleSpec, blank: &Sample) -> Prepared {
        let mut prompt = |_| match self.context.real {
            Some(real) => real.prompt.clone(),
            None => format!("{:x<PROMPT_LENGTH$}", format!("Reply briefly. Benchmark marker {}. ", self.new_serial())),
        };
        let prompts = (0..spec.script.turns()).map(&mut prompt).collect();
        Prepared { sample: blank.clone(), root: self.new_path(), prompts }
    }

    /// Some agents write into their own package, and most of that at their first launch.
    fn check_build(&mut self, target: &mut ResolvedTarget, sample: &mut Sample) {
        match target.stamps.take_change() {
            Some(FileKind::Code) if sample.measured => {
                let message = "the target's code changed during the run. Let the build finish, and run again";
                sample.failure = Some(FailureCode::HarnessError.because(message));
            }
            Some(_) => self.recorder.warn(Warning::TargetChanged { target: target.variant.name.clone() }),
            None => {}
        }
    }

    fn new_serial(&mut self) -> String {
        self.serial += 1;
        format!("{:06}", self.serial)
    }

    pub(crate) fn new_path(&mut self) -> PathBuf {
        let name = self.new_serial();
        self.scratch.path().join(name)
    }

    pub(crate) fn announce(&self, news: &str) {
        (self.bench.report)(&Progress { news: Some(news), stage: None, next: "", done: 0, total: 0, time_left: None });
    }

    fn report_progress(&self, next: &str) {
        let (done, total, elapsed) =
            (self.pace.taken, self.pace.planned.max(self.pace.taken + 1), self.pace.started.elapsed());
        let until_limit = self.pace.time_limit.map_or(Duration::MAX, |limit| limit.saturating_sub(elapsed));
        let time_left = (done > 0).then(|| elapsed.mul_f64((total - done) as f64 / done as f64).min(until_limit));
        (self.bench.report)(&Progress { news: None, stage: self.context.stage, next, done, total, time_left });
    }

    /// Waits for whatever is left to end, and publishes the result.
    fn finish(mut self, ending: Result<(), Halt>) -> Result<Artifact, BenchError> {
        // A keeper goes on killing its tree, and holds the folder until it has succeeded.
        let removal = format!("remove {}", self.scratch.path().display());
        if let Err(error) = self.scratch.close(Duration::from_millis(Timeouts::new(None).emergency_cleanup)) {
            self.recorder.warn(BenchError::harness(removal)(error).into_warning());
        }
        match ending {
            Ok(()) => self.recorder.publish(Status::Complete, None),
            Err(Halt::Interrupted) => self.recorder.publish(Status::Interrupted, None),
            Err(Halt::Failed(error)) => self.recorder.publish(Status::Interrupted, Some(error)),
        }
    }
}

/// Names one pair at most, so that the progress fits in a line.
fn label(samples: &[(&mut Arm, &Sample)]) -> String {
    let first = samples.iter().take(2).map(|(_, blank)| blank.label()).collect::<Vec<_>>().join(" beside ");
    if samples.len() > 2 { format!("{first}, of {} pairs", samples.len() / 2) } else { first }
}
