//! Commands that can have no spare, and faults of ours: the agent starts all the same.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use testkit::{Signal, Step, scripted_agent, signal, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};

/// Checks that the shim becomes the agent, and returns its stderr.
#[track_caller]
fn direct_start(scene: &Scene, command: &mut Command) -> String {
    let mut client = Client::start(command);
    assert_eq!(client.agent_pid(), client.child.id());
    let stderr = client.finish().stderr;
    assert_eq!((stderr.lines().count(), scene.processes()), (1, Vec::new()), "{stderr}");
    stderr
}

#[test]
fn a_command_without_a_preset_is_run_again_only_once_it_has_answered_a_request() {
    let scene = Scene::new();
    let mut command = scene.warm(&[], &["sh", "-c", "echo once >>~/deeds; cat"]);
    for deeds in ["once\n", "once\nonce\n"] {
        let mut client = Client::start(&mut command);
        client.send("initialize", &serde_json::json!({}));
        assert_eq!(client.finish().stderr, "");
        wait_until("every process to end", || scene.processes().is_empty());
        assert_eq!(fs::read_to_string(scene.path("home/deeds")).unwrap(), deeds);
    }
    assert_eq!(scene.outcome(), "the launch before this one answered no request, so its command was not run again");
}

#[test]
fn with_a_terminal_the_shim_becomes_the_agent() {
    let scene = Scene::new();
    let terminal = fs::File::open("/dev/ptmx").unwrap();
    let mut command = scene.watching(&scene.agent_that([Step::Exit(7)]));
    let mut shim = command.stdin(terminal).spawn().unwrap();
    assert_eq!(shim.wait().unwrap().code(), Some(7));
    assert_eq!(scene.log.starts().iter().map(|start| start.pid).collect::<Vec<_>>(), [shim.id()]);
}

#[test]
fn a_wrapper_that_hides_an_unsafe_argument_gets_no_spare() {
    let scene = Scene::new();
    let agent = scene.agent().linked_at(&scene.path("bin/gemini")).shell_command();
    let mut command = scene.warm(&[], &["sh", "-c", &format!("exec {agent} --acp --resume")]);
    scene.launch(&mut command);
    wait_until("every process to end", || scene.processes().is_empty());
    assert_eq!(scene.log.starts().len(), 1);
    scene.launch(&mut command);
    assert_eq!(scene.outcome(), "with these arguments gemini does more than wait for a client");
}

#[test]
fn an_agent_behind_a_wrapper_gets_its_password() {
    let scene = Scene::new();
    let agent = scene.agent().linked_at(&scene.path("bin/opencode")).shell_command();
    scene.launch(&mut scene.warm(&[], &["sh", "-c", &format!("exec {agent} acp")]));
    wait_until("the spare", || scene.log.starts().len() > 1);
    assert_eq!(scene.log.starts()[1].env()["OPENCODE_SERVER_PASSWORD"].len(), 48);
}

#[test]
fn a_command_that_acts_by_itself_is_never_run_twice() {
    let scene = Scene::new();
    symlink(scripted_agent(), scene.path("bin/gemini")).unwrap();
    for arguments in [&[][..], &["--acp", "--prompt=delete the branch"], &["--acp", "--version"]] {
        let stderr = direct_start(&scene, scene.warm(&[], &["gemini", &scene.agent().to_json()]).args(arguments));
        assert!(stderr.contains("does more than wait for a client"), "{stderr}");
    }
}

#[test]
fn a_command_that_uses_a_passed_descriptor_keeps_it() {
    let scene = Scene::new();
    let stderr = direct_start(&scene, scene.watching(&scene.agent()).arg("--config=/dev/fd/63"));
    assert!(stderr.contains("uses a descriptor"), "{stderr}");
}

