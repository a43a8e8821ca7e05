//! The report of `profile`: the largest costs or the difference, then the waterfall and what it cannot show.

use std::collections::BTreeMap;

use firstout_profile::{Field, Group};

use super::functions::{Named, when};
use super::{Reader, verdict};
use crate::document::{Block, Table};
use crate::waterfall::{Kind, Lane, Waterfall};
use firstout_results::functions::Functions;
use firstout_results::modes::Profiled;
use firstout_results::timeline::{Cost, Holder, Timeline};
use firstout_results::words::{count, ms, number, signed};
use firstout_results::{Sample, Stage};

/// A process that lives for less than this share of the wait gets no lane.
const LANE_SHARE: f64 = 0.02;
const MAX_PROCESS_LANES: usize = 30;
/// Below this, the readings are too coarse to tell computing from waiting.
const RESOLUTION_MS: f64 = 20.0;

struct View<'a> {
    profiled: &'a Profiled,
    sample: &'a Sample,
    timeline: &'a Timeline,
    reader: Reader<'a>,
    names: Vec<String>,
    wait_ms: f64,
}

pub(super) fn profile(profiled: &Profiled, reader: Reader<'_>) -> Vec<Block> {
    let mut blocks = verdict(&profiled.summary.decision);
    let Some(view) = View::of(profiled, reader) else { return blocks };
    let Some(functions) = &profiled.functions else {
        blocks.push(view.largest_by_process());
        blocks.extend(timeline(&view));
        return blocks;
    };
    let named = Named { functions, reader };
    let mut evidence = Vec::new();
    if profiled.config.control.is_some() {
        blocks.extend(named.grown());
        evidence.extend([Block::Table(stage_table(profiled)), difference_note(functions)]);
        evidence.push(Block::Heading("One start of the candidate".into()));
    } else if named.goes_below_processes() {
        blocks.extend(named.largest(view.wait_ms));
        evidence.push(Block::Note(format!(
            "These costs are medians of {} under profilers, which took {}, shrunk to the stages of the start below.",
            count(functions.runs, "start"),
            ms(functions.profiled_wait_ms)
        )));
    } else {
        blocks.push(view.largest_by_process());
    }
    blocks.extend([named.caveats(), evidence, timeline(&view), named.evidence()].into_iter().flatten());
    blocks
}

/// What a comparison ends with once it has found a regression.
pub(super) fn regression(functions: &Functions, reader: Reader<'_>) -> Vec<Block> {
    let named = Named { functions, reader };
    let heading = vec![Block::Heading("What is new or slower".into())];
    let note = (functions.runs > 0).then(|| difference_note(functions)).into_iter().collect();
    [heading, named.grown(), named.caveats(), note, named.evidence()].into_iter().flatten().collect()
}

fn difference_note(functions: &Functions) -> Block {
    Block::Note(format!(
        "Functions are timed in {} of each target under profilers, which slow them down. Only what stands out from \
         the scatter of those starts is named.",
        count(functions.runs, "start")
    ))
}

fn stage_table(profiled: &Profiled) -> Table {
    let row = |stage: Stage| {
        let arms = profiled.medians(|sample| stage.of(sample, sample.sessions.first()?))?;
        Some(vec![stage.label().into(), number(arms.control), number(arms.candidate), signed(arms.delta())])
    };
    let first = format!("Medians of {}, in ms", count(profiled.runs.len() / 2, "unprofiled start"));
    Table::new(&[&first, "control", "candidate", "delta"], Stage::OF_WORK.into_iter().filter_map(row))
}

fn timeline(view: &View<'_>) -> Vec<Block> {
    let has_lane = view.processes_with_a_lane();
    let mut blocks = vec![Block::Waterfall(view.waterfall(&has_lane))];
    blocks.extend(
        [view.left_out(&has_lane), view.own_profile_note(), Some(view.sampling_note())]
            .into_iter()
            .flatten()
            .map(Block::Note),
    );
    if view.timeline.sampling.truncated {
        blocks
            .push(Block::Warning("The sampler reached its limit and stopped, so later work shows as waiting.".into()));
    }
    blocks.extend([view.before_the_answering_process(), view.second_session()].into_iter().flatten().map(Block::Text));
    blocks.push(Block::Details("Every process".into(), vec![Block::Table(view.process_table())]));
    blocks
}

