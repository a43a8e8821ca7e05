//! Explorations of a real agent's recorded noise, with and without a planted change.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use firstout_results::modes::{
    Basis, Budget, BudgetStatus, ExplorationConfig, Explored, NoWork, Order, Paired, PairedConfig, PlannedPair, Verdict,
};
use firstout_results::stats::{Finding, Random};
use firstout_results::{Body, ExitCode, Metric, Sample, Schedule, Stage};

use crate::invented::{Stages, artifact, protocol, sample_of, sample_pairs, variants};

/// Pairs of gemini 0.72.0 against itself, each arm in the order in which it ran.
#[derive(serde::Deserialize)]
pub(crate) struct Recorded {
    pub(crate) in_turn: Vec<[Stages; 2]>,
    /// With the CPU time at the end of each stage of work.
    pub(crate) together: Vec<[(Stages, [f64; 4]); 2]>,
}

pub(crate) static RECORDED: LazyLock<Recorded> =
    LazyLock::new(|| serde_json::from_str(include_str!("gemini-noise.json")).unwrap());

/// What is added to the candidate's start-up.
#[derive(Clone, Copy, Default)]
struct Planted {
    alone_ms: f64,
    on_one_core_ms: f64,
    cpu_ms: f64,
    /// A second in every start whose number this divides.
    slow_every: Option<usize>,
    /// The same for the control, which loses 400 ms.
    control_slow_every: Option<usize>,
}

fn work(ms: f64) -> Planted {
    Planted { alone_ms: ms, on_one_core_ms: ms, cpu_ms: ms, ..Planted::default() }
}

const DEFAULTS: ExplorationConfig = ExplorationConfig { no_work: None, budget: None, time_limit_ms: Some(285_000.0) };

pub(crate) fn typical_wait_ms() -> f64 {
    firstout_results::stats::median(RECORDED.in_turn.iter().flatten().map(|stages| stages.iter().sum())).unwrap()
}

fn explore(planted: Planted, exploration: ExplorationConfig, seed: u32) -> Paired {
    let seed = seed.wrapping_mul(0x9e37_79b9);
    let (mut random, mut drawn, mut starts, mut now_ms) = (Random::new(seed), 0, 0_usize, 3.0 * typical_wait_ms());
    let take = |arm: &str, pair: &PlannedPair| {
        let position = usize::from((arm == "control") != (pair.order == Order::ControlFirst));
        if position == 0 {
            drawn = random.below(1 << 20);
        }
        let is_together = pair.schedule == Schedule::Together;
        let (mut stages, cpu) = if is_together {
            RECORDED.together[drawn % RECORDED.together.len()][position]
        } else {
            (RECORDED.in_turn[drawn % RECORDED.in_turn.len()][position], [0.0; 4])
        };
        if arm == "control" && planted.control_slow_every.is_some_and(|every| drawn.is_multiple_of(every)) {
            stages[0] += 400.0;
        }
        let planted = if arm == "candidate" { planted } else { Planted::default() };
        starts += usize::from(arm == "candidate");
        stages[0] += if is_together { planted.on_one_core_ms } else { planted.alone_ms };
        stages[0] += if planted.slow_every.is_some_and(|every| starts.is_multiple_of(every)) { 1000.0 } else { 0.0 };
        now_ms += 1.1 * stages.iter().sum::<f64>() / if is_together { 2.0 } else { 1.0 };
        let cpu_ms: BTreeMap<_, _> =
            Stage::OF_WORK.into_iter().zip(cpu).map(|(stage, ms)| (stage.end(), ms + planted.cpu_ms)).collect();
        Sample { cpu_ms, ended_at_ms: Some(now_ms), ..sample_of(arm, &[stages]) }
    };
    let mut config = PairedConfig::formal(protocol(0), variants(), 100)
        .exploring(Metric::PRIMARY, seed.rotate_left(13) ^ 0x5bd1_e995);
    (config.exploration, config.bootstrap_iterations) = (Some(exploration), 1);
    let Body::Paired(paired) = artifact(Body::Paired(sample_pairs(config, take))).body else { unreachable!() };
    paired
}

fn explored(paired: &Paired) -> &Explored {
    paired.summary.explored.as_ref().unwrap()
}

fn seconds(paired: &Paired) -> f64 {
    paired.samples.processes().filter_map(|sample| sample.ended_at_ms).fold(0.0, f64::max) / 1e3
}

/// In how many of `runs` explorations `holds` does.
fn count(runs: u32, planted: Planted, config: ExplorationConfig, holds: impl Fn(&Paired) -> bool) -> u32 {
    (1..=runs).map(|seed| u32::from(holds(&explore(planted, config, seed)))).sum()
}

fn says(paired: &Paired, words: &str) -> bool {
    paired.summary.decision.verdict.reasons.concat().contains(words)
}

#[test]
fn equal_targets_seldom_get_any_claim_and_end_within_five_minutes() {
    const RUNS: u32 = 200;
    let claims = count(RUNS, Planted::default(), DEFAULTS, |paired| {
        let Explored { wait, work, one_core_wait, slow_starts, .. } = explored(paired);
        assert!(seconds(paired) < 300.0);
        let work = work.iter().flat_map(|work| work.stages.values().chain([&work.total]));
        let mut findings = work.chain(one_core_wait).chain([wait]).map(|change| change.finding);
        findings.any(Finding::moved)
            || slow_starts.more_frequent
            || paired.summary.stages.values().any(|stage| stage.finding.moved())
            || paired.summary.metrics.values().any(|metric| metric.all.finding.moved())
    });
    println!("{claims} of {RUNS} explorations of equal targets claim something");
    assert!(claims <= RUNS / 20);
}

