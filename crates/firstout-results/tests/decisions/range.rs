//! The search for steps over invented releases, with a real agent's recorded noise.

use std::collections::BTreeSet;

use firstout_results::modes::{NoWork, Range, RangeConfig, RangeSummary, StageChange};
use firstout_results::stats::Random;
use firstout_results::{Body, FailureCode, Outcome, Sample, Schedule, Stage};

use crate::exploration::{RECORDED, typical_wait_ms};
use crate::invented::{artifact, protocol, sample_of, variant};

const RELEASES: usize = 10;
const ROUNDS: usize = 3;
const CORES: usize = 2;

/// From its release on, a stage takes longer by these shares of the typical wait.
#[derive(Clone, Copy)]
struct Planted {
    release: usize,
    stage: Stage,
    wait: f64,
    work: f64,
}

fn work(release: usize, stage: Stage, share: f64) -> Planted {
    Planted { release, stage, wait: share, work: share }
}

#[derive(Clone, Copy, Default)]
struct World<'a> {
    planted: &'a [Planted],
    no_work: Option<NoWork>,
    /// Each start alone loses up to this share of the wait, as on a loaded host.
    load: f64,
    /// A release, and the numbers of those of its launches that fail.
    failing: Option<(usize, &'a [usize])>,
}

impl World<'_> {
    fn search(self, seed: u32) -> Range {
        let seed = seed.wrapping_mul(0x9e37_79b9);
        let mut random = Random::new(seed);
        let mut body = Body::Range(Range::new(RangeConfig {
            protocol: protocol(0),
            measured_runs: ROUNDS,
            order_seed: seed.rotate_left(13) ^ 0x5bd1_e995,
            no_work: self.no_work,
            variants: (0..RELEASES).map(|release| variant(&release.to_string())).collect(),
            not_installed: Vec::new(),
        }));
        let (mut launches, wait_ms) = ([0; RELEASES], typical_wait_ms());
        while let Body::Range(range) = &body
            && let blanks = range.next_runs(CORES)
            && !blanks.is_empty()
        {
            let names: BTreeSet<_> = blanks.iter().map(|blank| &blank.variant).collect();
            assert_eq!(names.len(), blanks.len(), "a release has one home, and cannot run twice at once");
            let together = [(); CORES].map(|()| RECORDED.together[random.below(RECORDED.together.len())]).concat();
            for (position, blank) in blanks.into_iter().enumerate() {
                let release: usize = blank.variant.parse().unwrap();
                let alone = RECORDED.in_turn[random.below(RECORDED.in_turn.len())][position % 2];
                let (mut stages, mut cpu) =
                    if blank.schedule == Schedule::Together { together[position] } else { (alone, [0.0; 4]) };
                stages[0] += self.load * wait_ms * random.below(1000) as f64 / 1e3;
                for planted in self.planted.iter().filter(|planted| planted.release <= release) {
                    stages[Stage::ALL.iter().position(|stage| *stage == planted.stage).unwrap()] +=
                        planted.wait * wait_ms;
                    let later = cpu.iter_mut().zip(Stage::OF_WORK).filter(|(_, stage)| *stage >= planted.stage);
                    later.for_each(|(ms, _)| *ms += planted.work * wait_ms);
                }
                launches[release] += 1;
                let fails =
                    self.failing.is_some_and(|(failing, when)| failing == release && when.contains(&launches[release]));
                let Sample { timestamps, sessions, cleanup, .. } = sample_of("", &[stages]);
                let cpu_ms = Stage::OF_WORK.map(Stage::end).into_iter().zip(cpu).collect();
                let failure = fails.then(|| FailureCode::DaemonBootTimeout.because("invented"));
                body.record(Sample { timestamps, sessions, cleanup, cpu_ms, failure, ..blank });
            }
        }
        let Body::Range(range) = artifact(body).body else { unreachable!() };
        range
    }

    /// In how many of `runs` searches `holds` does.
    fn count(self, runs: u32, holds: impl Fn(&Range) -> bool) -> u32 {
        (1..=runs).map(|seed| u32::from(holds(&self.search(seed)))).sum()
    }
}

/// The two releases, the stage, and whether it got slower.
fn named(changes: &[StageChange]) -> Vec<(usize, usize, Stage, bool)> {
    let number = |name: &String| name.parse().unwrap();
    let name = |it: &StageChange| {
        (number(&it.releases.control), number(&it.releases.candidate), it.stage, it.shown().delta_ms > 0.0)
    };
    changes.iter().map(name).collect()
}

#[test]
fn equal_releases_get_no_step_and_few_pairs_on_an_idle_or_a_loaded_host() {
    for world in [
        World::default(),
        World { load: 1.0, ..World::default() },
        World { load: 1.0, no_work: Some(NoWork::OneCore), ..World::default() },
    ] {
        let searches: Vec<_> = (1..=40).map(|seed| world.search(seed)).collect();
        let claims = searches
            .iter()
            .filter(|range| !range.summary.steps.is_empty() || !range.summary.work_only.is_empty())
            .count();
        let pairs = searches.iter().map(|range| range.pair_runs.len() / 2).sum::<usize>() / searches.len();
        println!("load {}: {claims} of 40 claim a step, after {pairs} pairs on average", world.load);
        assert!(claims <= 1 && pairs <= 5 * RELEASES);
    }
}