impl<'a> View<'a> {
    fn of(profiled: &'a Profiled, reader: Reader<'a>) -> Option<Self> {
        let (sample, timeline) = profiled.shown().filter(|_| profiled.summary.wait_ms > 0.0)?;
        Some(Self {
            profiled,
            sample,
            timeline,
            reader,
            names: timeline.names(|text| reader.excerpt(text)),
            wait_ms: profiled.summary.wait_ms,
        })
    }

    fn largest(&self) -> impl Iterator<Item = &Cost> {
        self.profiled.summary.costs.iter().filter(|cost| cost.holder != Holder::Provider).take(3)
    }

    fn largest_by_process(&self) -> Block {
        Block::List((1..).zip(self.largest()).map(|(rank, cost)| format!("{rank}. {}", self.describe(cost))).collect())
    }

    /// The processes that began before the wait was over.
    fn processes(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|&index| self.timeline.processes[index].began < self.wait_ms)
    }

    fn lifetime(&self, index: usize) -> f64 {
        let process = &self.timeline.processes[index];
        process.end_by(self.wait_ms) - process.began
    }

    /// The longest-lived, the costliest, the one that answers, and their ancestors.
    fn processes_with_a_lane(&self) -> Vec<bool> {
        let mut chosen: Vec<_> =
            self.processes().filter(|&index| self.lifetime(index) >= LANE_SHARE * self.wait_ms).collect();
        chosen.sort_by(|&a, &b| self.lifetime(b).total_cmp(&self.lifetime(a)));
        chosen.truncate(MAX_PROCESS_LANES);
        let named = |&index: &usize| {
            self.profiled.summary.answering_process == Some(index)
                || self.largest().any(|cost| cost.holder == Holder::Process(index))
        };
        let mut has_lane = vec![false; self.names.len()];
        for index in self.processes().filter(named).chain(chosen) {
            self.timeline.lineage(index).for_each(|index| has_lane[index] = true);
        }
        has_lane
    }

    fn waterfall(&self, has_lane: &[bool]) -> Waterfall {
        let lane =
            |label: &str, from: f64, to: f64, kind| Lane { label: label.into(), depth: 1, from, ms: to - from, kind };
        let stages = self.timeline.stages(self.sample).into_iter();
        let stages = stages.map(|span| lane(span.stage.label(), span.from, span.to, Kind::Stage(span.stage)));
        let requests = self.sample.provider_requests.iter().filter(|request| request.arrival < self.wait_ms);
        let requests = requests.map(|request| {
            lane(&request.label(), request.arrival, request.ready.unwrap_or(request.arrival), Kind::Request)
        });

        // Sorting by the path from the root puts each process under its parent.
        let mut order: Vec<Vec<_>> = self
            .processes()
            .filter(|&index| has_lane[index])
            .map(|index| self.timeline.lineage(index).collect())
            .collect();
        order.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
        let mut processes = Vec::new();
        for lineage in order {
            let (index, depth) = (lineage[0], lineage.len());
            let process = &self.timeline.processes[index];
            let own =
                lane(&self.names[index], process.began, process.end_by(self.wait_ms), Kind::Process(process.clone()));
            processes.push(Lane { depth, ..own });
            if self.profiled.summary.answering_process == Some(index) {
                processes.extend(self.timeline.own_phases(self.sample).into_iter().map(|phase| Lane {
                    depth: depth + 1 + phase.depth,
                    ms: phase.ms,
                    ..lane(phase.field.label(), phase.from, phase.from, Kind::OwnPhase)
                }));
            }
        }
        let mut groups =
            vec![("Stages", stages.collect()), ("Requests to the model", requests.collect()), ("Processes", processes)];
        groups.retain(|(_, lanes)| !lanes.is_empty());
        Waterfall { length_ms: self.wait_ms, groups }
    }

    fn left_out(&self, has_lane: &[bool]) -> Option<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for index in self.processes().filter(|&index| !has_lane[index]) {
            *counts.entry(self.reader.excerpt(&self.timeline.processes[index].program)).or_default() += 1;
        }
        let total = counts.values().sum();
        let entry = |(program, times): (&String, _)| {
            format!("{} ×{times}", if program.is_empty() { "gone before it was named" } else { program })
        };
        let list = counts.iter().map(entry).collect::<Vec<_>>().join(", ");
        (total > 0)
            .then(|| format!("Not drawn: {} ({list}). trace.json has them all.", count(total, "shorter process")))
    }

    fn own_profile_note(&self) -> Option<String> {
        let profile = self.timeline.own_profile()?;
        let valid =
            format!(" It is incomplete: {} of {} durations are valid.", profile.durations().count(), Field::ALL.len());
        let note = "The agent's own profile gives lengths only, so its phases are laid end to end.";
        Some(format!("{note}{}", if profile.is_complete() { "" } else { &valid }))
    }

    fn sampling_note(&self) -> String {
        let sampling = &self.timeline.sampling;
        format!(
            "This is one run. The sampler looked {} with gaps of up to {}, and used {} of CPU. A process that lives \
             for less than a gap may be missing; its time then shows as its parent waiting.",
            count(sampling.looks as usize, "time"),
            ms(sampling.longest_gap_ms),
            ms(sampling.cpu_ms)
        )
    }

    fn before_the_answering_process(&self) -> Option<String> {
        let index = self.profiled.summary.answering_process?;
        let began = Some(self.timeline.processes.get(index)?.began).filter(|&began| began > 0.0)?;
        let costs = self.timeline.costs(self.sample, began);
        let large = costs.iter().take(4).filter(|cost| cost.ms >= began / 50.0);
        let list: Vec<_> = large.map(|cost| format!("{} in {}", ms(cost.ms), self.holder(cost.holder))).collect();
        Some(format!(
            "{} answered initialize, and began only after {}, which its own profile cannot see: {}.",
            self.names[index],
            ms(began),
            list.join(", ")
        ))
    }

    fn second_session(&self) -> Option<String> {
        let session = self.sample.sessions.get(1)?;
        let stages = [Stage::Session, Stage::Request, Stage::Delivery].into_iter();
        let list: Vec<_> = stages
            .filter_map(|stage| Some(format!("{} {}", stage.label(), ms(stage.of(self.sample, session)?))))
            .collect();
        (!list.is_empty()).then(|| format!("A second session in the same process took: {}.", list.join(", ")))
    }

    fn process_table(&self) -> Table {
        let row = |index: usize| {
            let process = &self.timeline.processes[index];
            let usage = process.usage(process.began, self.wait_ms);
            let parent = self.timeline.parent_of(index).map(|parent| self.names[parent].clone()).unwrap_or_default();
            let figures = [process.began, self.lifetime(index), usage.cpu, usage.queued].map(number);
            [self.names[index].clone(), parent, process.pid.to_string()].into_iter().chain(figures).collect()
        };
        Table::new(&["Process", "parent", "pid", "start, ms", "length", "CPU", "queued"], self.processes().map(row))
    }

    fn holder(&self, holder: Holder) -> String {
        let name = match holder {
            Holder::Process(index) => self.names.get(index).cloned(),
            Holder::SideRequest(index) => {
                self.sample.provider_requests.get(index).map(|request| format!("the {}", request.label()))
            }
            Holder::Provider | Holder::Unseen => None,
        };
        name.unwrap_or_else(|| "work that the sampler did not see".into())
    }

    fn describe(&self, cost: &Cost) -> String {
        let when = when(cost.stage);
        let mut text =
            format!("{} ({:.0}%) {when}: {}", ms(cost.ms), 100.0 * cost.ms / self.wait_ms, self.holder(cost.holder));
        let Holder::Process(index) = cost.holder else { return text + "." };
        let mut clauses: Vec<_> = self
            .timeline
            .parent_of(index)
            .map(|parent| format!("started by {}", self.names[parent]))
            .into_iter()
            .collect();
        clauses.extend(activity(cost));
        text.extend(clauses.iter().flat_map(|clause| [", ", clause]));
        let answered = cost.stage == Stage::Start && self.profiled.summary.answering_process == Some(index);
        text + "." + &self.longest_own_phase().filter(|_| answered).unwrap_or_default()
    }

    fn longest_own_phase(&self) -> Option<String> {
        let profile = self.timeline.own_profile()?;
        let phases = profile.durations().filter(|(field, _)| field.group() == Group::Phases);
        let (field, length) = phases.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(format!(" The longest part of its own profile is {} ({}).", field.label(), ms(length)))
    }
}

fn activity(cost: &Cost) -> Option<String> {
    let waited = cost.ms - cost.computing_ms - cost.queued_ms;
    let parts = [("computed", cost.computing_ms), ("queued for a free core", cost.queued_ms), ("waited idle", waited)];
    let notable = parts.into_iter().filter(|&(_, part)| part >= cost.ms / 10.0);
    let notable: Vec<_> = notable.map(|(verb, part)| format!("{verb} for {}", ms(part))).collect();
    let (last, others) = notable.split_last().filter(|_| cost.ms >= RESOLUTION_MS)?;
    Some(if others.is_empty() { last.clone() } else { format!("{} and {last}", others.join(", ")) })
}