#[test]
fn a_state_folder_that_others_can_reach_is_not_used() {
    let scene = Scene::new();
    fs::create_dir(scene.path("state")).unwrap();
    fs::set_permissions(scene.path("state"), Permissions::from_mode(0o755)).unwrap();
    assert!(direct_start(&scene, &mut scene.watching(&scene.agent())).contains("its mode must be 0700"));
    assert_eq!(scene.command(FIRSTOUT).args(["warm", "status"]).output().unwrap().status.code(), Some(2));

    fs::set_permissions(scene.path("state"), Permissions::from_mode(0o700)).unwrap();
    fs::rename(scene.path("state"), scene.path("target")).unwrap();
    symlink("target", scene.path("state")).unwrap();
    assert!(direct_start(&scene, &mut scene.watching(&scene.agent())).contains("it is a link"));
    assert_eq!(fs::read_dir(scene.path("target")).unwrap().count(), 0);
}

#[test]
fn the_default_state_folder_is_private_however_long_its_path() {
    let scene = Scene::new();
    let runtime = scene.path(&"long".repeat(40));
    fs::create_dir(&runtime).unwrap();
    let run = |command: &mut Command| {
        Client::start(command.env_remove("FIRSTOUT_WARM_DIR").env("XDG_RUNTIME_DIR", &runtime)).finish()
    };
    assert_eq!(run(&mut scene.watching(&scene.agent())).stderr, "");
    assert_eq!(fs::metadata(runtime.join("firstout")).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(run(scene.command(FIRSTOUT).args(["warm", "stop"])).stdout, b"Stopped 1 spare.\n");
}

#[test]
fn a_damaged_ledger_starts_over() {
    let scene = Scene::new();
    let spare = scene.prime(&mut scene.watching(&scene.agent()));
    scene.write("state/ledger.json", "{\"hits\": oops");
    assert_eq!(scene.launch(&mut scene.watching(&scene.agent())), spare);
    assert_eq!(scene.outcome(), "hit");
}

#[test]
fn a_spare_ends_when_its_state_folder_is_removed() {
    let scene = Scene::new();
    let keeper = scene.keeper_of(scene.prime(&mut scene.watching(&scene.agent())));
    // A running keeper could make a file in the emptied folder, just before that is removed.
    signal(keeper, Signal::STOP);
    let removed = fs::remove_dir_all(scene.path("state"));
    signal(keeper, Signal::CONT);
    removed.unwrap();
    wait_until("every process to end", || scene.processes().is_empty());
}

#[test]
fn a_program_that_cannot_run_fails_as_in_a_shell() {
    let scene = Scene::new();
    scene.write("bin/text", "");
    for (program, code) in [("absent".into(), 127), (scene.path("bin/text"), 126)] {
        let ended = Client::start(&mut scene.warm(&["--watch", "~/config"], &[program])).finish();
        assert!(
            ended.stderr.starts_with("firstout warm: cannot run ") && ended.stderr.lines().count() == 1,
            "{}",
            ended.stderr
        );
        assert_eq!(ended.status.code(), Some(code));
    }
}

#[test]
fn a_watch_that_stands_for_nothing_turns_no_spare_on() {
    let scene = Scene::new();
    for (pattern, why) in [("~/conf/*.json", "wildcard"), ("${UNSET:-~}/a", "wildcard")] {
        assert!(direct_start(&scene, &mut scene.warm(&["--watch", pattern], &scene.agent().command())).contains(why));
    }
}

#[test]
fn a_program_that_the_keeper_cannot_run_is_reported_and_gets_no_spare() {
    let scene = Scene::new();
    scene.write_executable("bin/agent", "#!/missing/interpreter\n");
    let ended = Client::start(&mut scene.warm(&["--watch", "~/config"], &["agent"])).wait();
    assert!(!ended.status.success() && ended.stderr.contains("No such file"), "{}", ended.stderr);
    wait_until("every process to end", || scene.processes().is_empty());
    scene.write_executable("bin/agent", "#!/bin/sh\n");
    Client::start(&mut scene.warm(&["--watch", "~/config"], &["agent"])).wait();
    assert_eq!(scene.outcome(), "the launch before this one failed with exit code 126; backing off");
}
