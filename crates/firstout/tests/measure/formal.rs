//! `baseline` and `compare`. A whole run takes seconds, so each serves many assertions.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use testkit::{Script, Step, route};

use crate::lab::{Lab, PROMPT, Run, items, number};
use crate::recompute::{self, PRIMARY};

const PLANTED_MS: u64 = 40;

/// `report` gives, from the artifact alone, what the run gave.
fn assert_reports_derive_from_the_artifact(lab: &Lab, run: &Run) {
    for (format, original) in ["text", "markdown", "html"].into_iter().zip(run.reports()) {
        let again = lab.run_as_is(&format!("report {} --format {format}", run.out.join("result.json").display()));
        assert!(again.stdout.len() > 100 && original.starts_with(&again.stdout), "{format}:\n{}", again.said());
    }
}

fn assert_counts(run: &Run, counts: &Value) {
    for (key, count) in counts.as_object().unwrap() {
        assert_eq!(&run.artifact["summary"][key], count, "{key}");
    }
}

#[test]
fn a_baseline_with_a_slow_first_prompt_allows_a_prototype() {
    let lab = Lab::new();
    lab.target("daemon", Script::daemon(Script::new().before(PROMPT, [Step::Sleep(PLANTED_MS)]).only(1)));
    let run = lab.run("baseline daemon.toml").valid();
    assert_eq!(run.outcome(), "prototype_allowed");
    assert_counts(&run, &json!({"expectedRuns": 50, "successfulRuns": 50, "failedRuns": 0, "failuresByCode": {}}));
    run.processes().into_iter().for_each(recompute::check_process);
    recompute::check_baseline(&run.artifact);
    assert_reports_derive_from_the_artifact(&lab, &run);

    let measured: Vec<_> = run.processes().iter().map(|process| process["measured"] == true).collect();
    assert_eq!(measured, [vec![false; 2], vec![true; 50]].concat());
    let frames = lab.log.frames();
    for process in run.processes() {
        let own = frames.iter().filter(|(pid, _)| process["pid"] == *pid).map(|(_, frame)| frame);
        let requests: Vec<_> = own.filter(|frame| frame["method"] != route::STATUS).collect();
        let turn = [route::CREATE, route::EVENTS, route::PROMPT];
        let methods: Vec<_> = requests.iter().map(|frame| frame["method"].as_str().unwrap()).collect();
        assert_eq!(methods, [&turn[..], &turn, &[route::CLOSE; 2]].concat());
        assert!([0, 3].iter().all(|index| requests[*index]["params"]["sessionScope"] == "thread"));
        let [cold, warm] = [2, 5].map(|index| requests[index]["params"]["prompt"][0]["text"].as_str().unwrap());
        assert!(cold != warm && cold.len() == 128 && warm.len() == 128);
        let children = &process["diagnostics"]["acpChildPids"];
        assert!(items(&children[0]).len() == 1 && children[0] == children[1], "{children}");
    }
}

#[test]
fn a_baseline_with_nothing_to_gain_says_stop() {
    let lab = Lab::new();
    lab.target("agent", Script::new().before(PROMPT, [Step::Sleep(5)]).only(2));
    let run = lab.run("baseline agent.toml").valid();
    assert_eq!(run.outcome(), "stop");
    recompute::check_baseline(&run.artifact);
}

#[test]
fn a_baseline_needs_exactly_one_unchanged_child() {
    let replaced = Script::daemon(Script::new()).before(route::CREATE, [Step::ReplaceChild]).only(2);
    // A launcher and its worker are one child. Two workers are not.
    let started = Step::WriteFile { path: "spare".into(), text: String::new() };
    let spare = Step::Background(vec![Step::Launch(Script::new().at_start([started, Step::Hang]))]);
    let two_workers = [spare, Step::WaitForFile("spare".into()), Step::Launch(Script::new())];
    let doubled = Script::daemon(Script::new().at_start(two_workers));
    for script in [replaced, doubled] {
        let lab = Lab::new();
        lab.target("daemon", script);
        let run = lab.run("baseline daemon.toml").failed_with("harness_error").says(&["child"]);
        assert_eq!(run.processes().len(), 1);
    }
}

#[test]
fn a_baseline_stops_at_its_first_invalid_process_and_keeps_it() {
    let lab = Lab::new();
    lab.target("agent", Script::new().at_start([Step::InLaunches(4..=4, vec![Step::Exit(1)])]));
    let run = lab.run("baseline agent.toml").failed_with("daemon_exited_before_listen");
    assert_eq!(lab.log.starts().len(), 4);
    assert_counts(&run, &json!({"expectedRuns": 50, "successfulRuns": 1, "failedRuns": 1}));
    recompute::check_distributions(&run.artifact["summary"], &[run.sample()]);
}

