//! `PRESET@VERSION` and the cache, with a stand-in for npm.

use std::fs::{self, File};

use testkit::{Script, Signal, Step, live_processes, signal, wait_until};

use super::stand_in::{PACKAGE, StandIn};
use crate::lab::{PROMPT, items};

const ONCE: &str = "--runs 1 --sessions 1";

fn cached(npm: &StandIn) -> Vec<String> {
    let listing = npm.lab.start_as_is(&mut npm.firstout("releases")).wait().exited(0).stdout;
    listing.lines().filter_map(|line| Some(line.split_once(&format!("{PACKAGE}@"))?.1.to_owned())).collect()
}

#[test]
fn a_release_is_installed_once_and_then_needs_no_npm() {
    let npm = StandIn::of(&["1.0.0", "1.1.0"]);
    let run = npm.run(&format!("measure qwen@1.0.0 qwen@latest {ONCE}")).valid();
    assert!(run.stderr.contains(&format!("Installing {PACKAGE}@1.1.0")) && !run.stdout.contains("Installing"));
    let names: Vec<_> = items(&run.artifact["config"]["variants"]).iter().map(|variant| &variant["name"]).collect();
    assert_eq!(names, ["qwen@1.0.0", "qwen@1.1.0"]);
    let started: Vec<_> = npm.lab.log.starts().into_iter().map(|start| start.name).collect();
    assert_eq!(started, ["1.0.0", "1.1.0", "1.0.0", "1.1.0"]);

    fs::remove_file(npm.lab.path("registry/npm")).unwrap();
    npm.run(&format!("measure qwen@1.1.0 {ONCE}")).valid();
    assert_eq!((npm.calls("install"), cached(&npm)), (2, vec!["1.1.0".into(), "1.0.0".into()]));
}

#[test]
fn every_command_with_a_target_takes_a_release() {
    let broken = || Some(Script::new().at_start([Step::Exit(7)]));
    let npm = StandIn::with(&[("1.0.0", broken()), ("1.1.0", broken())]);
    let (one, two) = ("qwen@1.0.0", "qwen@1.0.0 qwen@1.1.0");
    for (command, targets) in
        [("baseline", one), ("profile", one), ("tune", one), ("compare", two), ("rss", two), ("gate", two)]
    {
        let before = npm.lab.log.starts().len();
        npm.run(&format!("{command} {targets}")).exited(3);
        assert_eq!(npm.lab.log.starts()[before].name, "1.0.0", "{command}");
    }
}

#[test]
fn a_file_or_an_executable_with_an_at_sign_is_no_release() {
    let npm = StandIn::of(&["1.0.0"]);
    npm.lab.target("qwen@1.0.0", Script::new());
    npm.lab.install("@scope/qwen@1.0.0", Script::new());
    npm.run(&format!("measure qwen@1.0.0.toml qwen=@scope/qwen@1.0.0 qwen@1.0.0.toml=@scope/qwen@1.0.0 {ONCE}"))
        .valid();
    assert_eq!(npm.calls(""), 0);
}

#[test]
fn what_cannot_be_installed_is_refused_with_its_cause() {
    let npm = StandIn::with(&[("1.0.0", Some(Script::new())), ("1.2.0", None), ("1.3.0", None)]);
    npm.lab.write("registry/1.3.0/README", "");
    for (words, cause) in [
        ("measure qwen@1.1.0", "no release 1.1.0 of @qwen-code/qwen-code. The nearest: 1.0.0, 1.2.0"),
        ("measure qwen@^1.0.0", "`^1.0.0` is no version"),
        ("measure qwen@1.2.0", "npm cannot install @qwen-code/qwen-code@1.2.0: it ended with exit code 1"),
        ("measure qwen@1.3.0", "has no program `qwen`"),
        ("measure builtin@1.0.0", "builtin is not published on npm"),
        ("measure qwn@1.0.0", "PRESET@VERSION"),
        ("profile qwen@1.0.0..1.2.0", "only `measure` takes"),
    ] {
        npm.run(words).exited(2).says(&[cause]);
    }
    npm.lab
        .start(npm.firstout("measure qwen@1.0.0").env("PATH", "/absent"))
        .finish()
        .exited(2)
        .says(&["`npm` is not on PATH"]);
    let mut elsewhere = npm.firstout("measure qwen@1.0.0");
    npm.lab
        .start(elsewhere.env("XDG_CACHE_HOME", npm.lab.path("registry/npm")))
        .finish()
        .exited(2)
        .says(&["cannot keep releases in"]);
    npm.lab.write("registry/offline", "");
    npm.run("measure qwen@1.0.0").exited(2).says(&["cannot reach its registry: getaddrinfo ENOTFOUND"]);
    assert!(npm.lab.log.starts().is_empty() && cached(&npm) == ["1.3.0"]);
}

