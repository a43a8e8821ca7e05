//! Whatever changes after a spare has started, the next launch has the new state, and `status` says why it was cold.

use std::fs;

use testkit::{Step, wait_until};

use crate::scene::{FIRSTOUT, Scene};

#[test]
fn a_variable_is_named_and_its_value_is_nowhere_on_disk() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    command.env("API_KEY", "old-secret");
    let pid = scene.assert_miss(&mut command, "variable API_KEY", |command| _ = command.env("API_KEY", "new-secret"));
    assert_eq!(scene.log.starts().iter().find(|start| start.pid == pid).unwrap().env()["API_KEY"], "new-secret");
    scene.assert_miss(&mut command, "~/config", |_| scene.write("home/config", "second"));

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
    scene.assert_miss(&mut scene.watching(&scene.agent()), "directory", |_| {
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
        scene.control(&["stop"]);
        scene.write("work/project/setup", "");
        scene.assert_miss(&mut command, what, |_| scene.write("work/project/setup", setup));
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
    scene.assert_miss(&mut command, "build of firstout", |_| install());
}

#[test]
fn an_edited_file_reaches_the_next_agent() {
    let scene = Scene::new();
    let pid =
        scene.assert_miss(&mut scene.watching(&scene.agent()), "~/config", |_| scene.write("home/config", "other"));
    assert_eq!(scene.config_of(pid).unwrap(), "other");
}

#[test]
fn watched_files_count_though_the_agent_never_touched_them() {
    let scene = Scene::new();
    let mut command = scene.warm(&["--watch", ".../RULES.md", "--watch", "skills"], &scene.agent().command());
    scene.assert_miss(&mut command, &scene.path("work/RULES.md").display().to_string(), |_| {
        scene.write("work/RULES.md", "new");
    });
    scene.assert_miss(&mut command, "./skills", |_| scene.write("work/project/skills/a/SKILL.md", "new"));
    scene.assert_miss(&mut command, "./skills/a/SKILL.md", |_| scene.write("work/project/skills/a/SKILL.md", "newer"));
}

#[test]
fn an_edit_that_the_starting_spare_read_and_that_was_then_undone() {
    let scene = Scene::new();
    let wait =
        Step::InLaunches(2..=2, vec![Step::note("waits"), Step::WaitForFile(scene.path("gate").display().to_string())]);
    let read_late = Step::Remember { name: "config".into(), text: "{{file:~/config}}".into() };
    let mut command = scene.warm(&["--ignore", "../../gate"], &scene.agent_that([wait, read_late]).command());
    scene.launch(&mut command);
    let spare = scene.spares()[0];
    wait_until("the spare to wait", || scene.log.notes().contains(&"waits".into()));
    scene.write("home/config", "passing");
    scene.write("gate", "");
    wait_until("the spare to read or end", || scene.config_of(spare).is_some() || !scene.is_alive(spare));
    scene.write("home/config", "first");
    let pid = scene.launch(&mut command);
    assert_eq!(scene.config_of(pid).unwrap(), "first");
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
fn a_new_executable_or_one_earlier_on_the_path() {
    let scene = Scene::new();
    fs::create_dir(scene.path("later")).unwrap();
    let script = |version| format!("#!/bin/sh\nexec {}\n", scene.agent().named(version).shell_command());
    scene.write_executable("later/agent", &script("1"));
    let mut command = scene.warm(&[], &["agent"]);
    command.env("PATH", std::env::join_paths([scene.path("bin"), scene.path("later")]).unwrap());
    for (version, file) in [("2", "later/agent"), ("3", "bin/agent")] {
        let pid = scene.assert_miss(&mut command, &scene.path(file).display().to_string(), |_| {
            scene.write_executable(file, &script(version));
        });
        assert_eq!(scene.log.starts().iter().find(|start| start.pid == pid).unwrap().name, version);
    }
}

#[test]
fn a_presets_ignore_list_follows_the_variables_that_its_agent_gets() {
    let scene = Scene::new();
    let [database, settings] = ["moved/logs.sqlite", "moved/config.toml"].map(|name| {
        scene.write(name, "old");
        scene.path(name).display().to_string()
    });
    let agent = scene.agent_reading(&[&database, &settings]).linked_at(&scene.path("bin/codex-acp"));
    let wrapper = format!("#!/bin/sh\nCODEX_HOME=~/../moved exec {}\n", agent.shell_command());
    scene.write_executable("bin/wrapper", &wrapper);
    let mut command = scene.warm(&[], &["wrapper"]);
    let spare = scene.prime(&mut command);
    scene.write("moved/logs.sqlite", "new");
    assert_eq!(scene.launch(&mut command), spare);
    scene.assert_miss(&mut command, &settings, |_| scene.write("moved/config.toml", "new"));
}

#[test]
fn what_a_wrapper_runs_or_reads_through_a_variable() {
    let scene = Scene::new();
    let script = |version| format!("#!/bin/sh\nexec {}\n", scene.agent().named(version).shell_command());
    scene.write_executable("home/opt/agent", &script("1"));
    scene.write("home/.keys", "KEY=old");
    let mut command = scene.warm(&[], &["sh", "-c", r#". ~/.keys; exec "$HOME/opt/agent""#]);
    scene.assert_miss(&mut command, "~/opt/agent", |_| {
        scene.write_executable("home/opt/agent", &script("2"));
    });
    scene.assert_miss(&mut command, "~/.keys", |_| scene.write("home/.keys", "KEY=new"));
}

#[test]
fn the_store_of_the_mcp_shim_does_not_count() {
    let (scene, record) = (Scene::new(), ".cache/firstout/mcp/server.record");
    scene.write(&format!("home/{record}"), "1 hit");
    let mut command = scene.warm(&[], &scene.agent_reading(&[&format!("~/{record}")]).command());
    let spare = scene.prime(&mut command);
    scene.write(&format!("home/{record}"), "2 hits");
    assert_eq!(scene.launch(&mut command), spare);
}

#[test]
fn status_names_what_to_ignore_and_files_lists_the_rest() {
    let scene = Scene::new();
    scene.write("home/cache/usage", "1");
    let agent = scene.agent_reading(&["~/cache/usage"]).command();
    for count in ["20", "21", "22"] {
        assert!(!scene.control(&["status"]).contains("--ignore"));
        scene.prime(&mut scene.warm(&[], &agent));
        scene.write("home/cache/usage", count);
        scene.launch(&mut scene.warm(&[], &agent));
    }
    assert!(scene.control(&["status"]).contains(", add --ignore ~/cache/usage\n"), "{}", scene.control(&["status"]));

    let mut command = scene.warm(&["--ignore", "~/cache/*"], &agent);
    let spare = scene.prime(&mut command);
    let files = scene.control(&["files", "--", &agent[0], &agent[1]]);
    let is_listed = |name| files.lines().any(|line| scene.path(name) == std::path::Path::new(line));
    assert_eq!(["home/config", "home/cache", "home/cache/usage"].map(is_listed), [true, true, false], "{files}");
    scene.write("home/cache/usage", "3");
    assert_eq!(scene.launch(&mut command), spare);
}

#[test]
fn the_date_is_that_of_the_local_time_zone() {
    let scene = Scene::new();
    // A TZif file of one zone and no transitions.
    let set_zone = |hours: i32| {
        let counts = [0, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
        let zone = [&b"TZif"[..], &[0; 16], &counts, &(hours * 3600).to_be_bytes(), b"\0\0ABC\0"].concat();
        fs::write(scene.path("zone"), zone).unwrap();
    };
    set_zone(-12);
    scene.assert_miss(scene.watching(&scene.agent()).env("TZ", scene.path("zone")), "date", |_| set_zone(12));
}
