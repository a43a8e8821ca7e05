//! A spare deletes nothing of an agent in use, leaves no file half written, and bears no mark once it is claimed.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use testkit::{Signal, signal, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};
use crate::shell::{agent, ask, launch, objection, started_spare};

const PROJECT_FILES: &str = "home/.gemini/tmp/project";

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
fn without_a_preset_a_spare_deletes_only_what_it_has_made() {
    let scene = Scene::new();
    let start = "mkdir -p ~/state; : >~/state/a$$; mv ~/state/{a,b}$$; rm -r ~/state/* || exit";
    launch(&mut agent(&scene, "own", start), || scene.write("home/state/live/chat", ""));
    started_spare(&scene);
    let left: Vec<_> = fs::read_dir(scene.path("home/state")).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert!(left == ["live"] && scene.path("home/state/live/chat").exists(), "{left:?}");
}

#[test]
fn a_spare_deletes_its_own_files_in_a_protected_folder() {
    let scene = Scene::new();
    scene.write(&format!("{PROJECT_FILES}/chat"), "");
    launch(&mut agent(&scene, "gemini", "cd ~/.gemini/tmp/project; mkdir lock && rmdir lock || exit"), || ());
    started_spare(&scene);
    assert!(!scene.path(PROJECT_FILES).join("lock").exists());
}

#[test]
fn a_spare_that_needs_the_place_of_anothers_file_is_given_up() {
    for start in ["rm -f ~/pid", "mv ~/pid ~/trash", "true", "echo new >~/new$$; mv ~/new$$ ~/pid"] {
        let scene = Scene::new();
        let mut command = agent(&scene, "own", &format!("{start} && echo $$ >~/pid"));
        scene.write("home/pid", "");
        let mut live = Client::start(&mut command);
        let pid = ask(&mut live, "echo $$");
        live.finish();
        wait_until("the spare to end", || scene.processes().is_empty());
        assert_eq!(fs::read_to_string(scene.path("home/pid")).unwrap().trim(), pid);
        launch(&mut command, || ());
        assert_eq!(scene.outcome(), "the spare needed to delete, move or replace ~/pid, which an agent in use may own");
    }
}

#[test]
fn a_spares_lock_keeps_no_cold_launch_waiting() {
    let scene = Scene::new();
    let mut command = agent(&scene, "own", "exec 9>>~/lock; flock 9");
    launch(command.env("TMUX_PANE", "%1"), || ());
    let spare = started_spare(&scene);
    launch(command.env("TMUX_PANE", "%2"), || ());
    assert!(!scene.is_alive(spare));
}

#[test]
fn a_call_on_a_closed_descriptor_fails_as_ever_and_costs_no_spare() {
    let scene = Scene::new();
    let mut command = agent(&scene, "own", "error=$(cat 2>&1 <&-)");
    let error = ask(&mut Client::start(&mut command), "echo $error");
    wait_until("the spare", || !scene.spares().is_empty());
    started_spare(&scene);
    assert_eq!((ask(&mut Client::start(&mut command), "echo $error"), scene.outcome()), (error.clone(), "hit".into()));
    assert!(error.contains("Bad file descriptor"), "{error}");
}

#[test]
fn a_spare_is_not_ended_between_emptying_a_file_and_filling_it() {
    let scene = Scene::new();
    let mut command =
        agent(&scene, "own", "cat ~/credentials >&2; { : >~/emptied-$$; sleep 0.5; echo renewed; } >~/credentials");
    launch(&mut command, || ());
    let spare = scene.spares()[0];
    wait_until("the rewrite to begin", || scene.path(&format!("home/emptied-{spare}")).exists());
    scene.control(&["stop"]);
    assert_eq!(fs::read_to_string(scene.path("home/credentials")).unwrap(), "renewed\n");
}

#[test]
fn an_ending_spare_empties_no_file() {
    let scene = Scene::new();
    scene.write("home/credentials", "valid");
    let start = "[ -e ~/armed ] && { trap ': 2>/dev/null >~/credentials; : >~/ended; exit' TERM; : >~/started-$$; sleep 999 & wait; }";
    launch(&mut agent(&scene, "own", start), || scene.write("home/armed", ""));
    started_spare(&scene);
    scene.control(&["stop"]);
    assert!(scene.path("home/ended").exists());
    assert_eq!(fs::read_to_string(scene.path("home/credentials")).unwrap(), "valid");
}

#[test]
fn a_claimed_agent_is_as_free_as_a_cold_one() {
    let scene = Scene::new();
    // One child sleeps through the claim, and one is in the midst of system calls.
    let mut command = agent(&scene, "gemini", "sleep 999 >&- 2>&- & idle=$!\nyes >/dev/null 2>&- & busy=$!");
    // A shell blocks signals for a moment at each fork, so its children show which ones it started with.
    let state = "grep -hE '^(Name|TracerPid|NoNewPrivs|Seccomp|Cap)' /proc/{$$,$idle,$busy}/status; \
        grep -h SigBlk /proc/{$idle,$busy}/status";
    let mut cold = Client::start(&mut command);
    wait_until("the children to start", || ask(&mut cold, "cat /proc/{$idle,$busy}/comm") == "sleep yes");
    let untraced = ask(&mut cold, state);
    assert_eq!((untraced.matches("TracerPid: 0").count(), untraced.matches("SigBlk").count()), (3, 2), "{untraced}");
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
    let reason = objection(&scene, &mut agent(&scene, "own", "privileged 0"));
    assert_eq!(reason, "the spare cannot be traced: it ran a set-uid program");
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