#[test]
fn two_runs_at_once_share_one_install() {
    let npm = StandIn::of(&["1.0.0"]);
    npm.lab.write("registry/hold", "");
    let start = || npm.lab.start(&mut npm.firstout(&format!("measure qwen@1.0.0 {ONCE}")));
    let first = start();
    wait_until("the install", || npm.calls("install") == 1);
    let second = start();
    wait_until("the second to wait", || {
        fs::read_to_string(npm.lab.path("stderr-2")).unwrap().contains("another firstout")
    });
    fs::remove_file(npm.lab.path("registry/hold")).unwrap();
    first.wait().valid();
    second.finish().valid();
    assert_eq!(npm.calls("install"), 1);
}

#[test]
fn an_interrupted_install_leaves_no_process_and_no_half_of_a_release() {
    let npm = StandIn::of(&["1.0.0"]);
    npm.lab.write("registry/hold", "");
    for (count, ending) in [(1, Signal::INT), (2, Signal::KILL)] {
        let running = npm.lab.start(&mut npm.firstout("measure qwen@1.0.0"));
        wait_until("the install", || npm.calls("install") == count);
        signal(running.child.id(), ending);
        running.wait();
        wait_until("npm to end", || live_processes(npm.lab.path("registry/npm").to_str().unwrap()).is_empty());
        wait_until("its files to go", || fs::read_dir(npm.folder_of("1.0.0")).unwrap().count() == 1);
        assert!(cached(&npm).is_empty());
    }
    // As after a crash of the machine.
    let leftover = npm.folder_of("1.0.0").join("firstout-left/project/node_modules");
    fs::create_dir_all(&leftover).unwrap();
    fs::remove_file(npm.lab.path("registry/hold")).unwrap();
    npm.run(&format!("measure qwen@1.0.0 {ONCE}")).valid();
    assert!(!leftover.exists());
}

#[test]
fn past_its_limit_the_cache_loses_what_was_used_longest_ago() {
    let npm = StandIn::of(&["1.0.0", "1.1.0", "1.2.0"]);
    let measure = |version| npm.run(&format!("measure qwen@{version} {ONCE}")).valid();
    for version in ["1.0.0", "1.1.0"] {
        measure(version);
        File::create(npm.folder_of(version).join("node_modules/sparse")).unwrap().set_len(6 << 30).unwrap();
    }
    measure("1.0.0");
    measure("1.2.0");
    assert_eq!(cached(&npm), ["1.2.0", "1.0.0"]);
}

#[test]
fn clearing_the_cache_spares_a_release_in_use() {
    let npm = StandIn::of(&["1.0.0", "1.1.0"]);
    let go = npm.lab.path("go").display().to_string();
    let waiting = Script::new().before(PROMPT, [Step::note("prompted"), Step::WaitForFile(go)]);
    npm.lab.install("registry/1.1.0/.bin/qwen", waiting);
    npm.run(&format!("measure qwen@1.0.0 {ONCE}")).valid();
    let running = npm.lab.start(&mut npm.firstout(&format!("measure qwen@1.1.0 {ONCE}"))).until_noted("prompted");
    let clear = || npm.lab.start_as_is(&mut npm.firstout("releases clear")).wait().exited(0);
    clear().says(&["Removed 1 release", "Kept 1 release"]);
    npm.lab.write("go", "");
    running.finish().valid();
    clear().says(&["Removed 1 release"]);
    assert!(!npm.folder_of("1.0.0").exists() && !npm.folder_of("1.1.0").exists());
}
