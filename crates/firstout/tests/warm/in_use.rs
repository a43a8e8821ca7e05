//! A spare of an agent that cleans up at its start deletes nothing of an agent in use.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use testkit::{Signal, signal, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};

const PROJECT_FILES: &str = "home/.gemini/tmp/project";

/// An agent called `name` that runs `start`, leaves a file named after its pid, and then runs each line it is sent.
fn agent(scene: &Scene, name: &str, start: &str) -> Command {
    let script = format!("#!/bin/sh\n{start}\n: > ~/started-$$\nwhile read -r line; do eval \"$line\"; done\n");
    scene.write_executable(&format!("bin/{name}"), &script);
    scene.warm(&["--watch", "~/config"], &[name, "--acp"])
}

fn ask(client: &mut Client, line: &str) -> String {
    client.write(format!("echo $({line})\n").as_bytes());
    String::from_utf8(client.line().unwrap()).unwrap().trim().into()
}

/// Launches cold, lets `meanwhile` happen, and ends the launch, which starts a spare.
fn launch(command: &mut Command, meanwhile: impl FnOnce()) {
    let mut client = Client::start(command);
    ask(&mut client, "true");
    meanwhile();
    assert!(client.finish().status.success());
}

fn started_spare(scene: &Scene) -> u32 {
    let spare = scene.spares().pop().unwrap_or_else(|| panic!("no spare: {}", scene.status()));
    wait_until("the spare to start", || scene.path(&format!("home/started-{spare}")).exists());
    spare
}

#[test]
fn no_way_of_deleting_reaches_the_files_of_other_agents() {
    let scene = Scene::new();
    symlink(scene.path(PROJECT_FILES), scene.path("home/link")).unwrap();
    let cleanup =
        "rm -f ~/own ~/.gemini/tmp/project/absolute ~/link/linked; (cd ~/link && unlink relative; rmdir empty)
        setsid -w rm -rf ~/.gemini/tmp/project/checkpoints";
    let kept =
        ["absolute", "linked", "relative", "checkpoints/deep/file"].map(|name| format!("{PROJECT_FILES}/{name}"));
    let empty = scene.path(PROJECT_FILES).join("empty");
    launch(&mut agent(&scene, "gemini", cleanup), || {
        for name in &kept {
            scene.write(name, "");
        }
        fs::create_dir(&empty).unwrap();
        scene.write("home/own", "");
    });
    started_spare(&scene);
    assert_eq!(kept.map(|name| scene.path(&name).exists()), [true; 4]);
    assert_eq!((empty.exists(), scene.path("home/own").exists()), (true, false));
}

#[test]
fn a_folder_that_is_a_link_is_kept_and_so_are_qwens_checkpoints_anywhere() {
    for (name, file) in [("gemini", ".gemini/tmp/chat"), ("qwen", "moved/tmp/project/checkpoints/edit")] {
        let scene = Scene::new();
        fs::create_dir(scene.path("dotfiles")).unwrap();
        symlink(scene.path("dotfiles"), scene.path("home/.gemini")).unwrap();
        launch(&mut agent(&scene, name, &format!("rm -f ~/{file}")), || scene.write(&format!("home/{file}"), ""));
        started_spare(&scene);
        assert!(scene.path("home").join(file).exists(), "{name}");
    }
}

#[test]
fn a_claimed_agent_is_as_free_as_a_cold_one() {
    let scene = Scene::new();
    // One child sleeps through the claim, and one is in the midst of system calls.
    let mut command = agent(&scene, "gemini", "sleep 999 >&- 2>&- & idle=$!\nyes >/dev/null 2>&- & busy=$!");
    let state =
        "for pid in $$ $idle $busy; do grep -E '^(TracerPid|NoNewPrivs|Seccomp|Cap|SigBlk)' /proc/$pid/status; done";
    let mut cold = Client::start(&mut command);
    let untraced = ask(&mut cold, state);
    drop(cold);
    wait_until("the spare", || !scene.spares().is_empty());
    let spare = started_spare(&scene);

    let mut client = Client::start(&mut command);
    assert_eq!(ask(&mut client, "echo $$"), spare.to_string());
    wait_until("every process to be released", || ask(&mut client, state) == untraced);
    scene.write(&format!("{PROJECT_FILES}/chat"), "");
    assert_eq!(ask(&mut client, "rm ~/.gemini/tmp/project/chat && ls ~/.gemini/tmp/project && echo gone"), "gone");
}

#[test]
fn a_traced_spare_gets_its_signals_and_ends_with_all_its_children() {
    let scene = Scene::new();
    let start = "trap ': > ~/ended-$$; exit' TERM\nsetsid sleep 999 >&- 2>&- &";
    launch(&mut agent(&scene, "gemini", start), || ());
    let spare = started_spare(&scene);
    signal(spare, Signal::STOP);
    signal(spare, Signal::CONT);
    scene.control(&["stop"]);
    wait_until("every process to end", || scene.processes().is_empty());
    assert!(scene.path(&format!("home/ended-{spare}")).exists());
}

#[test]
fn a_spare_that_runs_a_set_uid_program_is_not_used() {
    let scene = Scene::new();
    fs::copy("/bin/sleep", scene.path("bin/privileged")).unwrap();
    fs::set_permissions(scene.path("bin/privileged"), Permissions::from_mode(0o4700)).unwrap();
    let mut command = agent(&scene, "gemini", "privileged 0");
    launch(&mut command, || ());
    wait_until("the spare to end", || scene.processes().is_empty());
    launch(&mut command, || ());
    assert!(scene.outcome().ends_with("cannot be traced: it ran a set-uid program"), "{}", scene.outcome());
}

#[test]
#[ignore = "needs strace"]
fn where_tracing_is_refused_no_spare_starts() {
    let scene = Scene::new();
    let mut command = agent(&scene, "gemini", "rm -f ~/.gemini/tmp/project/chat");
    // A process can have only one tracer.
    let mut traced = scene.command("strace");
    traced.args(["-f", "-o", "/dev/null", FIRSTOUT]).args(command.get_args());
    let chat = format!("{PROJECT_FILES}/chat");
    launch(&mut traced, || scene.write(&chat, ""));
    assert!(scene.path(&chat).exists() && scene.processes().is_empty());
    launch(&mut command, || ());
    assert!(scene.outcome().contains("cannot be traced: Operation not permitted"), "{}", scene.outcome());
}
