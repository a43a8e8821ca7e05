//! Which two targets are the same, and where one came from.

use std::os::unix::fs::symlink;

use serde_json::Value;
use testkit::{Script, Step};

use crate::lab::Lab;

/// An npm install whose launcher is the same file in every version. It exits at once, which ends a run.
fn install_package(lab: &Lab, prefix: &str, chunk: &str) {
    let package = format!("{prefix}/node_modules/@vendor/agent");
    lab.install(&format!("{package}/cli.js"), Script::new().at_start([Step::Exit(1)]));
    lab.write(&format!("{package}/package.json"), r#"{"name": "@vendor/agent", "version": "3.1.4"}"#);
    lab.write(&format!("{package}/chunks/main.js"), chunk);
    symlink("node_modules/@vendor/agent/cli.js", lab.path(prefix).join("agent")).unwrap();
}

fn variant(lab: &Lab, target: &str) -> Value {
    lab.run(&format!("baseline {target}")).exited(3).artifact["config"]["variant"].take()
}

#[test]
fn installs_that_differ_in_one_chunk_are_distinct() {
    let lab = Lab::new();
    install_package(&lab, "old", "preload()");
    install_package(&lab, "new", "resolve()");
    let run = lab.run("compare --formal qwen=old/agent qwen=new/agent").failed_with("daemon_exited_before_listen");
    let variants = &run.artifact["config"]["variants"];
    assert_ne!(variants["control"]["sha256"], variants["candidate"]["sha256"]);
    assert_eq!(variants["control"]["packageVersion"], "3.1.4");
}

#[test]
fn one_install_by_two_paths_and_its_exact_copy_are_identical() {
    let lab = Lab::new();
    install_package(&lab, "one", "preload()");
    install_package(&lab, "copy", "preload()");
    symlink("one", lab.path("link")).unwrap();
    for other in ["one/node_modules/@vendor/agent/cli.js", "link/agent", "copy/agent"] {
        lab.run(&format!("compare --formal qwen=one/agent qwen={other}")).exited(2).says(&["identical"]);
    }
    assert!(lab.log.starts().is_empty());
}

#[test]
fn settings_count_and_labels_do_not() {
    let lab = Lab::new();
    lab.target("base", Script::new().at_start([Step::Exit(1)]));
    let base = variant(&lab, "base.toml")["sha256"].take();
    for (line, same) in [("name = 'other'", true), ("env.FAST = '1'", false), ("files.config = 'x'", false)] {
        lab.write("child.toml", format!("extends = 'base.toml'\n{line}"));
        assert_eq!(variant(&lab, "child.toml")["sha256"] == base, same, "{line}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_revision_is_recorded_only_when_it_is_the_target_s_own() {
    let lab = Lab::new();
    let git = |words: &str| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
        let output = lab.command("git").args(identity).args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    install_package(&lab, "installed", "");
    for name in ["tracked", "untracked"] {
        lab.install(name, Script::new().at_start([Step::Exit(1)]));
    }
    for words in ["init", "add tracked", "commit -m First"] {
        git(words);
    }
    assert_eq!(variant(&lab, "qwen=./tracked")["sourceRevision"], git("rev-parse HEAD"));
    for stranger in ["qwen=./untracked", "qwen=installed/agent"] {
        assert_eq!(variant(&lab, stranger)["sourceRevision"], Value::Null, "{stranger}");
    }
}
