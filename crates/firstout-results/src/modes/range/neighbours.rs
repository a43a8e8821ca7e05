//! Two releases that follow each other: whether a stage stepped between them, or which pair would tell.
//!
//! A cheap rule decides where pairs are spent, and only `compare`'s intervals decide what is named.

use super::{Range, StageChange};
use crate::modes::scale::Scale;
use crate::modes::{Basis, Change, Order};
use crate::stats::{MATERIAL_MS, median};
use crate::{Arms, Metric, Milestone, Sample, Schedule, Stage};

/// The range of this many deltas holds their centre 15 times in 16.
const MIN_PAIRS_IN_TURN: usize = 5;
/// Of each schedule, rounds included. A step that so many do not show is left undecided.
const MAX_PAIRS: usize = 30;
/// A stage is suspected while two of every three deltas are as large as a step, in one direction.
const VOTES: usize = 2;
const OUT_OF: usize = 3;
/// About how many pairs bound an interval.
const USUAL_PAIRS: usize = 15;

pub(super) struct Neighbours<'a> {
    pub(super) releases: Arms<&'a str>,
    /// The valid pairs of both schedules. A round is one in turn.
    pairs: Vec<(Order, Arms<&'a Sample>)>,
    alpha: f64,
    may_run_together: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StageState {
    Level,
    Stepped(Basis),
    WorkOnly,
    Wants(Schedule),
    Undecided(Basis),
}

/// One stage's wait or work, in each pair that has it.
struct Figure {
    basis: Basis,
    pairs: usize,
    values: Vec<(Order, Arms<f64>)>,
    /// The older release's whole wait, or all of its work.
    scale: Scale,
    alpha: f64,
}

impl<'a> Neighbours<'a> {
    /// A batch is a round or a pair, of any releases.
    pub(super) fn new(
        releases: Arms<&'a str>,
        batches: impl Iterator<Item = &'a [Sample]>,
        alpha: f64,
        may_run_together: bool,
    ) -> Self {
        let pair_in = |batch: &'a [Sample]| {
            let find = |name| batch.iter().find(|sample| sample.variant == name).filter(|sample| sample.is_valid());
            let (control, candidate) = (find(releases.control)?, find(releases.candidate)?);
            let order = if control.order_position < candidate.order_position {
                Order::ControlFirst
            } else {
                Order::CandidateFirst
            };
            Some((order, Arms { control, candidate }))
        };
        Self { releases, pairs: batches.filter_map(pair_in).collect(), alpha, may_run_together }
    }

    /// Pairs that run together decide sooner, so they come first.
    pub(super) fn wanted(&self) -> Option<Schedule> {
        let states = Stage::OF_WORK.map(|stage| self.state(stage));
        [Schedule::Together, Schedule::InTurn]
            .into_iter()
            .find(|schedule| states.contains(&StageState::Wants(*schedule)))
    }

    /// An estimate.
    pub(super) fn pairs_left(&self) -> usize {
        self.wanted().map_or(0, |schedule| match self.of_schedule(schedule).count() {
            taken if taken < VOTES => VOTES - taken,
            taken => USUAL_PAIRS.saturating_sub(taken).max(1),
        })
    }

    pub(super) fn state(&self, stage: Stage) -> StageState {
        let (wait, work) = (self.figure(stage, Basis::Wait), self.figure(stage, Basis::Work));
        let pursue = |figure: &Figure, schedule| {
            if figure.pairs < MAX_PAIRS { StageState::Wants(schedule) } else { StageState::Undecided(figure.basis) }
        };
        if wait.step_ms().is_some() {
            return StageState::Stepped(Basis::Wait);
        }
        let is_work_suspected = self.may_run_together && work.is_suspected() && (work.pairs > 0 || !wait.is_flat());
        // Work on a core that would be idle is no longer wait, so some waits must have moved half as far as the work.
        let waits_that_follow = |work_ms: f64| wait.deltas().filter(|wait_ms| wait_ms / work_ms >= 0.5).count();
        match work.step_ms().map(waits_that_follow) {
            Some(_) if wait.pairs < MIN_PAIRS_IN_TURN => StageState::Wants(Schedule::InTurn),
            Some(2..) => StageState::Stepped(Basis::Work),
            // One may be a slow start.
            Some(1) if wait.pairs < 2 * MIN_PAIRS_IN_TURN => StageState::Wants(Schedule::InTurn),
            None if is_work_suspected && work.pairs < MAX_PAIRS => StageState::Wants(Schedule::Together),
            _ if wait.is_suspected() => pursue(&wait, Schedule::InTurn),
            Some(_) => StageState::WorkOnly,
            None if is_work_suspected => pursue(&work, Schedule::Together),
            None => StageState::Level,
        }
    }

    pub(super) fn change(&self, stage: Stage, basis: Basis) -> Option<StageChange> {
        let [wait, work] = [Basis::Wait, Basis::Work].map(|basis| self.figure(stage, basis).change());
        Some(StageChange { releases: self.releases.map(String::from), stage, basis, wait: wait?, work })
    }

    fn of_schedule(&self, schedule: Schedule) -> impl Iterator<Item = &(Order, Arms<&'a Sample>)> {
        self.pairs.iter().filter(move |(_, arms)| arms.control.schedule == schedule)
    }

    fn figure(&self, stage: Stage, basis: Basis) -> Figure {
        let is_work = basis == Basis::Work;
        let pairs = || self.of_schedule(if is_work { Schedule::Together } else { Schedule::InTurn });
        let part =
            |sample: &Sample| if is_work { stage.cpu_ms(sample) } else { stage.of(sample, sample.sessions.first()?) };
        let whole = |sample: &Sample| {
            if is_work { Milestone::FirstOutput.cpu_ms(sample) } else { sample.metric(Metric::PRIMARY) }
        };
        let values = pairs().filter_map(|(order, arms)| {
            Some((*order, Arms { control: part(arms.control)?, candidate: part(arms.candidate)? }))
        });
        let scale = Scale { wait_ms: median(pairs().filter_map(|(_, arms)| whole(arms.control))).unwrap_or(0.0) };
        Figure { basis, pairs: pairs().count(), values: values.collect(), scale, alpha: self.alpha }
    }
}

impl Figure {
    fn deltas(&self) -> impl Iterator<Item = f64> {
        self.values.iter().map(|(_, arms)| arms.delta())
    }

    fn smallest_step_ms(&self) -> f64 {
        (Range::STEP_SHARE * self.scale.wait_ms).max(MATERIAL_MS)
    }

    /// The first pairs count as votes until they have been taken.
    fn is_suspected(&self) -> bool {
        let votes = |sign: f64| self.deltas().filter(|delta| sign * delta >= self.smallest_step_ms()).count();
        let votes = votes(1.0).max(votes(-1.0)) + OUT_OF.saturating_sub(self.pairs);
        votes * OUT_OF >= VOTES * self.pairs.max(OUT_OF)
    }

    /// No delta is half of a step, so a closer look would find none.
    fn is_flat(&self) -> bool {
        self.pairs >= VOTES && self.deltas().all(|delta| delta.abs() < self.smallest_step_ms() / 2.0)
    }

    fn change(&self) -> Option<Change> {
        let estimate = if self.basis == Basis::Work { Change::without_lead } else { Change::of };
        estimate(&self.values, self.alpha, self.scale)
    }

    /// The size of the step, once noise cannot explain it.
    fn step_ms(&self) -> Option<f64> {
        let change = self.is_suspected().then(|| self.change())??;
        change.finding.moved().then_some(change.delta_ms)
    }
}