#[test]
fn a_suspicion_that_noise_explains_is_not_named() {
    // Under this load, two thirds of the deltas are often as large as the smallest step.
    let world = World {
        planted: &[Planted { work: 0.0, ..work(5, Stage::Start, 0.5) }],
        load: 3.0,
        no_work: Some(NoWork::OneCore),
        ..World::default()
    };
    let searches: Vec<_> = (1..=40).map(|seed| world.search(seed).summary).collect();
    assert!(searches.iter().flat_map(|summary| named(&summary.steps)).all(|step| step == (4, 5, Stage::Start, true)));
    assert!(searches.iter().any(|summary| !summary.undecided.is_empty()));
}

#[test]
fn several_steps_are_found_in_their_stages_and_only_they_are_measured_closely() {
    // The last two cancel out, and the first two are neighbours.
    let planted = [work(2, Stage::Start, 0.15), work(3, Stage::Request, 0.2), work(7, Stage::Request, -0.2)];
    let expected = [(1, 2, Stage::Start, true), (2, 3, Stage::Request, true), (6, 7, Stage::Request, false)];
    for load in [0.0, 1.0] {
        let found = World { planted: &planted, load, ..World::default() }.count(20, |range| {
            let together = |release: &str| {
                range
                    .pair_runs
                    .iter()
                    .filter(|sample| sample.variant == release && sample.schedule == Schedule::Together)
                    .count()
            };
            let is_sized = |(step, planted): (&StageChange, &Planted)| {
                (0.8..1.2).contains(&(step.shown().delta_ms / planted.work / typical_wait_ms()))
            };
            named(&range.summary.steps) == expected
                && range.summary.steps.iter().zip(&planted).all(is_sized)
                && ["0", "4", "5", "8", "9"].into_iter().all(|release| together(release) <= 6)
        });
        println!("load {load}: {found} of 20 find all three");
        assert!(found >= 17);
    }
}

#[test]
fn steps_with_no_release_in_common_are_measured_at_once() {
    let planted = [work(2, Stage::Start, 0.3), work(3, Stage::Start, 0.3), work(7, Stage::Start, 0.3)];
    let mut range = World { planted: &planted, ..World::default() }.search(1);
    range.pair_runs.retain(|sample| sample.schedule == Schedule::Together);
    let mut taken = [0; RELEASES];
    // Three pairs clear each pair of neighbours that only noise has set apart.
    range.pair_runs = (range.pair_runs.chunks(2))
        .filter(|pair| {
            let older = pair.iter().map(|sample| sample.variant.parse::<usize>().unwrap()).min().unwrap();
            taken[older] += 1;
            taken[older] <= 3
        })
        .flatten()
        .cloned()
        .collect();
    let next = |cores| range.next_runs(cores).into_iter().map(|blank| blank.variant).collect::<BTreeSet<_>>();
    assert_eq!(next(1), ["1", "2"].map(String::from).into());
    assert_eq!(next(3), ["1", "2", "6", "7"].map(String::from).into());
}

#[test]
fn a_sleep_is_found_and_so_is_work_where_no_core_can_be_shared() {
    let sleep = [Planted { work: 0.0, ..work(4, Stage::Start, 0.2) }];
    let step = [work(4, Stage::Start, 0.2)];
    for world in [
        World { planted: &sleep, ..World::default() },
        World { planted: &step, no_work: Some(NoWork::OneCore), ..World::default() },
    ] {
        let found = world.count(20, |range| {
            assert!(
                world.no_work.is_none() || range.pair_runs.iter().all(|sample| sample.schedule == Schedule::InTurn)
            );
            named(&range.summary.steps) == [(3, 4, Stage::Start, true)]
        });
        assert!(found >= 18, "{found}");
    }
}

#[test]
fn work_on_another_core_and_a_small_change_are_no_steps() {
    let planted = [Planted { wait: 0.0, ..work(4, Stage::Start, 0.3) }, work(7, Stage::Request, 0.02)];
    let searches: Vec<_> =
        (1..=20).map(|seed| World { planted: &planted, ..World::default() }.search(seed).summary).collect();
    let steps: Vec<_> = searches.iter().flat_map(|summary| named(&summary.steps)).collect();
    assert!(steps.len() <= 2, "{steps:?}");
    assert!(searches.iter().any(|summary| named(&summary.work_only) == [(3, 4, Stage::Start, true)]));
}

#[test]
fn a_release_that_does_not_run_is_skipped_and_one_accident_is_forgiven() {
    let planted = [work(4, Stage::Request, 0.2)];
    for (launches, control, candidate) in [(&[1][..], 3, 5), (&[3, 9], 3, 5), (&[3], 3, 4), (&[9], 3, 4)] {
        let world = World { planted: &planted, failing: Some((4, launches)), ..World::default() };
        let RangeSummary { steps, skipped, releases, decision, .. } = world.search(1).summary;
        assert_eq!(named(&steps), [(control, candidate, Stage::Request, true)], "{launches:?}");
        assert_eq!((skipped.len(), releases.len()), (candidate - 4, RELEASES + 4 - candidate));
        assert_eq!(decision.outcome, Outcome::Measured);
    }
}

#[test]
fn an_unfinished_search_is_invalid() {
    let mut range = World { planted: &[work(4, Stage::Start, 0.2)], ..World::default() }.search(1);
    range.pair_runs.truncate(3);
    let Body::Range(Range { summary, .. }) = artifact(Body::Range(range)).body else { unreachable!() };
    assert_eq!((summary.decision.outcome, summary.steps.len()), (Outcome::Invalid, 0));
}
