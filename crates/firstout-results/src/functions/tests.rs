use std::collections::HashMap;

use super::*;
use crate::stats::Random;
use crate::timeline::{Timeline, TimelineProcess};
use crate::{Sample, Session};

/// `dep:NAME` is a dependency's function, `loader` the module loader, and `NAME@FILE` a function in that file.
fn frame(frames: &mut Frames, word: &str) -> FrameId {
    let (name, file) = word.split_once('@').unwrap_or((word, "main.js"));
    let (name, is_dependency) = name.strip_prefix("dep:").map_or((name, false), |name| (name, true));
    let kind = match name {
        "node" => FrameKind::Process,
        "loader" => FrameKind::Loader,
        _ => FrameKind::Function,
    };
    let package = Some(if is_dependency { "dep" } else { "agent" }.into());
    frames.add(Frame { kind, name: Text::harmless(name), file: Some(Text::harmless(file)), package, is_dependency })
}

/// Seven starts with these stacks, on a machine whose speed varies by 10%, sampled once a millisecond.
fn runs(frames: &mut Frames, random: &mut Random, stacks: &[(String, f64)]) -> Vec<Charged> {
    let mut around_zero = || (0..3).map(|_| random.below(2001) as f64 / 1000.0 - 1.0).sum::<f64>();
    let mut run = |_| {
        let speed = 1.0 + 0.1 * around_zero();
        let stack = |(words, ms): &(String, f64)| {
            let stack = format!("node {words}").split(' ').map(|word| frame(frames, word)).collect();
            ((Stage::Start, stack), (ms * speed + ms.sqrt() * around_zero()).max(0.0))
        };
        Charged { wait_ms: 1000.0, stacks: stacks.iter().map(stack).collect(), ..Charged::default() }
    };
    (0..7).map(&mut run).collect()
}

fn owned(stacks: &[(&str, f64)]) -> Vec<(String, f64)> {
    stacks.iter().map(|&(words, ms)| (words.into(), ms)).collect()
}

fn names(found: &Functions) -> Vec<&str> {
    let name = |cost: &NamedCost| match cost.subject {
        CostSubject::Function { frame, .. } | CostSubject::Process { frame, .. } => found.frames[frame].name.whole(),
        CostSubject::Loading { .. } => "loading",
    };
    found.costs.iter().map(name).collect()
}

fn difference(seed: u32, control: &[(String, f64)], candidate: &[(String, f64)]) -> Functions {
    let (mut frames, mut random) = (Frames::default(), Random::new(seed));
    let [control, candidate] = [control, candidate].map(|stacks| runs(&mut frames, &mut random, stacks));
    Functions::difference(&frames, Arms { control: &control, candidate: &candidate }, &|frame| {
        frame.name.whole() == "added"
    })
}

/// Three hundred functions of up to 40 ms, under ten callers.
fn large_agent() -> Vec<(String, f64)> {
    let mut random = Random::new(1);
    (0..300).map(|index| (format!("main c{}x f{index}x", index % 10), random.below(40) as f64)).collect()
}

#[test]
fn the_deepest_function_of_the_agent_that_holds_a_cost_is_named_and_shrunk_to_the_unprofiled_stage() {
    let stacks = owned(&[
        ("main convert check dep:compile dep:emit", 300.0),
        ("main convert check", 20.0),
        ("main convert", 30.0),
        ("main settings", 100.0),
        ("main loader", 450.0),
    ]);
    let mut frames = Frames::default();
    let runs = runs(&mut frames, &mut Random::new(2), &stacks);
    let found = Functions::of(&frames, &runs, |_| Some(450.0));
    assert_eq!(names(&found), ["loading", "check", "settings", "convert"]);
    assert!((found.costs[1].ms - 160.0).abs() < 10.0, "{:?}", found.costs);
    let CostSubject::Function { callers, inside: Some(inside), .. } = &found.costs[1].subject else {
        panic!("{found:?}")
    };
    let name = |id: &FrameId| found.frames[*id].name.whole();
    assert_eq!((callers.iter().map(name).collect(), name(inside)), (vec!["convert", "main"], "compile"));
    assert!((found.flames[0].nodes[0].ms - 450.0).abs() < 0.1);
}

#[test]
fn a_planted_function_is_named_and_equal_builds_name_nothing() {
    let control = large_agent();
    for seed in 1..=10 {
        assert_eq!(difference(seed, &control, &control).costs, []);
        let caller = &control[seed as usize * 7].0;
        let planted = [("planted", 45.0), ("planted f1x", 5.0)].map(|(words, ms)| (format!("{caller} {words}"), ms));
        assert_eq!(names(&difference(seed, &control, &[&control[..], &planted].concat())), ["planted"]);
    }
}

#[test]
fn new_code_is_named_and_not_the_library_or_the_old_code_that_it_calls() {
    let control = owned(&[("main hash", 10.0), ("main other", 200.0)]);
    for called in ["hash", "dep:compile dep:emit"] {
        let candidate = [&control[..], &[(format!("main check {called}"), 100.0)]].concat();
        assert_eq!(names(&difference(3, &control, &candidate)), ["check"]);
    }
    let candidate = [&control[..], &[("main check dep:compile dep:added".into(), 100.0)]].concat();
    assert_eq!(names(&difference(3, &control, &candidate)), ["added"]);
}

#[test]
fn several_large_functions_under_one_caller_are_each_named() {
    let control = owned(&[("main", 10.0)]);
    let candidate = owned(&[("main", 10.0), ("main first", 300.0), ("main second", 220.0), ("main third", 150.0)]);
    assert_eq!(names(&difference(6, &control, &candidate)), ["first", "second", "third"]);
}

