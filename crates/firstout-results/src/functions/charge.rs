//! Gives each moment of one profiled start to the stack that first output was waiting for.
//!
//! The process that asks the Provider, and those that started it, are the agent. Any other is a helper, and counts only
//! while the agent is idle, and only if the agent does not go on without it.

use std::collections::{BTreeMap, HashMap};

use super::{Activity, Frame, FrameId, FrameKind, Frames};
use crate::timeline::{StageSpan, Timeline};
use crate::{Milestone, Sample, Stage};

/// Half the samplers' interval.
const SLICE_MS: f64 = 0.5;
/// A longer stage gets wider slices.
const MAX_SLICES: f64 = 20_000.0;
/// The sampler knows when a process starts, stops computing or ends to within about this much.
const BLUR_MS: f64 = 20.0;

/// What a profiler saw of one program. Times are milliseconds since the spawn.
#[derive(Default)]
pub struct Track {
    /// Outermost frame first. An empty one is that of an idle runtime.
    pub stacks: Vec<Vec<FrameId>>,
    /// In order: a time, and the index of the stack that ran since the sample before.
    pub samples: Vec<(f64, usize)>,
    pub loads: Vec<Load>,
    /// Whether it has samples only while the process is on a core.
    pub is_of_cpu_time: bool,
}

/// A source file that was loaded, alone or in a bundle.
#[derive(Clone, Copy)]
pub struct Load {
    pub at: f64,
    /// Its top-level code.
    pub frame: FrameId,
    pub bytes: u64,
}

#[derive(Default, Clone)]
pub struct Charged {
    pub(super) wait_ms: f64,
    /// Each stack begins with a process.
    pub(super) stacks: BTreeMap<(Stage, Vec<FrameId>), f64>,
    /// Each with its process.
    pub(super) loads: Vec<(Stage, FrameId, Load)>,
    /// How long each process that has no track held the wait by computing, by its index in the timeline.
    pub untracked_ms: BTreeMap<usize, f64>,
}

struct Start<'a> {
    sample: &'a Sample,
    timeline: &'a Timeline,
    tracks: &'a HashMap<usize, Track>,
    /// The agent's processes, the one that asks the Provider first.
    agent: Vec<usize>,
    process_frames: Vec<FrameId>,
}

#[derive(Clone, Copy)]
struct Slice {
    span: StageSpan,
    from: f64,
    to: f64,
    /// When the agent is next busy, or the stage ends.
    resumes: f64,
}

impl Track {
    fn stack_at(&self, now: f64) -> &[FrameId] {
        let next = self.samples.get(self.samples.partition_point(|&(at, _)| at < now));
        let next = next.filter(|(at, _)| !self.is_of_cpu_time || at - now < BLUR_MS);
        next.map_or(&[], |&(_, stack)| &self.stacks[stack])
    }
}

impl Charged {
    /// `tracks` are by index in the timeline. `requester` is the pid that sent the measured request, if that was seen.
    pub fn of(
        frames: &mut Frames,
        sample: &Sample,
        timeline: &Timeline,
        tracks: &HashMap<usize, Track>,
        requester: Option<u32>,
    ) -> Self {
        let spans = timeline.stages(sample);
        let mut charged = Self { wait_ms: spans.last().map_or(0.0, |last| last.to), ..Self::default() };
        let asked = sample.sessions.first().and_then(|session| Milestone::Request.wall_ms(sample, session));
        let asked = asked.unwrap_or(charged.wait_ms);
        let rank = |index: &usize| {
            let process = &timeline.processes[*index];
            (Some(process.pid) == requester, process.usage(0.0, asked).cpu)
        };
        let last = timeline.alive_at(asked).max_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("times are numbers"));
        let process = |name| frames.add(Frame::new(FrameKind::Process, name));
        let start = Start {
            sample,
            timeline,
            tracks,
            agent: last.into_iter().flat_map(|index| timeline.lineage(index)).collect(),
            process_frames: timeline.name_texts().into_iter().map(process).collect(),
        };
        for span in spans.into_iter().filter(|span| span.stage != Stage::Provider) {
            charged.add_stage(frames, &start, span);
        }
        charged
    }

    /// The wait, less the Provider's delay, the profilers' own time, and queueing for a core.
    pub fn total_ms(&self) -> f64 {
        self.stacks.values().sum()
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a count of at most `MAX_SLICES`")]
    fn add_stage(&mut self, frames: &mut Frames, start: &Start<'_>, span: StageSpan) {
        let count = ((span.to - span.from) / SLICE_MS).ceil().min(MAX_SLICES);
        let width = (span.to - span.from) / count;
        let profiling = frames.activity(Activity::Profiling);
        let (mut resumes, mut has_held) = (span.to, vec![false; start.process_frames.len()]);
        for from in (0..count as u32).rev().map(|slice| span.from + f64::from(slice) * width) {
            let slice = Slice { span, from, to: from + width, resumes };
            if start.agent.iter().any(|&index| start.is_busy(index, slice)) {
                resumes = from;
            }
            let Some((holder, stack)) = start.holder(frames, slice) else { continue };
            if stack.last() == Some(&profiling) {
                continue;
            }
            has_held[holder] = true;
            // Queueing is the machine's doing, and would be charged to whichever function it interrupts.
            let ms = width - start.timeline.processes[holder].usage(from, slice.to).queued.clamp(0.0, width);
            *self.stacks.entry((span.stage, stack)).or_default() += ms;
            if start.is_busy(holder, slice) && !start.tracks.contains_key(&holder) {
                *self.untracked_ms.entry(holder).or_default() += ms;
            }
        }
        for (&index, track) in start.tracks.iter().filter(|(index, _)| has_held[**index]) {
            let loads = track.loads.iter().filter(|load| (span.from..span.to).contains(&load.at));
            self.loads.extend(loads.map(|load| (span.stage, start.process_frames[index], *load)));
        }
    }
}

