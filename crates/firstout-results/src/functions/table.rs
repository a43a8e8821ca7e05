//! The stacks of one stage, with their time in each run of each arm.

use std::collections::BTreeMap;

use super::noise::stands_out;
use super::{Charged, FrameId, FrameKind, Frames, rounded};
use crate::stats::median;
use crate::{Arms, Stage};

pub(super) struct Table<'a> {
    pub(super) frames: &'a Frames,
    pub(super) stage: Stage,
    /// The control has none where one target was profiled.
    pub(super) runs: Arms<&'a [Charged]>,
    pub(super) rows: Vec<Row<'a>>,
}

pub(super) struct Row<'a> {
    pub(super) stack: &'a [FrameId],
    times: Arms<Times>,
}

/// The runs in which a stack was seen, by their index, with its time.
type Times = Vec<(usize, f64)>;

/// The time of some rows in each run.
#[derive(Clone)]
pub(super) struct Tally(Arms<Vec<f64>>);

impl<'a> Table<'a> {
    /// Runs in which the stage was longer than `limit_ms` are shrunk to it.
    pub(super) fn new(frames: &'a Frames, runs: Arms<&'a [Charged]>, stage: Stage, limit_ms: Option<f64>) -> Self {
        let mut rows = BTreeMap::<&[FrameId], Arms<Vec<_>>>::new();
        let mut add = |runs: &'a [Charged], arm: fn(&mut Arms<Times>) -> &mut Times| {
            for (index, sample) in runs.iter().enumerate() {
                let own = || sample.stacks.iter().filter(|((own, _), ms)| *own == stage && **ms > 0.0);
                let scale = limit_ms.map_or(1.0, |limit| (limit / own().map(|(_, ms)| ms).sum::<f64>()).min(1.0));
                own().for_each(|((_, stack), ms)| arm(rows.entry(stack).or_default()).push((index, ms * scale)));
            }
        };
        add(runs.control, |times| &mut times.control);
        add(runs.candidate, |times| &mut times.candidate);
        Self { frames, stage, runs, rows: rows.into_iter().map(|(stack, times)| Row { stack, times }).collect() }
    }

    pub(super) fn is_difference(&self) -> bool {
        !self.runs.control.is_empty()
    }

    pub(super) fn tally<'r>(&self, rows: impl IntoIterator<Item = &'r Row<'r>>) -> Tally {
        let mut tally = Tally(self.runs.map(|runs| vec![0.0; runs.len()]));
        rows.into_iter().for_each(|row| tally.add(row));
        tally
    }

    /// The rows' times, summed under each of their keys.
    pub(super) fn tally_by<'r, Key: Ord>(
        &self,
        keyed: impl IntoIterator<Item = (Key, &'r Row<'r>)>,
    ) -> BTreeMap<Key, Tally> {
        let mut tallies = BTreeMap::new();
        for (key, row) in keyed {
            tallies.entry(key).or_insert_with(|| self.tally([])).add(row);
        }
        tallies
    }

    /// The frames from the last module that is being loaded on, and whether the stack is loading one. What has
    /// asked for a module is not what makes it slow.
    pub(super) fn after_loading<'r>(&self, row: &Row<'r>) -> (&'r [FrameId], bool) {
        let last = |kinds: &[FrameKind]| row.stack.iter().rposition(|&id| kinds.contains(&self.frames[id].kind));
        let loading = last(&[FrameKind::Loader, FrameKind::TopLevel]);
        (&row.stack[loading.unwrap_or(0)..], loading > last(&[FrameKind::Process]))
    }
}

impl Row<'_> {
    /// Of each arm, over all its runs.
    pub(super) fn sum_ms(&self) -> Arms<f64> {
        self.times.as_ref().map(|times| times.iter().map(|(_, ms)| ms).sum())
    }
}

impl Tally {
    pub(super) fn add(&mut self, row: &Row<'_>) {
        row.times.control.iter().for_each(|&(sample, ms)| self.0.control[sample] += ms);
        row.times.candidate.iter().for_each(|&(sample, ms)| self.0.candidate[sample] += ms);
    }

    pub(super) fn ms(&self) -> f64 {
        median(self.0.candidate.iter().copied()).map_or(0.0, rounded)
    }

    pub(super) fn control_ms(&self) -> Option<f64> {
        median(self.0.control.iter().copied()).map(rounded)
    }

    /// All of it, where there is no control.
    pub(super) fn growth_ms(&self) -> f64 {
        self.ms() - self.control_ms().unwrap_or(0.0)
    }

    pub(super) fn is_new(&self) -> bool {
        self.control_ms() == Some(0.0)
    }

    /// Whether it has at least `least_ms` to show, and noise does not explain them.
    pub(super) fn is_notable(&self, least_ms: f64) -> bool {
        let Arms { control, candidate } = &self.0;
        candidate.iter().any(|&ms| ms >= least_ms)
            && self.growth_ms() >= least_ms
            && (control.is_empty() || stands_out(control, candidate))
    }
}
