//! `measure PRESET@FROM..TO`: how long each release takes, and in which of them a stage stepped.
//!
//! Rounds in which every release runs once give the chart. Neighbours then run in pairs for as long as a stage of
//! theirs looks as if it had stepped. No two steps can hide each other, as they can from a bisection.

mod neighbours;

use std::collections::BTreeMap;

use self::neighbours::{Neighbours, StageState};
use super::{Basis, Change, Mode, NoWork, Order, Series, failures_by_code};
use crate::stats::{ALPHA, Random};
use crate::words::count;
use crate::{Arms, Decision, FailureCode, Outcome, Protocol, Sample, Schedule, Stage, Text, Variant};

/// A release whose warm-up has worked is skipped after this many failed samples.
const MAX_FAILURES: usize = 2;

stored! {
    pub struct Range {
        pub config: RangeConfig,
        pub warmup_runs: Vec<Sample>,
        /// The rounds. A sample's `sampleIndex` is the number of its round.
        pub runs: Vec<Sample>,
        /// The pairs of neighbours. The two samples of a pair have the same `pairIndex`.
        pub pair_runs: Vec<Sample>,
        pub summary: RangeSummary,
    }

    pub struct RangeConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        /// The number of rounds.
        pub measured_runs: usize,
        /// Seeds the coin that orders each round and pair.
        pub order_seed: u32,
        /// Null if pairs may run together.
        pub no_work: Option<NoWork>,
        /// Oldest first.
        pub variants: Vec<Variant>,
        pub not_installed: Vec<NotInstalled>,
    }

    pub struct NotInstalled {
        pub name: String,
        pub reason: Text,
    }

    #[derive(Default)]
    pub struct RangeSummary {
        /// Those that run, oldest first, from the rounds alone.
        pub releases: Vec<ReleaseSummary>,
        /// Those that were installed and do not run.
        pub skipped: Vec<String>,
        pub steps: Vec<StageChange>,
        /// The stage's work stepped, and its wait did not follow.
        pub work_only: Vec<StageChange>,
        /// The pairs ran out, or the run ended, while the stage still looked as if it had stepped.
        pub undecided: Vec<StageChange>,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: Decision,
    }

    pub struct ReleaseSummary {
        pub variant: String,
        #[serde(flatten)]
        pub series: Series,
    }

    /// One stage, from a release to the next one that runs.
    pub struct StageChange {
        #[serde(flatten)]
        pub releases: Arms<String>,
        pub stage: Stage,
        /// The figure whose interval shows the step: `wait` or `work`.
        pub basis: Basis,
        /// From the rounds, and the pairs that ran in turn.
        pub wait: Change,
        /// CPU time, from the pairs that ran together.
        pub work: Option<Change>,
    }
}

impl StageChange {
    /// The figure that [`StageChange::basis`] names.
    pub fn shown(&self) -> &Change {
        self.work.as_ref().filter(|_| self.basis == Basis::Work).unwrap_or(&self.wait)
    }
}

impl Range {
    /// A step moves its stage by at least this share of the older release's whole wait, or of its work.
    pub const STEP_SHARE: f64 = 0.05;

    pub fn new(config: RangeConfig) -> Self {
        Self {
            config,
            warmup_runs: Vec::new(),
            runs: Vec::new(),
            pair_runs: Vec::new(),
            summary: RangeSummary::default(),
        }
    }

    /// The blank records of the next round or pair, in its order. Each names its release. Empty once the search is over.
    /// Pairs that run together come up to `cores` at a time, and then share no release.
    pub fn next_runs(&self, cores: usize) -> Vec<Sample> {
        let (rounds, pairs) = (self.rounds(), self.pair_runs.last().and_then(|sample| sample.pair_index).unwrap_or(0));
        let blank = Sample { measured: !self.warmup_runs.is_empty(), sample_index: rounds + 1, ..Sample::default() };
        if !blank.measured || rounds < self.config.measured_runs {
            return self.arrange(self.running(), &blank, rounds + pairs);
        }
        let arrange = |((releases, schedule), taken): ((Arms<&str>, _), usize)| {
            let blank = Sample { sample_index: taken + 1, pair_index: Some(taken + 1), schedule, ..blank.clone() };
            self.arrange(vec![releases.control, releases.candidate], &blank, rounds + taken)
        };
        self.next_pairs(cores).into_iter().zip(pairs..).flat_map(arrange).collect()
    }

    fn next_pairs(&self, cores: usize) -> Vec<(Arms<&str>, Schedule)> {
        let wanted = self.neighbours().filter_map(|neighbours| Some((neighbours.releases, neighbours.wanted()?)));
        let (mut together, in_turn): (Vec<_>, Vec<_>) = wanted.partition(|(_, it)| *it == Schedule::Together);
        together.dedup_by(|(later, _), (earlier, _)| later.control == earlier.candidate);
        together.truncate(cores.max(1));
        if together.is_empty() { in_turn.into_iter().take(1).collect() } else { together }
    }

