//! The probe that follows each process of a sample through `/proc`, for its timeline.

use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use firstout_process::{FileName, Program, Reading, Recording, Sampler};
use firstout_profile::Profile;
use firstout_results::timeline::{Sampling, Timeline, TimelineProcess};
use firstout_results::{Sample, Text, Timeouts};

use crate::clock::{Clock, Listener};
use crate::disclosure::quote;
use crate::sample::Probe;

#[derive(Default)]
pub(crate) struct Watcher {
    sampler: Option<io::Result<Sampler>>,
    seen: Option<io::Result<Seen>>,
}

struct Seen {
    clock: Clock,
    spawned_at: SystemTime,
    ended: Instant,
    recording: Recording,
    profile: Option<Profile>,
}

impl Probe for Watcher {
    fn initialize_meta(&self) -> Option<serde_json::Value> {
        Some(firstout_profile::request_meta())
    }

    fn prepared(&mut self, keeper_pid: u32) -> io::Result<Option<Listener>> {
        self.sampler = Some(Sampler::start(keeper_pid));
        Ok(None)
    }

    fn finished(&mut self, _: &mut Sample, clock: Clock, initialize_result: Option<&str>) {
        let (ended, wall) = (Instant::now(), SystemTime::now());
        self.seen = self.sampler.take().map(|sampler| {
            let (spawned_at, recording) = (wall - (ended - clock.spawn), sampler?.finish()?);
            Ok(Seen {
                clock,
                spawned_at,
                ended,
                recording,
                profile: initialize_result.and_then(Profile::from_initialize_result),
            })
        });
    }
}

impl Watcher {
    /// `None` if the target was never started. Only a file from before `began` has a name that may be shared.
    pub(crate) fn timeline(self, sample: &Sample, timeouts: Timeouts, began: Duration) -> Option<io::Result<Timeline>> {
        self.seen.map(|seen| Ok(seen?.timeline(sample, timeouts, began)))
    }
}

impl Seen {
    fn timeline(self, sample: &Sample, timeouts: Timeouts, began: Duration) -> Timeline {
        let Recording { programs, looks, longest_gap, cpu, truncated } = &self.recording;
        let mut processes: Vec<_> = programs.iter().map(|program| self.process(program, began)).collect();
        // The start of the process that was spawned needs no estimate.
        if let Some(first) = processes.first_mut().filter(|first| Some(first.pid) == sample.pid) {
            (first.began, first.readings[0][0]) = (0.0, 0.0);
        }
        // After a crash the harness waits for last words, which is none of the target's time.
        let ended = processes.iter().map(|process| process.end_by(self.clock.ms(self.ended))).fold(0.0, f64::max);
        let received = sample.timestamps.daemon_ready.map(|ms| self.spawned_at + Duration::from_secs_f64(ms / 1e3));
        let transport =
            |(profile, received)| Profile::transport_ms(profile, received, Duration::from_millis(timeouts.boot));
        Timeline {
            spawned_at_epoch_ms: ms(self.spawned_at.duration_since(UNIX_EPOCH).unwrap_or_default()),
            processes,
            startup_profile: self.profile.as_ref().map(Profile::to_json),
            response_transport_ms: self.profile.as_ref().zip(received).and_then(transport),
            sampling: Sampling {
                ended,
                looks: *looks,
                longest_gap_ms: ms(*longest_gap),
                cpu_ms: ms(*cpu),
                truncated: *truncated,
            },
        }
    }

    fn process(&self, program: &Program, run_began: Duration) -> TimelineProcess {
        // A target can give a new file any name, its key included.
        let name = |name: &FileName| match name.changed {
            Some(changed) if changed < run_began => Text::harmless(&name.text),
            _ => quote(&name.text),
        };
        let reading = |reading: &Reading| [self.clock.ms(reading.at), ms(reading.cpu), ms(reading.queued)];
        TimelineProcess {
            pid: program.pid,
            parent: program.parent,
            program: name(&program.name.program),
            script: program.name.script.as_ref().map(name),
            began: self.clock.ms(program.began),
            ended: program.ended.map(|ended| self.clock.ms(ended)),
            readings: program.readings.iter().map(reading).collect(),
        }
    }
}

fn ms(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
