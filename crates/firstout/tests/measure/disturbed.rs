//! Runs that are paused, killed, or whose build changes under them.

use serde_json::json;
use testkit::{Script, Signal, Step, signal, wait_until};

use crate::lab::{Lab, Running, items, number, target_text};

/// An agent whose `launch`th start waits until the test lets it go on.
fn held_at(lab: &Lab, launch: u64) -> Script {
    let hold = vec![Step::note("held"), Step::WaitForFile(lab.path("go").display().to_string())];
    Script::new().at_start([Step::InLaunches(launch..=launch, hold)])
}

fn pause(running: &Running) {
    signal(running.child.id(), Signal::STOP);
    let is_stopped =
        || std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap().contains("(stopped)");
    wait_until("the pause", is_stopped);
    signal(running.child.id(), Signal::CONT);
}

#[test]
fn a_sample_during_which_firstout_was_paused_is_taken_again() {
    let lab = Lab::new();
    lab.target("agent", held_at(&lab, 2));
    let running = lab.start(&mut lab.firstout("measure agent.toml --runs 1")).until_noted("held");
    pause(&running);
    lab.write("go", "");
    let run = running.finish().valid().says(&["was paused"]);
    assert_eq!(run.sample()["pid"], lab.log.starts()[2].pid);
}

#[test]
fn a_plan_of_the_design_replaces_no_sample_and_is_invalid_after_a_pause() {
    let lab = Lab::new();
    lab.target("agent", held_at(&lab, 3));
    let running = lab.start(&mut lab.firstout("baseline agent.toml")).until_noted("held");
    pause(&running);
    lab.write("go", "");
    running.finish().failed_with("harness_error").says(&["was paused"]);
}

#[test]
fn changed_code_ends_a_run_and_another_changed_file_is_told() {
    for (file, code, words) in
        [("lib/chunk.js", 3, "code changed during the run"), ("prompt.md", 0, "Files of agent changed")]
    {
        let lab = Lab::new();
        lab.install("build/cli.js", held_at(&lab, 2));
        for name in ["package.json", "lib/chunk.js", "prompt.md"] {
            lab.write(&format!("build/{name}"), "{}");
        }
        lab.write("agent.toml", target_text(&["build/cli.js".into()]));
        let running = lab.start(&mut lab.firstout("measure agent.toml --runs 2")).until_noted("held");
        lab.write(&format!("build/{file}"), "rebuilt");
        lab.write("go", "");
        running.finish().exited(code).says(&[words]);
    }
}

#[test]
fn a_killed_run_loses_no_sample_though_its_artifact_is_seldom_rewritten() {
    let lab = Lab::new();
    lab.target("agent", held_at(&lab, 24));
    let running = lab.start(&mut lab.firstout("measure agent.toml --runs 30 --sessions 1")).until_noted("held");
    signal(running.child.id(), Signal::KILL);
    let killed = running.wait();
    wait_until("the cleanup", || lab.leftovers() == (vec![], vec![]));
    assert!(items(&killed.artifact["runs"]).len() < 22 && killed.artifact["status"] == json!("running"));
    lab.run_as_is(&format!("report {}", killed.out.display())).says(&["22 of 30"]);
    assert!(number(&killed.sample()["endedAtMs"]) > 0.0);
}
