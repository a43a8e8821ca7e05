//! The design's `BENCHMARK_*` variables.

use std::fs;

use serde_json::Value;
use testkit::{Script, Step, route};

use crate::lab::{Lab, Run, read_artifact};

const OPT_IN: &str = "QWEN_FIRST_OUTPUT_BENCHMARK=1";
const BOTH: &str = "BENCHMARK_CONTROL_CLI_PATH=./control BENCHMARK_CANDIDATE_CLI_PATH=./candidate";

/// Two daemons that refuse their first session, so that a run which begins also ends at once.
fn lab_with_two_builds() -> Lab {
    let lab = Lab::new();
    for name in ["control", "candidate"] {
        let refusing = Script::daemon(Script::new()).before(route::CREATE, [Step::Http(500, "{}".into())]);
        lab.install(name, refusing.named(name));
    }
    lab
}

fn from_env(lab: &Lab, variables: &str) -> Run {
    let mut command = lab.firstout("from-env");
    command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
    lab.start_as_is(&mut command).finish()
}

fn only_artifact(lab: &Lab) -> Value {
    let runs = fs::read_dir(lab.path(".qwen/investigations/daemon-first-output-benchmark")).unwrap();
    let folders: Vec<_> = runs.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    let [folder] = &folders[..] else { panic!("one folder a run") };
    assert!(folder.join("report.md").exists());
    read_artifact(folder)
}

#[test]
fn it_is_disabled_without_the_opt_in() {
    let lab = lab_with_two_builds();
    for opt_in in ["", "QWEN_FIRST_OUTPUT_BENCHMARK=0"] {
        from_env(&lab, &format!("{opt_in} BENCHMARK_CLI_PATH=./control")).says(&["QWEN_FIRST_OUTPUT_BENCHMARK"]);
    }
    assert!(lab.log.starts().is_empty());
}

#[test]
fn bad_variables_give_a_fatal_artifact_before_any_process() {
    for (variables, cause) in [
        (String::new(), "BENCHMARK_CLI_PATH"),
        (format!("{BOTH} BENCHMARK_CLI_PATH=./control"), "BENCHMARK_CLI_PATH"),
        ("BENCHMARK_CONTROL_CLI_PATH=./control".into(), "BENCHMARK_CANDIDATE_CLI_PATH"),
        ("BENCHMARK_CLI_PATH=./absent".into(), "absent"),
        ("BENCHMARK_CLI_PATH=./control BENCHMARK_POST_SESSION_DWELL_MS=0".into(), "BENCHMARK_POST_SESSION_DWELL_MS"),
        ("BENCHMARK_CLI_PATH=./control BENCHMARK_MEASURED_PAIRS=30".into(), "BENCHMARK_MEASURED_PAIRS"),
        (format!("{BOTH} BENCHMARK_CANDIDATE_CLI_PATH=./control"), "identical"),
        (format!("{BOTH} BENCHMARK_POST_SESSION_DWELL_MS=50"), "500"),
        (format!("{BOTH} BENCHMARK_POST_SESSION_DWELL_MS=1e2"), "500"),
        (format!("{BOTH} BENCHMARK_MEASURED_PAIRS=20"), "30"),
        (format!("{BOTH} BENCHMARK_MEASURED_PAIRS=10"), "30"),
        (format!("{BOTH} BENCHMARK_POST_SESSION_DWELL_MS=500 BENCHMARK_MEASURED_PAIRS=30"), "10"),
    ] {
        let lab = lab_with_two_builds();
        from_env(&lab, &format!("{OPT_IN} {variables}")).exited(2).says(&[cause]);
        assert_eq!(only_artifact(&lab)["failure"]["code"], "invalid_configuration", "{variables}");
        assert!(lab.log.starts().is_empty(), "{variables}");
    }
}

#[test]
fn one_path_is_a_baseline_of_that_daemon() {
    let lab = lab_with_two_builds();
    from_env(&lab, &format!("{OPT_IN} BENCHMARK_CLI_PATH=./control")).exited(3);
    let artifact = only_artifact(&lab);
    assert_eq!((artifact["mode"].as_str(), artifact["config"]["measuredRuns"].as_u64()), (Some("single"), Some(50)));
    assert_eq!(lab.log.received(route::CREATE).len(), 1);
}

#[test]
fn two_paths_are_a_comparison_whose_dwell_sets_its_pairs() {
    for (variable, dwell, pairs) in [("", 0, 30), ("=100", 100, 30), ("=500", 500, 10)] {
        let lab = lab_with_two_builds();
        let variable = variable.replace('=', "BENCHMARK_POST_SESSION_DWELL_MS=");
        from_env(&lab, &format!("{OPT_IN} {BOTH} {variable}")).exited(3);
        let config = &only_artifact(&lab)["config"];
        assert_eq!([&config["postSessionDwellMs"], &config["measuredPairs"]], [dwell, pairs]);
        assert_eq!(lab.log.starts()[0].name, "control");
    }
}