    /// A round runs forwards or backwards, which makes it a pair in random order for every two neighbours.
    fn arrange(&self, mut names: Vec<&str>, blank: &Sample, earlier_tosses: usize) -> Vec<Sample> {
        let mut coin = Random::new(self.config.order_seed);
        let order = Order::alternating((0..=earlier_tosses).fold(0, |_, _| coin.below(2)));
        if blank.measured && order == Order::CandidateFirst {
            names.reverse();
        }
        let place = |(name, position): (&str, _)| Sample {
            variant: name.into(),
            order_position: Some(position),
            ..blank.clone()
        };
        names.into_iter().zip(1..).map(place).collect()
    }

    /// An estimate, for the progress.
    pub fn samples_left(&self) -> usize {
        let rounds_left =
            self.config.measured_runs.saturating_sub(self.rounds()) + usize::from(self.warmup_runs.is_empty());
        rounds_left * self.running().len()
            + 2 * self.neighbours().map(|neighbours| neighbours.pairs_left()).sum::<usize>()
    }

    fn rounds(&self) -> usize {
        self.runs.last().map_or(0, |sample| sample.sample_index)
    }

    fn running(&self) -> Vec<&str> {
        let failed: Vec<_> = self.processes().into_iter().filter(|sample| !sample.is_valid()).collect();
        let runs = |name: &&str| {
            let own = || failed.iter().filter(|sample| sample.variant == *name);
            own().all(|sample| sample.measured) && own().count() < MAX_FAILURES
        };
        self.config.variants.iter().map(|variant| variant.name.as_str()).filter(runs).collect()
    }

    fn neighbours(&self) -> impl Iterator<Item = Neighbours<'_>> {
        let names = self.running();
        // Each stage of each two neighbours has two figures, and all of them share one chance of a false claim.
        let alpha = ALPHA / (2 * Stage::OF_WORK.len() * self.config.variants.len()) as f64;
        let is_one_batch = |one: &Sample, next: &Sample| one.sample_index == next.sample_index;
        (1..names.len()).map(move |index| {
            let releases = Arms { control: names[index - 1], candidate: names[index] };
            let batches = self.runs.chunk_by(is_one_batch).chain(self.pair_runs.chunk_by(is_one_batch));
            Neighbours::new(releases, batches, alpha, self.config.no_work.is_none())
        })
    }

    fn summarize_release(&self, name: &str) -> ReleaseSummary {
        let runs: Vec<_> = self.runs.iter().filter(|sample| sample.variant == name).collect();
        ReleaseSummary { variant: name.into(), series: Series::of(self.config.measured_runs, &runs) }
    }
}

impl Mode for Range {
    fn summarize(&mut self) {
        let running = self.running();
        let names = self.config.variants.iter().map(|variant| variant.name.clone());
        let mut summary = RangeSummary {
            releases: running.iter().map(|name| self.summarize_release(name)).collect(),
            skipped: names.filter(|name| !running.contains(&name.as_str())).collect(),
            failures_by_code: failures_by_code(self.processes()),
            ..RangeSummary::default()
        };
        summary.releases.retain(|release| release.series.successful_runs > 0);
        for neighbours in self.neighbours() {
            for stage in Stage::OF_WORK {
                let (list, basis) = match neighbours.state(stage) {
                    StageState::Level => continue,
                    StageState::Stepped(basis) => (&mut summary.steps, basis),
                    StageState::WorkOnly => (&mut summary.work_only, Basis::Work),
                    StageState::Wants(Schedule::Together) | StageState::Undecided(Basis::Work) => {
                        (&mut summary.undecided, Basis::Work)
                    }
                    StageState::Wants(_) | StageState::Undecided(_) => (&mut summary.undecided, Basis::Wait),
                };
                list.extend(neighbours.change(stage, basis));
            }
        }
        if self.next_runs(1).is_empty() {
            summary.decision = match summary.releases.len() {
                0 | 1 => Decision::new(Outcome::Invalid, "Fewer than two of the releases run."),
                measured => {
                    let reason = format!("{} in {}.", count(summary.steps.len(), "step"), count(measured, "release"));
                    Decision::new(Outcome::Measured, reason)
                }
            };
        }
        self.summary = summary;
    }

    fn record(&mut self, sample: Sample) {
        match (sample.measured, sample.pair_index) {
            (false, _) => &mut self.warmup_runs,
            (true, None) => &mut self.runs,
            (true, Some(_)) => &mut self.pair_runs,
        }
        .push(sample);
    }

    fn variants(&self) -> Vec<&Variant> {
        self.config.variants.iter().collect()
    }

    fn processes(&self) -> Vec<&Sample> {
        self.warmup_runs.iter().chain(&self.runs).chain(&self.pair_runs).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
