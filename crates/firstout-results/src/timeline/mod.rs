//! One start of an agent, process by process. Times are milliseconds since the spawn.

mod costs;
mod own_profile;

use std::collections::HashMap;

pub use costs::{Cost, Holder};

use crate::{Milestone, ProviderRequest, RequestRole, Sample, Session, Stage, Text};

/// The share of a stretch that a process must compute or queue to count as busy. Timers and idle threads stay below it.
const BUSY_SHARE: f64 = 0.25;

stored! {
    #[derive(Default)]
    pub struct Timeline {
        /// The wall clock at the spawn, for the exported span.
        pub spawned_at_epoch_ms: f64,
        /// Parents come before their children.
        pub processes: Vec<TimelineProcess>,
        /// What was valid of the agent's own startup profile, in the form in which it is sent.
        pub startup_profile: Option<serde_json::Value>,
        /// How long the `initialize` response travelled, by the two wall clocks.
        pub response_transport_ms: Option<f64>,
        pub sampling: Sampling,
    }

    #[derive(Default)]
    pub struct Sampling {
        /// When the sample ended or failed.
        pub ended: f64,
        pub looks: u32,
        pub longest_gap_ms: f64,
        /// The sampler's own.
        pub cpu_ms: f64,
        /// It stopped early, at its limit of processes or readings.
        pub truncated: bool,
    }

    /// One program. A process that calls `exec` has an entry for each, with the same pid.
    #[derive(Default)]
    pub struct TimelineProcess {
        pub pid: u32,
        /// The index of the entry that started this one, or that it replaced.
        pub parent: Option<usize>,
        /// A file name, as is the script. No other argument is stored.
        pub program: Text,
        pub script: Option<Text>,
        pub began: f64,
        /// Null if it was alive when the sample ended.
        pub ended: Option<f64>,
        /// Each is a time, the CPU time used until then, and the time that its main thread had queued for a core.
        pub readings: Vec<[f64; 3]>,
    }
}

/// What a process did in some stretch, in milliseconds. With several threads, `cpu` can exceed the stretch.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub cpu: f64,
    pub queued: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct StageSpan {
    pub stage: Stage,
    pub from: f64,
    pub to: f64,
}

impl TimelineProcess {
    pub fn usage(&self, from: f64, to: f64) -> Usage {
        let (before, after) = (self.total_at(from), self.total_at(to));
        Usage { cpu: after.cpu - before.cpu, queued: after.queued - before.queued }
    }

    fn total_at(&self, time: f64) -> Usage {
        let next = self.readings.partition_point(|&[at, ..]| at <= time);
        let Some(&[from, cpu, queued]) = self.readings[..next].last() else { return Usage::default() };
        let Some(&[to, later_cpu, later_queued]) = self.readings.get(next) else { return Usage { cpu, queued } };
        let share = (time - from) / (to - from);
        Usage { cpu: cpu + share * (later_cpu - cpu), queued: queued + share * (later_queued - queued) }
    }

    pub(crate) fn is_busy(&self, from: f64, to: f64) -> bool {
        let usage = self.usage(from, to);
        usage.cpu + usage.queued >= BUSY_SHARE * (to - from)
    }

    pub(crate) fn lives_at(&self, time: f64) -> bool {
        self.began <= time && self.ended.is_none_or(|ended| time < ended)
    }

    /// When it ended, or `limit` if it lived on.
    pub fn end_by(&self, limit: f64) -> f64 {
        self.ended.map_or(limit, |ended| ended.min(limit))
    }
}

impl Timeline {
    /// The consecutive stages of the wait. In a sample with no output, the last one runs until the failure.
    pub fn stages(&self, sample: &Sample) -> Vec<StageSpan> {
        let unopened = Session { ordinal: 1, ..Session::default() };
        let at = |milestone: Milestone| milestone.wall_ms(sample, sample.sessions.first().unwrap_or(&unopened));
        let ends = Stage::ALL.into_iter().filter(|stage| *stage != Stage::Answer).map(|stage| (stage, at(stage.end())));
        let last = at(Milestone::FirstOutput).unwrap_or(self.sampling.ended).max(0.0);
        let mut from = 0.0;
        let spans = ends.map(|(stage, end)| {
            let to = end.unwrap_or(last).max(from).min(last);
            StageSpan { stage, from: std::mem::replace(&mut from, to), to }
        });
        spans.filter(|span| span.to > span.from).collect()
    }

    pub(crate) fn alive_at(&self, time: f64) -> impl Iterator<Item = usize> {
        (0..self.processes.len()).filter(move |&index| self.processes[index].lives_at(time))
    }

    /// The index of the program that `pid` was running at `time`. Starts are only estimates, so an early time is its first.
    pub fn program_at(&self, pid: u32, time: f64) -> Option<usize> {
        let own = || (0..self.processes.len()).filter(|&index| self.processes[index].pid == pid);
        own().rfind(|&index| self.processes[index].began <= time).or_else(|| own().next())
    }

    pub fn parent_of(&self, index: usize) -> Option<usize> {
        // The test also keeps a damaged file from forming a cycle.
        self.processes.get(index)?.parent.filter(|&parent| parent < index)
    }

    /// A process, and then its ancestors.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.parent_of(index))
    }

    /// A name for each process, numbered from the second of a kind on.
    pub fn names(&self, read: impl Fn(&Text) -> String) -> Vec<String> {
        let mut seen = HashMap::<_, usize>::new();
        let name = |process: &TimelineProcess| {
            let name = match (&*read(&process.program), process.script.as_ref().map(&read)) {
                ("", _) => "an unnamed process".into(),
                (program, Some(script)) => format!("{program} {script}"),
                (program, None) => program.into(),
            };
            let count = seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count == 1 { name } else { format!("{name} ({count})") }
        };
        self.processes.iter().map(name).collect()
    }

    /// As [`Timeline::names`]. A name with a private part is private as a whole.
    pub fn name_texts(&self) -> Vec<Text> {
        let names = self.names(|text| text.whole().into()).into_iter().zip(self.names(Text::to_string));
        names
            .map(|(whole, shared)| if whole == shared { Text::harmless(whole) } else { Text::private(whole) })
            .collect()
    }
}

impl Sample {
    /// The index of a side request that is under way.
    pub(crate) fn side_request_at(&self, time: f64) -> Option<usize> {
        self.provider_requests.iter().position(|request| {
            request.role == RequestRole::Side
                && request.ready.is_some_and(|ready| (request.arrival..ready).contains(&time))
        })
    }
}

impl ProviderRequest {
    pub fn label(&self) -> String {
        match (self.role, &self.declared_as) {
            (RequestRole::Measured, _) => "measured request".into(),
            (RequestRole::Side, Some(name)) => format!("{name} side request"),
            _ => "undeclared request".into(),
        }
    }
}