#[test]
fn a_function_that_is_renamed_moved_or_numbered_anew_is_not_new() {
    let control = owned(&[("oldName work", 200.0), ("parse2", 100.0), ("read@old.js", 100.0)]);
    let candidate = owned(&[("newName work", 200.0), ("parse3", 100.0), ("read@new.js", 100.0)]);
    assert_eq!(difference(4, &control, &candidate).costs, []);
}

#[test]
fn a_package_that_grew_is_named_by_its_bytes_though_its_time_is_lost_in_noise() {
    let (mut frames, mut random) = (Frames::default(), Random::new(5));
    let [control, candidate] = [100_000, 400_000].map(|bytes| {
        let files = [("a@src/commands/review/deep/a.ts", bytes), ("dep:b", 900_000)];
        let loads =
            files.map(|(word, bytes)| (Stage::Start, 0, Load { at: 0.0, frame: frame(&mut frames, word), bytes }));
        let runs = runs(&mut frames, &mut random, &owned(&[("loader", 900.0)]));
        runs.into_iter().map(|run| Charged { loads: loads.into(), ..run }).collect::<Vec<_>>()
    });
    let found = Functions::difference(&frames, Arms { control: &control, candidate: &candidate }, &|frame| {
        frame.name.whole() == "added"
    });
    let CostSubject::Loading { is_timed: false, packages, .. } = &found.costs[0].subject else { panic!("{found:?}") };
    let packages: Vec<_> = packages.iter().map(|it| (it.name.whole(), it.control_bytes, it.bytes)).collect();
    assert_eq!(packages, [("src/commands/review", Some(100_000), 400_000)]);
}

/// The stacks of an agent that computes for its start-up of 100 ms, then waits for 150 and computes for 50 more.
/// During its wait it queues for a core from 200 ms on, for `queued` ms.
fn charged_beside(helpers: &[TimelineProcess], waiting_in: Option<&str>, queued: f64) -> Vec<String> {
    let waiting = [[100.0, 100.0, 0.0], [200.0, 100.0, 0.0], [210.0, 100.0, queued], [250.0, 100.0, queued]];
    let readings = [&[[0.0; 3]], &waiting[..], &[[300.0, 150.0, queued]]].concat();
    let agent = TimelineProcess { pid: 1, program: "agent".into(), readings, ..TimelineProcess::default() };
    let processes = [&[agent], helpers].concat();
    let mut timeline = Timeline { processes, ..Timeline::default() };
    timeline.sampling.ended = 300.0;
    let mut run = Sample { sessions: vec![Session { ordinal: 1, ..Session::default() }], ..Sample::default() };
    run.timestamps.daemon_ready = Some(100.0);
    let mut frames = Frames::default();
    let stacks =
        vec![vec![frame(&mut frames, "work")], waiting_in.iter().map(|call| frame(&mut frames, call)).collect()];
    let track = Track { stacks, samples: vec![(100.0, 0), (250.0, 1), (300.0, 0)], ..Track::default() };
    let charged = Charged::of(&mut frames, &run, &timeline, &HashMap::from([(0, track)]), Some(1));
    let line = |((_, stack), ms): (&(Stage, Vec<FrameId>), &f64)| {
        format!("{} {ms:.0}", stack.iter().map(|&id| frames[id].name.whole()).collect::<Vec<_>>().join(" > "))
    };
    charged.stacks.iter().filter(|(_, ms)| **ms > 0.0).map(line).collect()
}

fn idle(program: &'static str, parent: usize, began: f64, ended: Option<f64>) -> TimelineProcess {
    TimelineProcess { program: program.into(), parent: Some(parent), began, ended, ..TimelineProcess::default() }
}

#[test]
fn a_helper_counts_only_while_the_agent_waits_for_it() {
    let busy_until = |to: f64| {
        let readings = vec![[0.0, 0.0, 0.0], [to, 2.0 * to, 0.0]];
        charged_beside(&[TimelineProcess { readings, ..idle("helper", 0, 0.0, None) }], None, 0.0)
    };
    assert_eq!(busy_until(250.0), ["agent > work 100", "agent > work 50", "agent > helper > computing 150"]);
    assert_eq!(busy_until(900.0), ["agent > work 100", "agent > work 50", "agent > waiting idle 150"]);
}

#[test]
fn a_blocking_call_waits_for_its_helper_though_the_readings_are_blurred() {
    let asleep_since = |began: f64, queued: f64| {
        charged_beside(&[idle("helper", 0, began, Some(250.0))], Some("spawnSync"), queued).pop().unwrap()
    };
    assert_eq!(asleep_since(99.0, 0.0), "agent > spawnSync > helper > waiting idle 150");
    assert_eq!(asleep_since(10.0, 0.0), "agent > spawnSync 150");
    assert_eq!(asleep_since(100.0, 5.0), "agent > spawnSync > helper > waiting idle 140");
}

#[test]
fn a_blocking_call_does_not_wait_for_what_a_background_script_starts_meanwhile() {
    let helpers = [
        idle("script", 0, 99.0, Some(220.0)),
        idle("helper", 0, 100.0, Some(250.0)),
        idle("step", 1, 120.0, Some(220.0)),
    ];
    assert_eq!(
        charged_beside(&helpers, Some("spawnSync"), 0.0)[2..],
        ["agent > spawnSync > helper > waiting idle 150"]
    );
}
