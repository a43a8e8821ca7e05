//! Whatever changes after a spare has started, the next launch has the new state, and `status` says why it was cold.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use testkit::{Step, scripted_agent, wait_until};

use crate::scene::{FIRSTOUT, Scene};

/// Primes a spare, applies `change`, and checks that the next launch misses and the one after it hits.
#[track_caller]
fn assert_miss(scene: &Scene, command: &mut Command, what: &str, change: impl FnOnce(&mut Command)) -> u32 {
    let spare = scene.prime(command);
    change(command);
    let pid = scene.launch(command);
    assert_ne!(pid, spare);
    assert_eq!(scene.outcome(), format!("changed since the spare started: {what}"));
    wait_until("the stale spare to end", || !scene.is_alive(spare));
    scene.launch(command);
    assert_eq!(scene.outcome(), "hit");
    pid
}

#[test]
fn a_variable_is_named_and_its_value_is_nowhere_on_disk() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    command.env("API_KEY", "old-secret");
    let pid = assert_miss(&scene, &mut command, "variable API_KEY", |command| _ = command.env("API_KEY", "new-secret"));
    assert_eq!(scene.log.starts().iter().find(|start| start.pid == pid).unwrap().env()["API_KEY"], "new-secret");
    assert_miss(&scene, &mut command, "~/config", |_| scene.write("home/config", "second"));

    let files =
        fs::read_dir(scene.path("state")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let written: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(written.contains("API_KEY"));
    for value in
        ["old-secret", "new-secret", scene.path("home").to_str().unwrap(), scene.path("work").to_str().unwrap()]
    {
        assert!(!written.contains(value), "{value} in {written}");
    }
}

#[test]
fn variables_that_change_at_every_launch_do_not_count() {
    let scene = Scene::new();
    let spare = scene.prime(scene.watching(&scene.agent()).env("SHLVL", "1").env("XDG_ACTIVATION_TOKEN", "a"));
    assert_eq!(scene.launch(scene.watching(&scene.agent()).env("SHLVL", "2").env("_", "/bin/env")), spare);
}

#[test]
fn another_directory_or_command_gets_another_agent() {
    let scene = Scene::new();
    let spare = scene.prime(&mut scene.watching(&scene.agent()));
    assert_ne!(scene.launch(scene.watching(&scene.agent()).current_dir(scene.path("work"))), spare);
    assert_eq!(scene.outcome(), "the directory differs from that of this command's spare");
    assert_ne!(scene.launch(scene.watching(&scene.agent()).arg("--more")), spare);
    assert_eq!(scene.outcome(), "first launch of this command here; the spare in this directory is another command's");
    assert_eq!(scene.launch(&mut scene.watching(&scene.agent())), spare);
}

#[test]
fn a_directory_that_was_made_anew() {
    let scene = Scene::new();
    assert_miss(&scene, &mut scene.watching(&scene.agent()), "directory", |_| {
        fs::rename(scene.path("work/project"), scene.path("work/old")).unwrap();
        fs::create_dir(scene.path("work/project")).unwrap();
    });
}

