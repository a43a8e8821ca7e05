//! Memory and CPU time that are hard to see, and results that are hard to write.

use std::fs::{self, File};

use serde_json::Value;
use testkit::{Script, Step};

use crate::lab::{FIRSTOUT, Lab, PROMPT, number, target_text};

/// `agent.toml`, which runs `commands` in a shell and then becomes a plain agent.
fn launched_by(lab: &Lab, commands: &str) {
    lab.install("agent", Script::new());
    let script = format!("{commands}\nexec {}", lab.path("agent").display());
    lab.write("agent.toml", target_text(&["sh".into(), "-c".into(), script]));
}

#[test]
fn a_process_that_is_not_dumpable_has_its_rss_counted_and_its_pss_unknown() {
    let lab = Lab::new();
    // A program that may be run and not read is not dumpable.
    assert!(lab.command("install").args(["--mode=111", "/bin/sleep", "hidden"]).status().unwrap().success());
    // Until its `exec`, the child is a dumpable shell.
    let started = "until grep -qx hidden /proc/$!/comm; do sleep 0.01; done";
    launched_by(&lab, &format!("{} 100 >/dev/null 2>&1 &\n{started}", lab.path("hidden").display()));
    let mut command = lab.command("setpriv");
    if rustix::process::geteuid().is_root() {
        command.arg("--bounding-set=-all");
    }
    command.args([FIRSTOUT, "measure", "agent.toml", "--runs=1", "--host-network"]);
    let run = lab.start(&mut command).finish().valid();
    let reading = &run.sample()["resources"][0];
    assert_eq!((&reading["processCount"], &reading["pssBytes"]), (&2.into(), &Value::Null));
    assert!(number(&reading["rssBytes"]) > 1e6);
}

#[test]
fn cpu_time_includes_an_orphan_that_has_ended() {
    let lab = Lab::new();
    let orphan = Script::new().at_start([Step::Burn(300), Step::Exit(0)]).shell_command();
    // The pipe stays open until the orphan has ended.
    launched_by(&lab, &format!("({orphan} &) | cat"));
    let run = lab.run("measure agent.toml --runs 1").valid();
    assert!(number(&run.sample()["resources"][0]["cpuMs"]) >= 270.0, "{}", run.sample()["resources"]);
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let lab = Lab::new();
    for words in
        ["measure builtin --runs 1 --json", "measure builtin --runs 1", "targets", "warm status", "--help", "--version"]
    {
        let output = lab.firstout(words).stdout(File::create("/dev/full").unwrap()).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{words}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"), "{words}");
    }
}

#[test]
fn a_finished_result_is_shown_though_a_file_of_it_cannot_be_written() {
    for blocked in [".report.md.part", ".result.json.part"] {
        let lab = Lab::new();
        let last_turn = [Step::note("last turn"), Step::WaitForFile(lab.path("go").display().to_string())];
        lab.target("agent", Script::new().before(PROMPT, [Step::InLaunches(2..=2, last_turn.into())]));
        let running = lab.start(&mut lab.firstout("measure agent.toml --runs 1")).until_noted("last turn");
        fs::create_dir(running.out().join(blocked)).unwrap();
        lab.write("go", "");
        let run =
            running.finish().exited(3).says(&["from spawn to first output", "firstout itself failed: cannot write"]);
        assert!(!run.said().contains("partial") && run.file("report.html").contains("from spawn to first output"));
    }
}