impl Slice {
    fn middle(self) -> f64 {
        f64::midpoint(self.from, self.to)
    }
}

impl Start<'_> {
    fn is_busy(&self, index: usize, slice: Slice) -> bool {
        let process = &self.timeline.processes[index];
        process.lives_at(slice.middle()) && process.is_busy(slice.from, slice.to)
    }

    /// The process that holds the wait, and the stack that leads there. `None` if the agent was not seen alive.
    fn holder(&self, frames: &mut Frames, slice: Slice) -> Option<(usize, Vec<FrameId>)> {
        let (now, processes) = (slice.middle(), &self.timeline.processes);
        let alive = || self.agent.iter().copied().filter(|&index| processes[index].lives_at(now));
        let agent = alive().find(|&index| self.is_busy(index, slice)).or_else(|| alive().next())?;
        let mut stack = self.stack(frames, agent, slice);
        if self.is_busy(agent, slice) {
            return Some((agent, stack));
        }
        // An agent that is idle inside a function has made a blocking call, which a helper can end only by ending.
        let is_blocked = stack.last().is_some_and(|&leaf| !frames.is_activity(leaf, Activity::Idle));
        // The profiler wakes a blocked agent, which can then seem to resume. Its stack shows that the call goes on.
        let track = self.tracks.get(&agent).filter(|_| is_blocked);
        let is_in_call_at = |time: f64| track.is_some_and(|track| track.stack_at(time) == track.stack_at(now));
        let is_awaited = |index: &usize| {
            let (helper, soon) = (&processes[*index], slice.resumes + BLUR_MS);
            helper.ended.is_some_and(|ended| ended <= soon || is_in_call_at(ended - BLUR_MS))
                || !(is_blocked || helper.is_busy(soon, soon + BLUR_MS))
        };
        let awaited = || self.timeline.alive_at(now).filter(|index| !self.agent.contains(index)).filter(is_awaited);
        // A blocked agent starts nothing more, so the call is for the last helper that it started.
        let called = is_blocked.then(|| awaited().filter_map(|index| self.agents_child_above(index)).max());
        let helpers = || awaited().filter(|&index| called.is_none_or(|child| self.agents_child_above(index) == child));
        let busy = helpers().filter(|&index| self.is_busy(index, slice)).last();
        if busy.is_none() && !is_blocked && self.sample.side_request_at(now).is_some() {
            return Some((agent, vec![self.process_frames[agent], frames.activity(Activity::SideRequest)]));
        }
        // A helper that a stage starts at once can seem to be older than the stage.
        let since = slice.span.from - if is_blocked { BLUR_MS } else { 0.0 };
        let newcomer = || helpers().filter(|&index| processes[index].began >= since).last();
        let Some(helper) = busy.or_else(newcomer) else { return Some((agent, stack)) };
        if !is_blocked {
            stack.truncate(1);
        }
        stack.extend(self.stack(frames, helper, slice));
        Some((helper, stack))
    }

    /// The helper itself, or its ancestor that the agent started.
    fn agents_child_above(&self, helper: usize) -> Option<usize> {
        let has_agent_as_parent =
            |index: &usize| self.timeline.parent_of(*index).is_some_and(|parent| self.agent.contains(&parent));
        self.timeline.lineage(helper).find(has_agent_as_parent)
    }

    fn stack(&self, frames: &mut Frames, index: usize, slice: Slice) -> Vec<FrameId> {
        let (track, is_busy) = (self.tracks.get(&index), self.is_busy(index, slice));
        let sampled = track.filter(|track| is_busy || !track.is_of_cpu_time);
        let mut stack = vec![self.process_frames[index]];
        stack.extend(sampled.into_iter().flat_map(|track| track.stack_at(slice.middle())));
        if stack.len() == 1 {
            stack.push(frames.activity(match track {
                _ if !is_busy => Activity::Idle,
                Some(track) if !track.is_of_cpu_time => Activity::Native,
                _ => Activity::Computing,
            }));
        }
        stack
    }
}
