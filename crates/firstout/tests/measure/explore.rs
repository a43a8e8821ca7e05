//! `compare` as it runs by default, and `rss`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{Script, Step};

use crate::lab::{FIRSTOUT, Lab, PROMPT, Run, items, number, target_text};

const REQUEST: &str = "promptToProviderRequestArrivalMs";

#[test]
fn an_exploration_stops_early_and_runs_the_order_it_records() {
    let lab = Lab::new();
    lab.target("fast", Script::new().named("control"));
    lab.target("slow", Script::new().named("candidate").before(PROMPT, [Step::Sleep(300)]));
    let run = lab.run(&format!("compare fast.toml slow.toml --no-profile --dwell 7 --metric {REQUEST}")).exited(1);

    let (summary, pairs) = (&run.artifact["summary"], items(&run.artifact["pairs"]));
    assert!((9..100).contains(&pairs.len()));
    assert!(number(&summary["metrics"][REQUEST]["all"]["sequenceCi95"]["lowMs"]) > 0.0);
    assert_eq!([&summary["decision"]["scope"], &summary["decision"]["primaryMetric"]], ["exploratory", REQUEST]);
    let first_of = |pair: &Value| if pair["order"] == "AB" { "control" } else { "candidate" };
    let started: Vec<_> = lab.log.starts().into_iter().skip(2).step_by(2).map(|start| start.name).collect();
    assert_eq!(started, pairs.iter().map(first_of).collect::<Vec<_>>());

    let exported = lab.run_as_is(&format!("report {} --format bencher", run.out.display())).exited(0);
    let exported: Value = serde_json::from_str(&exported.stdout).unwrap();
    assert!(number(&exported[format!("slow/{REQUEST}")]["latency"]["value"]) >= 300e6);
    run.says(&["Slower: +", "The figure is prompt to request", "Where the wait changed: prompt to request"]);
}

#[test]
fn identical_targets_may_be_explored_and_few_pairs_decide_nothing() {
    let lab = Lab::new();
    lab.target("agent", Script::new());
    let run = lab.run("compare agent.toml agent.toml --explore --pairs 3").valid();
    assert_eq!(run.outcome(), "inconclusive");
    assert_eq!(run.artifact["summary"]["metrics"][REQUEST]["all"]["sequenceCi95"], Value::Null);
    run.says(&["Too few pairs to tell", "too few pairs"]);
    lab.run("compare agent.toml agent.toml --explore --metric processToListenMs").exited(2).says(&["has no"]);
}

/// Large against the noise of a loaded machine.
const PLANTED_MS: u64 = 150;

fn compare_with(change: Step, options: &str) -> Run {
    let lab = Lab::new();
    lab.target("old", Script::new());
    lab.target("new", Script::new().before("session/new", [change]));
    lab.run(&format!("compare old.toml new.toml --pairs 25 --no-profile {options}"))
}

/// A machine on which no pair can run together must say so.
fn work_of(run: &Run) -> &Value {
    let is_possible =
        run.artifact["platform"]["network"] == "loopback_only" && run.artifact["platform"]["availableCpuCount"] != 1;
    assert!(is_possible, "this test needs two cores and network namespaces:\n{}", run.said());
    &run.artifact["summary"]["work"]
}

#[test]
#[ignore = "needs two cores and network namespaces"]
fn planted_work_is_work_in_its_stage() {
    let run = compare_with(Step::Burn(PLANTED_MS), "").exited(1);
    let work = work_of(&run);
    assert_eq!([&work["finding"], &work["stages"]["session"]["finding"]], ["slower"; 2]);
    assert!(number(&work["lowMs"]) > 0.0 && (120.0..180.0).contains(&number(&work["deltaMs"])), "{work}");
    let first_line = run.stdout.lines().next().unwrap();
    assert!(
        ["Slower: +", " ms, +", "% (95% interval +", "), from "].iter().all(|part| first_line.contains(part)),
        "{first_line}"
    );
    run.says(&["more work", "in new session", "first request, kB", "tools in it", "MiB RSS"]);
}

#[test]
#[ignore = "needs two cores and network namespaces"]
fn a_planted_sleep_is_no_work() {
    let run = compare_with(Step::Sleep(PLANTED_MS), "").exited(1);
    assert!(number(&work_of(&run)["deltaMs"]) < 20.0);
    run.says(&["Slower: +", "spends more time idle"]);
}

#[test]
#[ignore = "needs two cores and network namespaces"]
fn work_on_a_background_thread_is_counted() {
    // It ends within the Provider's delay. Whether the wait follows depends on an idle core, so that is not asserted.
    let run = compare_with(Step::Background(vec![Step::Burn(20)]), "");
    let work = work_of(&run);
    assert!(work["finding"] == "slower" && (10.0..30.0).contains(&number(&work["deltaMs"])), "{work}");
    run.says(&["more work"]);
}