fn lab_with_fast_and_slow() -> Lab {
    let lab = Lab::new();
    let fill_cache = Step::WriteFile { path: "{{env:NODE_COMPILE_CACHE}}/{{pid}}".into(), text: String::new() };
    let agent = Script::new().at_start([fill_cache]);
    lab.target("fast", agent.clone().named("fast"));
    lab.target("slow", agent.named("slow").before("session/new", [Step::Sleep(PLANTED_MS)]));
    lab
}

#[test]
fn a_faster_candidate_is_improved() {
    let lab = lab_with_fast_and_slow();
    let run = lab.run("compare --formal slow.toml fast.toml").valid().says(&["faster", "new session"]);
    assert_eq!(run.outcome(), "improved");
    assert_counts(&run, &json!({"expectedPairs": 30, "validPairs": 30, "invalidPairs": 0}));
    run.processes().into_iter().for_each(recompute::check_process);
    recompute::check_comparison(&run.artifact);
    assert_reports_derive_from_the_artifact(&lab, &run);

    // Two warm-up pairs and thirty measured ones, AB then BA, as the agents saw it.
    let starts = lab.log.starts();
    assert!(starts.iter().map(|start| &start.name).eq(["slow", "fast", "fast", "slow"].repeat(16)));
    assert_eq!(lab.log.received(PROMPT).len(), 64);
    let pairs = items(&run.artifact["warmups"]).iter().chain(items(&run.artifact["pairs"]));
    for (index, (pair, started)) in pairs.zip(starts.chunks(2)).enumerate() {
        let control = index % 2;
        assert_eq!(pair["order"], ["AB", "BA"][control]);
        assert_eq!(
            [&pair["control"]["pid"], &pair["candidate"]["pid"]],
            [started[control].pid, started[1 - control].pid]
        );
        assert_eq!(pair["control"]["measured"], index >= 2);
    }

    let caches: BTreeSet<_> = starts.iter().map(|start| (&start.name, &start.env()["NODE_COMPILE_CACHE"])).collect();
    let [(_, fast), (_, slow)] = caches.into_iter().collect::<Vec<_>>()[..] else { panic!("one cache for each arm") };
    assert!(fast != slow && fast.len() == slow.len() && !Path::new(fast).exists());
    assert_eq!(&run.artifact["config"]["variants"]["candidate"]["compileCache"]["directory"], fast);
    assert!(starts.iter().all(|start| start.env()["HOME"].len() == starts[0].env()["HOME"].len()));
}

#[test]
fn a_slower_candidate_is_regressed() {
    let run =
        lab_with_fast_and_slow().run("compare --formal --no-profile fast.toml slow.toml").exited(1).says(&["slower"]);
    assert_eq!(run.outcome(), "regressed");
    assert!(number(&run.artifact["summary"]["metrics"][PRIMARY]["all"]["medianDeltaMs"]) >= 10.0);
}

#[test]
fn a_difference_that_depends_on_the_order_is_inconclusive() {
    let lab = Lab::new();
    // Whichever runs second in a pair is slow. The two scripts share a name, and so their count of launches.
    let second = (1..=32).map(|pair| Step::InLaunches(pair * 2..=pair * 2, vec![Step::Sleep(PLANTED_MS)]));
    let script = Script::new().at_start(second);
    lab.target("one", script.clone());
    lab.target_with("two", script, "OTHER = '1'");
    let run = lab.run("compare --formal one.toml two.toml").valid().says(&["order"]);
    assert_eq!(run.outcome(), "inconclusive");
    let order = &run.artifact["summary"]["metrics"][PRIMARY]["all"]["orderSensitivity"];
    assert!(order["orderSensitive"] == true && number(&order["abMedianDeltaMs"]) > 0.0, "{order}");
}

#[test]
fn a_failed_arm_invalidates_its_pair_and_stops_the_run() {
    let lab = lab_with_fast_and_slow();
    lab.target("flaky", Script::new().before(PROMPT, [Step::InLaunches(4..=4, vec![Step::fail(-1, "no")])]));
    let run = lab.run("compare --formal fast.toml flaky.toml").failed_with("turn_error");
    assert_counts(&run, &json!({"expectedPairs": 30, "validPairs": 1, "invalidPairs": 1}));
    let failed = &run.artifact["pairs"][1];
    assert!(failed["valid"] == false && failed["invalidReason"].is_string());
    assert_eq!(failed["candidate"]["failure"]["code"], "turn_error");
    assert!(lab.log.starts().len() <= 8);
}
