//! The wait, down to the function: what sampled stacks say of one build, or of the difference between two.
//!
//! [`Charged::of`] gives each moment of a profiled start to one stack. [`Functions::of`] ranks what several such
//! starts agree on.

mod charge;
mod flame;
mod frame;
mod loading;
mod moved;
mod noise;
mod rank;
mod table;
#[cfg(test)]
mod tests;

pub use charge::{Charged, Load, Track};
pub use frame::{Activity, Frame, FrameId, FrameKind, Frames};
pub use noise::MIN_RUNS;

use crate::stats::median;
use crate::{Arms, Failure, Stage, Text};
use table::Table;

stored! {
    /// Figures are the candidate's. Those of the control are null where one target was profiled.
    #[derive(Default)]
    pub struct Functions {
        /// How many profiled starts of each target the figures come from.
        pub runs: usize,
        /// The median wait of those starts, which the profilers lengthen.
        pub profiled_wait_ms: f64,
        /// Largest first, or by growth. No moment is in two of them.
        pub costs: Vec<NamedCost>,
        pub flames: Vec<Flame>,
        /// What a `frame` is an index into.
        pub frames: Vec<Frame>,
        /// The processes that computed for a notable time with no profiler in them.
        pub unsampled: Vec<Unsampled>,
        /// What ended the profiled starts early. It changes no outcome.
        pub failure: Option<Failure>,
    }

    pub struct NamedCost {
        pub stage: Stage,
        /// The median over the runs.
        pub ms: f64,
        pub control_ms: Option<f64>,
        #[serde(flatten)]
        pub subject: CostSubject,
    }

    #[serde(tag = "kind", rename_all_fields = "camelCase")]
    pub enum CostSubject {
        /// A function, with all that it calls.
        Function {
            frame: FrameId,
            /// The nearest first, on its costliest stack.
            callers: Vec<FrameId>,
            /// A call into the package, the runtime or the process that takes most of the time.
            inside: Option<FrameId>,
        },
        /// Reading and compiling modules, and running their top-level code.
        Loading {
            bytes: u64,
            control_bytes: Option<u64>,
            /// How many processes load a tenth or more of the bytes.
            processes: usize,
            /// False if only the bytes have grown beyond noise.
            is_timed: bool,
            /// The largest, or those that grew most.
            packages: Vec<LoadedPackage>,
        },
        /// Time of a process that no one function holds.
        Process {
            frame: FrameId,
            /// A library or an activity. Null for time that is spread over many functions.
            part: Option<FrameId>,
        },
    }

    pub struct LoadedPackage {
        /// A dependency, or a folder of the agent's own sources.
        pub name: Text,
        /// Of source text, once for each process that loads it.
        pub bytes: u64,
        pub control_bytes: Option<u64>,
        /// Null where the stacks do not say which module is being loaded, as in a bundle.
        pub ms: Option<f64>,
        pub control_ms: Option<f64>,
    }

    /// The call tree of a stage, without its smallest branches.
    pub struct Flame {
        pub stage: Stage,
        /// Each is followed by what it calls.
        pub nodes: Vec<FlameNode>,
    }

    #[derive(Copy)]
    pub struct FlameNode {
        /// 0 for a process.
        pub depth: usize,
        pub frame: FrameId,
        /// The mean over the runs, with all that it calls.
        pub ms: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub control_ms: Option<f64>,
    }

    pub struct Unsampled {
        pub process: Text,
        pub reason: Text,
    }
}

impl Functions {
    /// One target. Each stage's figures are shrunk to its `unprofiled` length.
    pub fn of(frames: &Frames, runs: &[Charged], unprofiled: impl Fn(Stage) -> Option<f64>) -> Self {
        Self::build(frames, Arms { control: &[], candidate: runs }, unprofiled, &|_| false)
    }

    /// What is new or slower in the candidate. Both arms have the same number of runs. `is_added` says whether a
    /// function is missing from the other build's version of its file.
    pub fn difference(frames: &Frames, runs: Arms<&[Charged]>, is_added: &dyn Fn(&Frame) -> bool) -> Self {
        let control = moved::renamed_as_in_candidate(frames, runs);
        Self::build(frames, Arms { control: &control, candidate: runs.candidate }, |_| None, is_added)
    }

    fn build(
        frames: &Frames,
        runs: Arms<&[Charged]>,
        unprofiled: impl Fn(Stage) -> Option<f64>,
        is_added: &dyn Fn(&Frame) -> bool,
    ) -> Self {
        let profiled_wait_ms = median(runs.candidate.iter().map(|sample| sample.wait_ms)).unwrap_or_default();
        let mut found = Self { runs: runs.candidate.len(), profiled_wait_ms, ..Self::default() };
        let charged_ms = median(runs.candidate.iter().map(Charged::total_ms)).unwrap_or_default();
        for stage in Stage::ALL {
            let table = Table::new(frames, runs, stage, unprofiled(stage));
            found.flames.extend(flame::of(&table));
            found.costs.extend(rank::costs(&table, charged_ms, is_added));
        }
        found.costs.sort_by(|a, b| b.growth_ms().total_cmp(&a.growth_ms()));
        found.keep_used(frames);
        found
    }

    /// Copies the frames that are referred to, and numbers them anew.
    fn keep_used(&mut self, all: &Frames) {
        let mut places = vec![None; all.len()];
        let named = self.costs.iter_mut().flat_map(|cost| match &mut cost.subject {
            CostSubject::Function { frame, callers, inside } => {
                [frame].into_iter().chain(callers).chain(inside).collect()
            }
            CostSubject::Process { frame, part } => [frame].into_iter().chain(part).collect(),
            CostSubject::Loading { .. } => Vec::new(),
        });
        for id in named.chain(self.flames.iter_mut().flat_map(|flame| &mut flame.nodes).map(|node| &mut node.frame)) {
            *id = *places[*id].get_or_insert_with(|| {
                self.frames.push(all[*id].clone());
                self.frames.len() - 1
            });
        }
    }
}

impl NamedCost {
    /// All of it, where there is no control.
    pub fn growth_ms(&self) -> f64 {
        match self.subject {
            CostSubject::Loading { is_timed: false, .. } => 0.0,
            _ => self.ms - self.control_ms.unwrap_or(0.0),
        }
    }
}

fn rounded(ms: f64) -> f64 {
    (ms * 100.0).round() / 100.0
}