#[test]
#[ignore = "needs two cores and network namespaces"]
fn arms_that_run_together_share_one_core_and_nothing_else() {
    let lab = Lab::new();
    lab.install("agent", Script::new());
    let look = "echo $HOME $(readlink /proc/self/ns/net) $(grep Cpus_allowed_list /proc/self/status | cut -f2)";
    let script = format!("{look} >> {}; exec {}", lab.path("seen").display(), lab.path("agent").display());
    lab.write("agent.toml", target_text(&["sh".into(), "-c".into(), script]));
    let run = lab.run("compare agent.toml agent.toml --pairs 3").valid();
    assert_eq!(work_of(&run)["pairs"], 3);

    let seen = std::fs::read_to_string(lab.path("seen")).unwrap();
    let tied =
        seen.lines().map(|line| line.split(' ').collect::<Vec<_>>()).filter(|words| words[2].parse::<u32>().is_ok());
    let tied: Vec<_> = tied.collect();
    let kinds = |index: usize| tied.iter().map(|words| words[index]).collect::<BTreeSet<_>>().len();
    assert_eq!((tied.len(), kinds(0), kinds(1), kinds(2)), (6, 2, 2, 1), "{seen}");
}

#[test]
#[ignore = "needs two cores and network namespaces"]
fn an_arm_that_fails_beside_the_other_ends_the_run() {
    let lab = Lab::new();
    lab.target("old", Script::new().named("old"));
    lab.target("new", Script::new().at_start([Step::InLaunches(3..=3, vec![Step::Exit(1)])]));
    let run = lab.run("compare old.toml new.toml").failed_with("daemon_exited_before_listen");
    assert_eq!(run.artifact["workPairs"][0]["valid"], false);
}

#[test]
fn with_one_core_or_a_shared_network_only_the_wait_is_measured() {
    let lab = Lab::new();
    let core = std::fs::read_to_string("/proc/self/status").unwrap();
    let core = core.split("Cpus_allowed_list:").nth(1).unwrap().trim().split(['-', ',', '\n']).next().unwrap();
    let mut tied = lab.command("taskset");
    tied.args(["-c", core, FIRSTOUT, "compare", "builtin", "builtin", "--pairs=2"]);
    let runs = [
        lab.start(&mut tied).finish().says(&["only one core"]),
        lab.run("compare builtin builtin --pairs 2 --host-network"),
    ];
    for run in runs.map(Run::valid) {
        assert_eq!((&run.artifact["summary"]["work"], &run.artifact["workPairs"]), (&Value::Null, &Value::Null));
        run.says(&["Only the wait was measured"]);
    }
}

#[test]
fn a_budget_gives_the_exit_code() {
    let exceeded = compare_with(Step::Sleep(PLANTED_MS), "--budget 30ms --wait-only")
        .exited(1)
        .says(&["exceeds the budget of 30.0 ms"]);
    let kept = compare_with(Step::Sleep(20), "--budget 900% --wait-only").exited(0).says(&["within the budget"]);
    let hurried =
        compare_with(Step::Sleep(0), "--budget 900% --time-limit 0.2").exited(4).says(&["could not be decided"]);
    assert_eq!([exceeded.outcome(), kept.outcome(), hurried.outcome()], ["regressed", "passed", "undecided"]);
    Lab::new().run("compare builtin builtin --budget 2").exited(2).says(&["such as 2% or 30ms"]);
    Lab::new().run("compare builtin builtin --budget 2% --formal").exited(2).says(&["cannot be used with"]);
}

#[test]
fn a_leak_for_each_session_fails_the_growth_gate_alone() {
    let lab = Lab::new();
    lab.target("lean", Script::new());
    lab.target("leaky", Script::new().before("session/new", [Step::Allocate(2 << 20)]));
    let run = lab.run("rss lean.toml leaky.toml --pairs 6 --settle 60").exited(1);
    let gates = items(&run.artifact["summary"]["gates"]);
    assert_eq!([&gates[0]["status"], &gates[1]["status"]], ["passed", "failed"]);
    assert!((1.7..2.3).contains(&number(&gates[1]["deltaMib"])), "{}", gates[1]);
    assert_eq!(run.artifact["config"]["order"], json!(["AB", "BA"].repeat(3)));
    assert_eq!((lab.log.received("session/new").len(), lab.log.received(PROMPT).len()), (14 * 16, 0));
}

#[test]
fn even_a_declared_request_fails_an_idle_probe() {
    let lab = Lab::new();
    lab.target("quiet", Script::new());
    let eager = Script::new().before("session/new", [Step::side_request(json!({ "tools": null }))]);
    lab.target_with("eager", eager, "[side_requests.hello]\ntools = false");
    lab.run("rss quiet.toml eager.toml --settle 20").failed_with("provider_request_count_mismatch").says(&["idle"]);
}