#[test]
fn one_percent_more_work_is_found_in_its_stage() {
    let planted_ms = typical_wait_ms() / 100.0;
    let is_found = |paired: &Paired| {
        let work = explored(paired).work.as_ref().unwrap();
        let is_placed = work.moved_stages().map(|(stage, _)| stage).eq([Stage::Start]);
        explored(paired).verdict == Verdict::Slower
            && is_placed
            && (0.5..1.5).contains(&(work.total.delta_ms / planted_ms))
    };
    let runs = (1..=40).map(|seed| explore(work(planted_ms), DEFAULTS, seed));
    let times: Vec<_> = runs.filter(is_found).map(|paired| seconds(&paired)).collect();
    let quick = times.iter().filter(|seconds| **seconds < 180.0).count();
    println!("{} of 40 explorations find 1%, {quick} of them within three minutes", times.len());
    assert!(quick >= 36);
}

#[test]
fn a_sleep_is_a_longer_wait_and_no_work() {
    let sleep = Planted { cpu_ms: 0.0, ..work(60.0) };
    let told = count(20, sleep, DEFAULTS, |paired| {
        explored(paired).verdict == Verdict::Slower && says(paired, "It is not work")
    });
    assert!(told >= 18, "{told}");
}

#[test]
fn work_on_another_core_is_work_and_no_longer_wait() {
    let beside = Planted { alone_ms: 0.0, ..work(290.0) };
    let told = count(20, beside, DEFAULTS, |paired| {
        explored(paired).verdict != Verdict::Slower && says(paired, "The wait does not follow")
    });
    assert!(told >= 18, "{told}");
}

#[test]
fn a_longer_wait_that_one_core_cannot_show_is_found_and_fails_its_budget() {
    let serialized = Planted { alone_ms: 300.0, ..Planted::default() };
    let config = ExplorationConfig { budget: Some(Budget::Percent(2.0)), ..DEFAULTS };
    let found = count(20, serialized, config, |paired| {
        let Explored { budget, basis, .. } = explored(paired);
        assert_ne!(budget.unwrap().status, BudgetStatus::Kept);
        budget.unwrap().status == BudgetStatus::Exceeded && *basis == Basis::Wait
    });
    assert!(found >= 18, "{found}");
}

#[test]
fn a_second_lost_in_every_fifth_start_is_reported_and_passes_nothing() {
    let planted = Planted { slow_every: Some(5), ..Planted::default() };
    let config = ExplorationConfig { budget: Some(Budget::Percent(2.0)), ..DEFAULTS };
    for seed in 1..=10 {
        let paired = explore(planted, config, seed);
        assert!(says(&paired, "slow start") && explored(&paired).verdict != Verdict::NoDifference);
        assert_ne!(explored(&paired).budget.unwrap().status, BudgetStatus::Kept);
        let typical_ms = explored(&paired).one_core_wait.unwrap().delta_ms;
        assert!(typical_ms.abs() < 30.0, "{typical_ms}");
    }
    let unhurried = explore(planted, ExplorationConfig { time_limit_ms: None, ..DEFAULTS }, 1);
    assert_eq!(explored(&unhurried).verdict, Verdict::SlowStarts);
}

#[test]
fn slow_starts_that_are_fewer_and_longer_pass_no_budget() {
    let planted = Planted { slow_every: Some(5), control_slow_every: Some(4), ..Planted::default() };
    let config = ExplorationConfig { budget: Some(Budget::Percent(1.5)), ..DEFAULTS };
    assert_eq!(count(10, planted, config, |paired| explored(paired).budget.unwrap().status == BudgetStatus::Kept), 0);
}

#[test]
fn work_beside_the_wait_that_delays_one_core_a_little_is_no_longer_wait() {
    let beside = Planted { alone_ms: 0.0, on_one_core_ms: 40.0, ..work(600.0) };
    let slower = count(20, beside, DEFAULTS, |paired| explored(paired).verdict == Verdict::Slower);
    assert!(slower <= 1, "{slower}");
}

#[test]
fn a_budget_is_kept_exceeded_or_undecided_and_noise_never_passes() {
    let exits = |planted, budget: &str, no_work, expected| {
        let config = ExplorationConfig { budget: Some(budget.parse().unwrap()), no_work, ..DEFAULTS };
        let right =
            count(10, planted, config, |paired| paired.summary.decision.verdict.outcome.exit_code() == expected);
        assert!(right >= 9, "{budget}: {right}");
    };
    exits(work(0.0), "2%", None, ExitCode::Valid);
    exits(work(40.0), "100 ms", None, ExitCode::Valid);
    exits(work(100.0), "2%", None, ExitCode::Failed);
    exits(work(0.0), "3ms", Some(NoWork::OneCore), ExitCode::Undecided);
    for text in ["2", "0%", "-1ms", "NaN%", "1s"] {
        assert!(text.parse::<Budget>().is_err(), "{text}");
    }
}
