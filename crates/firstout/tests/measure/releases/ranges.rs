//! `measure PRESET@FROM..TO`, with a stand-in for npm.

use serde_json::{Value, json};
use testkit::{Script, Step};

use super::stand_in::StandIn;
use crate::lab::{PROMPT, items, number};

/// Large against the noise of a loaded machine.
const PLANTED_MS: u64 = 100;

#[test]
fn each_step_is_named_with_its_command_and_broken_releases_are_skipped() {
    let working = Script::new().before("session/new", [Step::Burn(PLANTED_MS)]);
    let npm = StandIn::with(&[
        ("0.9.0", None),
        ("1.0.0", Some(Script::new())),
        ("1.1.0-rc.1", None),
        ("1.1.0", Some(Script::new().at_start([Step::Exit(7)]))),
        ("1.2.0", Some(working.clone())),
        ("1.3.0", None),
        ("1.10.0", Some(working.before(PROMPT, [Step::Sleep(2 * PLANTED_MS)]))),
    ]);
    let run = npm.run("measure qwen@1.0.0..latest").exited(0);

    let summary = &run.artifact["summary"];
    let steps = items(&summary["steps"]);
    let place = |step: &Value| json!([step["control"], step["candidate"], step["stage"]]);
    let expected = [json!(["qwen@1.0.0", "qwen@1.2.0", "session"]), json!(["qwen@1.2.0", "qwen@1.10.0", "request"])];
    assert_eq!(steps.iter().map(place).collect::<Vec<_>>(), expected, "{}", run.said());
    assert!((80.0..120.0).contains(&number(&steps[0]["work"]["deltaMs"])) && steps[1]["basis"] == "wait");
    assert_eq!((&summary["skipped"], items(&summary["releases"]).len()), (&json!(["qwen@1.1.0"]), 3));
    for report in run.reports() {
        let report = report.replace("&#8203;", "");
        for part in [
            "firstout profile qwen@1.0.0 qwen@1.2.0",
            "firstout profile qwen@1.2.0 qwen@1.10.0",
            "Slower in prompt to request",
            "Skipped qwen@1.1.0: it does not run",
            "Skipped qwen@1.3.0: it does not install",
        ] {
            assert!(report.contains(part), "{part} is not in\n{report}");
        }
    }
    let reopened = npm.lab.run_as_is(&format!("report {} --format html", run.out.display())).exited(0);
    assert_eq!(reopened.stdout, run.file("report.html"));
    npm.lab.run_as_is(&format!("report {} --format bencher", run.out.display())).exited(0).says(&["qwen@1.10.0/"]);
}

#[test]
fn a_range_needs_two_releases_that_run_and_no_other_target() {
    let npm = StandIn::with(&[
        ("1.0.0", Some(Script::new())),
        ("1.1.0", Some(Script::new().at_start([Step::Exit(7)]))),
        ("1.2.0", None),
    ]);
    for (words, cause) in [
        ("qwen@1.0.0..1.1.0 builtin", "as its only target"),
        ("qwen@1.0.0..1.1.0 --sessions 2", "--sessions"),
        ("qwen@1.1.0..1.0.0", "OLD..NEW"),
        ("qwen@1.1.0..1.2.0", "npm cannot install"),
    ] {
        npm.run(&format!("measure {words}")).exited(2).says(&[cause]);
    }
    assert!(npm.lab.log.starts().is_empty());
    npm.run("measure qwen@1.0.0..1.1.0 --runs 1").exited(3).says(&["Fewer than two of the releases run"]);
}
