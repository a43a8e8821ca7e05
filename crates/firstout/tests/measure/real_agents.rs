//! The presets against the real agents.

use serde_json::Value;
use testkit::real;

use crate::lab::{ANSWER, Lab, Run, items, number};

fn measure(targets: &[String]) -> Run {
    let lab = Lab::new();
    let mut command = lab.firstout("measure --runs 1");
    // Several agents take over 10 s to start on a loaded machine.
    command.args(targets).args(["--timeout", "120"]).env("PATH", real::path());
    let run = lab.start(&mut command).finish().valid();
    let pids: Vec<_> = run.processes().iter().flat_map(|process| items(&process["cleanup"]["capturedPids"])).collect();
    let alive = testkit::live_processes("");
    assert!(!pids.is_empty() && pids.iter().all(|pid| alive.iter().all(|other| *pid != other)), "{pids:?}");

    for process in run.processes() {
        assert_eq!(items(&process["sessions"]).len(), 2);
        for session in items(&process["sessions"]) {
            assert_eq!(session["finalAnswerText"], ANSWER);
            assert!(number(&session["timings"]["promptToFirstModelOutputMs"]) >= 50.0);
        }
        assert!(number(&process["resources"][0]["pssBytes"]) > 0.0);
    }
    run
}

fn only_target(run: &Run) -> &Value {
    &run.artifact["config"]["variants"][0]
}

fn qwen_over_both_transports(version: &str) {
    for (preset, boot) in [("qwen", "processToInitializeMs"), ("qwen-serve", "processToListenMs")] {
        let run = measure(&[format!("{preset}={}", real::qwen(version).display())]);
        assert_eq!(only_target(&run)["packageVersion"], version);
        assert!(number(&run.sample()[boot]) > 0.0);
    }
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn qwen_0_24_4() {
    qwen_over_both_transports("0.24.4");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn qwen_0_21_2() {
    qwen_over_both_transports("0.21.2");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn qwen_0_20_1() {
    qwen_over_both_transports("0.20.1");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn copilot() {
    let run = measure(&[format!("copilot={}", real::copilot().display())]);
    assert_eq!(only_target(&run)["packageVersion"], "1.0.102");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn fast_agent() {
    let run = measure(&[format!("fast-agent={}", real::fast_agent().display())]);
    assert_eq!(run.artifact["summary"]["targets"][0]["version"], "0.10.48");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn a_bare_measure_finds_and_measures_all_five() {
    let run = measure(&[]);
    let variants = items(&run.artifact["config"]["variants"]);
    for (preset, version, side_request) in [
        ("qwen", "0.24.4", None),
        ("gemini", "0.72.0", Some("routing")),
        ("opencode", "1.19.5", Some("title")),
        ("codex", "2.14.1", Some("title")),
        ("claude", "0.117.1", Some("title")),
    ] {
        let variant = variants.iter().find(|variant| variant["name"] == preset).expect(preset);
        assert_eq!(variant["packageVersion"], version);
        let process = items(&run.artifact["runs"]).iter().find(|process| process["variant"] == preset).expect(preset);
        let requests = items(&process["providerRequests"]);
        assert!(side_request.is_none_or(|name| requests.iter().any(|request| request["declaredAs"] == name)));
        assert!(run.stdout.contains(version), "{}", run.stdout);
    }
}
