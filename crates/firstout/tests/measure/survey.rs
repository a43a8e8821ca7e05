//! `measure` and `targets`.

use serde_json::{Value, json};
use testkit::{Script, Step, route};

use crate::lab::{Lab, PROMPT, items, number, over_both_transports, read_json};
use crate::recompute;

fn summary_of<'run>(artifact: &'run Value, name: &str) -> &'run Value {
    items(&artifact["summary"]["targets"]).iter().find(|target| target["variant"] == name).unwrap()
}

#[test]
fn by_default_five_runs_follow_one_warm_up() {
    for script in over_both_transports(Script::new()) {
        let lab = Lab::new();
        lab.target("agent", script);
        let run = lab.run("measure agent.toml").valid();
        assert_eq!((run.outcome(), &run.artifact["mode"]), ("measured", &json!("survey")));
        assert_eq!((run.processes().len(), items(&run.artifact["runs"]).len()), (6, 5));
        run.processes().into_iter().for_each(recompute::check_process);
        recompute::check_distributions(summary_of(&run.artifact, "agent"), &run.processes()[1..]);
        assert!(!run.said().contains(['\x1b', '\r']), "a pipe gets no colour and no redrawing");
    }
}

#[test]
fn a_slow_new_session_is_put_on_that_stage_cold_and_warm() {
    for script in over_both_transports(Script::new().before("session/new", [Step::Sleep(300)])) {
        let run = Lab::new().measure(script).valid();
        for session in items(&run.sample()["sessions"]) {
            let at = |instant: &str| number(&session["timestamps"][instant]);
            assert!(at("sessionReady") - at("sessionCreateStart") >= 300.0);
        }
        run.says(&["new session"]);
    }
}

#[test]
fn the_dwell_counts_from_the_open_stream() {
    let lab = Lab::new();
    lab.target("daemon", Script::daemon(Script::new()).before(route::EVENTS, [Step::Sleep(150)]));
    let run = lab.run("measure daemon.toml --runs 1 --sessions 1 --dwell 100").valid();
    let at = |instant: &str| number(&run.sample()["sessions"][0]["timestamps"][instant]);
    assert!(at("sseReady") - at("sessionReady") >= 150.0 && at("promptStart") - at("sseReady") >= 100.0);
}

#[test]
fn targets_take_turns_in_rotating_order() {
    let lab = Lab::new();
    for name in ["a", "b", "c"] {
        lab.target(name, Script::new().named(name));
    }
    let run = lab.run("measure a.toml b.toml c.toml --runs 3 --sessions 1").valid();
    let starts = lab.log.starts();
    let rounds: Vec<String> = starts.chunks(3).map(|round| round.iter().map(|start| &*start.name).collect()).collect();
    let mut measured = rounds[1..].to_vec();
    measured.sort();
    assert_eq!(measured, ["abc", "bca", "cab"]);
    for (process, start) in run.processes().into_iter().zip(&starts) {
        assert_eq!((&process["variant"], &process["pid"]), (&json!(start.name), &json!(start.pid)));
    }
}

#[test]
fn one_broken_agent_does_not_hide_the_others() {
    let lab = Lab::new();
    lab.target("broken", Script::new().at_start([Step::stderr("cannot find module"), Step::Exit(1)]));
    lab.target("sound", Script::new());
    let run = lab.run("measure broken.toml sound.toml --runs 2").failed_with("daemon_exited_before_listen");
    let sound: Vec<_> = items(&run.artifact["runs"]).iter().filter(|process| process["variant"] == "sound").collect();
    assert_eq!(sound.len(), 2);
    recompute::check_distributions(summary_of(&run.artifact, "sound"), &sound);
    for report in run.reports() {
        assert!(report.contains("sound") && report.contains("broken"), "{report}");
    }
    run.says(&["cannot find module"]);
}

#[test]
fn two_files_of_one_name_are_kept_apart() {
    let lab = Lab::new();
    lab.target("old/agent", Script::new());
    lab.target("new/agent", Script::new().before(PROMPT, [Step::Sleep(1)]));
    let run = lab.run("measure old/agent.toml new/agent.toml --runs 1 --sessions 1").valid();
    assert_ne!(run.artifact["runs"][0]["variant"], run.artifact["runs"][1]["variant"]);
}

#[test]
fn the_version_and_the_whole_tree_s_memory_and_cpu_time_are_recorded() {
    const HELD: u32 = 40 << 20;
    let worker = Script::new().at_start([Step::Allocate(HELD as usize), Step::Burn(100)]);
    let run = Lab::new().measure(Script::new().named("launcher").at_start([Step::Launch(worker)])).valid();
    let resources = &run.sample()["resources"][0];
    assert_eq!(resources["processCount"], 2);
    assert!(number(&resources["rssBytes"]) >= number(&resources["pssBytes"]));
    assert!(number(&resources["pssBytes"]) >= HELD.into() && number(&resources["cpuMs"]) >= 80.0, "{resources}");
    run.says(&["1.2.3"]);
}

#[test]
fn with_no_target_it_measures_what_is_on_path_and_names_the_rest() {
    let lab = Lab::new();
    lab.install("bin/qwen", Script::new());
    let run = lab.start(lab.firstout("measure --runs 1").env("PATH", lab.path("bin"))).finish().valid();
    let mut measured: Vec<_> =
        items(&run.artifact["runs"]).iter().map(|run| run["variant"].as_str().unwrap()).collect();
    measured.sort_unstable();
    assert_eq!(measured, ["builtin", "qwen"]);
    run.says(&["gemini", "opencode", "codex", "claude"]);
}

#[test]
fn json_prints_the_artifact_and_each_run_gets_a_new_folder() {
    let lab = Lab::new();
    lab.target("agent", Script::new());
    let printed = [(); 2].map(|()| lab.run_as_is("measure agent.toml --runs 1 --sessions 1 --json").exited(0).stdout);
    let folders = std::fs::read_dir(lab.path("firstout-results")).unwrap();
    let saved: Vec<_> = folders
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .map(|folder| read_json(&folder.join("result.json")))
        .collect();
    assert_eq!(saved.len(), 2);
    assert!(printed.iter().all(|text| saved.contains(&serde_json::from_str(text).unwrap())));
}

#[test]
fn a_printed_preset_is_a_target_file_for_the_same_target() {
    let lab = Lab::new();
    lab.install("agent", Script::new());
    let listed = lab.run_as_is("targets").exited(0).stdout;
    for preset in ["qwen", "qwen-serve", "gemini", "opencode", "codex", "claude", "builtin", "builtin-serve"] {
        assert!(listed.contains(preset));
        lab.write("printed.toml", lab.run_as_is(&format!("targets {preset}")).exited(0).stdout);
        lab.run(&format!("compare --formal {preset}=./agent printed.toml=./agent")).exited(2).says(&["identical"]);
    }
}