#[test]
fn umask_limits_priority_and_ignored_signals() {
    let scene = Scene::new();
    let mut command = scene.command("sh");
    command.args(["-c", r#". ./setup; exec $PREFIX "$@""#, "sh", FIRSTOUT, "warm", "--watch", "~/config", "--"]);
    command.args(scene.agent().command());
    let changes = [
        ("umask", "umask 027"),
        ("limits", "ulimit -n 200"),
        ("ignored signals", "trap '' USR2"),
        ("priority", "PREFIX=nice"),
    ];
    for (what, setup) in changes {
        scene.write("work/project/setup", "");
        assert_miss(&scene, &mut command, what, |_| scene.write("work/project/setup", setup));
    }
}

#[test]
#[ignore = "needs the right to make namespaces"]
fn another_namespace() {
    let scene = Scene::new();
    let mut command = scene.command("sh");
    command.args(["-c", r#"exec $(cat prefix) "$@""#, "sh", FIRSTOUT, "warm", "--watch", "~/config", "--"]);
    scene.write("work/project/prefix", "");
    let spare = scene.prime(command.args(scene.agent().command()));
    scene.write("work/project/prefix", "unshare --map-current-user --uts");
    assert_ne!(scene.launch(&mut command), spare);
    assert!(scene.outcome().contains("namespaces"), "{}", scene.outcome());
}

#[test]
fn another_build_of_firstout() {
    let scene = Scene::new();
    // A file that this process had open for writing could be busy in another test's fork.
    let install = || assert!(scene.command("install").arg(FIRSTOUT).arg(scene.path("bin")).status().unwrap().success());
    install();
    let mut command = scene.command(scene.path("bin/firstout"));
    command.args(scene.watching(&scene.agent()).get_args());
    assert_miss(&scene, &mut command, "build of firstout", |_| install());
}

#[test]
fn an_edited_file_reaches_the_next_agent() {
    let scene = Scene::new();
    let pid =
        assert_miss(&scene, &mut scene.watching(&scene.agent()), "~/config", |_| scene.write("home/config", "other"));
    assert_eq!(scene.config_of(pid).unwrap(), "other");
}

#[test]
fn files_that_were_absent_and_files_up_the_tree() {
    let scene = Scene::new();
    let mut command = scene.warm(&["--watch", ".../RULES.md", "--watch", "skills"], &scene.agent().command());
    assert_miss(&scene, &mut command, ".../RULES.md", |_| scene.write("work/RULES.md", "new"));
    assert_miss(&scene, &mut command, "skills", |_| scene.write("work/project/skills/a/SKILL.md", "new"));
    assert_miss(&scene, &mut command, "skills/a/SKILL.md", |_| scene.write("work/project/skills/a/SKILL.md", "newer"));
}

#[test]
fn an_edit_that_the_starting_spare_read_and_that_was_then_undone() {
    let scene = Scene::new();
    let gate = scene.path("gate");
    let wait = Step::InLaunches(2..=2, vec![Step::WaitForFile(gate.display().to_string())]);
    let read_late = Step::Remember { name: "config".into(), text: "{{file:~/config}}".into() };
    let mut command = scene.watching(&scene.agent_that([wait, read_late]));
    scene.launch(&mut command);
    let spare = scene.spares()[0];
    wait_until("the spare to run", || scene.log.starts().len() == 2);
    // The worst case: the keeper gets no CPU until all is as it was.
    let keeper = scene.keeper_of(spare);
    testkit::signal(keeper, testkit::Signal::STOP);
    scene.write("home/config", "passing");
    scene.write("gate", "");
    wait_until("the spare to read", || scene.config_of(spare).as_deref() == Some("passing"));
    scene.write("home/config", "first");
    testkit::signal(keeper, testkit::Signal::CONT);

    let pid = scene.launch(&mut command);
    assert_eq!(
        (scene.config_of(pid).unwrap(), scene.outcome()),
        ("first".into(), "changed since the spare started: ~/config".into())
    );
}

#[test]
fn an_agent_that_rewrites_its_own_configuration_still_hits() {
    let scene = Scene::new();
    let rewrite = Step::WriteFile { path: scene.path("home/config").display().to_string(), text: "tidied".into() };
    let mut command = scene.watching(&scene.agent_that([rewrite]));
    let mut spare = scene.prime(&mut command);
    for _ in 0..3 {
        let next = scene.prime(&mut command);
        assert_eq!(scene.outcome(), "hit");
        assert_ne!(std::mem::replace(&mut spare, next), next);
    }
}

#[test]
fn files_that_the_arguments_or_the_configuration_name_but_not_logs() {
    let scene = Scene::new();
    scene.write("work/project/settings.json", r#"{"key": "{file:~/key.txt}"}"#);
    scene.write("home/key.txt", "old");
    scene.write("work/project/trace", "");
    let mut command = scene.watching(&scene.agent());
    command.args(["--settings=settings.json", "--log", "trace"]);
    assert_miss(&scene, &mut command, "a file that settings.json names", |_| scene.write("home/key.txt", "new"));
    assert_miss(&scene, &mut command, "settings.json", |_| scene.write("work/project/settings.json", "{}"));
    scene.write("work/project/trace", "a line");
    scene.launch(&mut command);
    assert_eq!(scene.outcome(), "hit");
}

#[test]
fn a_new_executable_or_one_earlier_on_the_path() {
    let scene = Scene::new();
    fs::create_dir(scene.path("later")).unwrap();
    let script = |version| format!("#!/bin/sh\nexec {}\n", scene.agent().named(version).shell_command());
    scene.write_executable("later/agent", &script("1"));
    let mut command = scene.warm(&["--watch", "~/config"], &["agent"]);
    command.env("PATH", std::env::join_paths([scene.path("bin"), scene.path("later")]).unwrap());
    for (version, file) in [("2", "later/agent"), ("3", "bin/agent")] {
        let pid = assert_miss(&scene, &mut command, "the agent's program", |_| {
            scene.write_executable(file, &script(version));
        });
        assert_eq!(scene.log.starts().iter().find(|start| start.pid == pid).unwrap().name, version);
    }
}

#[test]
fn a_changed_package_behind_an_unchanged_launcher() {
    let scene = Scene::new();
    scene.write("node_modules/agent/package.json", r#"{"name": "agent", "dependencies": {"core": "*"}}"#);
    scene.write("node_modules/core/package.json", r#"{"name": "core", "version": "1.0.0"}"#);
    scene.write("node_modules/agent/lib/chunk.js", "old");
    scene.write_executable("node_modules/agent/cli", &format!("#!/bin/sh\nexec {}\n", scene.agent().shell_command()));
    symlink(scene.path("node_modules/agent/cli"), scene.path("bin/agent")).unwrap();
    let mut command = scene.warm(&["--watch", "~/config"], &["agent"]);
    assert_miss(&scene, &mut command, "the package agent", |_| scene.write("node_modules/agent/lib/chunk.js", "new"));
    assert_miss(&scene, &mut command, "the package core", |_| {
        scene.write("node_modules/core/package.json", r#"{"name": "core", "version": "1.0.1"}"#);
    });
}

#[test]
fn a_preset_follows_the_variable_that_moves_its_agents_configuration() {
    let scene = Scene::new();
    symlink(scripted_agent(), scene.path("bin/codex-acp")).unwrap();
    let script = scene.agent().to_json();
    let mut plain = scene.warm(&[], &["codex-acp", &script]);
    scene.write("home/.codex/config.toml", "");
    assert_miss(&scene, &mut plain, "~/.codex/auth.json", |_| scene.write("home/.codex/auth.json", "{}"));

    let moved = format!("CODEX_HOME={}", scene.path("moved").display());
    let mut command = scene.warm(&[], &["env", &moved, "codex-acp", &script]);
    scene.write("moved/config.toml", "a = 1");
    assert_miss(&scene, &mut command, "$CODEX_HOME/config.toml", |_| scene.write("moved/config.toml", "a = 2"));
}

#[test]
fn a_dotenv_that_moves_the_configuration_forbids_a_spare() {
    let scene = Scene::new();
    symlink(scripted_agent(), scene.path("bin/qwen")).unwrap();
    scene.write("home/.env", "QWEN_HOME=/elsewhere\n");
    let mut command = scene.warm(&[], &["qwen", &scene.agent().to_json(), "--acp"]);
    scene.launch(&mut command);
    scene.launch(&mut command);
    assert!(scene.outcome().contains(".env sets QWEN_HOME") && scene.spares().is_empty(), "{}", scene.outcome());
}

#[test]
fn imports_at_any_depth_present_or_not_and_from_inside_a_watched_folder() {
    let scene = Scene::new();
    scene.write("home/conf/RULES.md", "See @docs/a.md and @local.md.");
    scene.write("home/conf/docs/a.md", "@../../log-triage.md");
    scene.write("home/log-triage.md", "@~/deepest.md");
    scene.write("home/deepest.md", "old");
    let mut command = scene.warm(&["--watch", "${HOME}/conf"], &scene.agent().command());
    for file in ["home/deepest.md", "work/project/local.md"] {
        assert_miss(&scene, &mut command, "a file that ${HOME}/conf names", |_| scene.write(file, "new"));
    }
}

#[test]
fn folders_absent_files_and_values_in_the_arguments() {
    let scene = Scene::new();
    scene.write("work/project/pol/a", "old");
    scene.write("home/notes", "old");
    let mut command = scene.watching(&scene.agent());
    command.args(["--policy", "pol", "--config", "later.json", "-c", "instructions=~/notes"]);
    for (what, file) in
        [("pol/a", "work/project/pol/a"), ("later.json", "work/project/later.json"), ("notes", "home/notes")]
    {
        assert_miss(&scene, &mut command, what, |_| scene.write(file, "new"));
    }
}

#[test]
fn what_a_wrapper_runs_or_reads_through_a_variable() {
    let scene = Scene::new();
    let script = |version| format!("#!/bin/sh\nexec {}\n", scene.agent().named(version).shell_command());
    scene.write_executable("home/opt/agent", &script("1"));
    scene.write("home/.keys", "KEY=old");
    let mut command = scene.warm(&["--watch", "~/config"], &["sh", "-c", r#". ~/.keys; exec "$HOME/opt/agent""#]);
    assert_miss(&scene, &mut command, "the agent's program", |_| {
        scene.write_executable("home/opt/agent", &script("2"));
    });
    assert_miss(&scene, &mut command, ".keys", |_| scene.write("home/.keys", "KEY=new"));
}

#[test]
fn any_file_in_or_below_a_script_s_folder_but_logs_and_bytecode() {
    let beside = "a file in the folder of the agent's script";
    for (script, manifest, what) in
        [("main.py", None, beside), ("main.sh", None, beside), ("main.mjs", Some("own"), "the package own")]
    {
        let scene = Scene::new();
        for file in [script, "lib/core.js", "__pycache__/old.pyc"] {
            scene.write(&format!("code/{file}"), "old");
        }
        if let Some(name) = manifest {
            scene.write("code/package.json", &format!(r#"{{"name": "{name}"}}"#));
        }
        let mut command = scene.watching(&scene.agent());
        command.arg(scene.path(&format!("code/{script}")));
        for file in ["code/lib/core.js", "code/prompt.md"] {
            assert_miss(&scene, &mut command, what, |_| scene.write(file, "new"));
        }
        let spare = scene.prime(&mut command);
        scene.write("code/agent.log", "a line");
        scene.write("code/__pycache__/new.pyc", "");
        assert_eq!(scene.launch(&mut command), spare);
    }
}
