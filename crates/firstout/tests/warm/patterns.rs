//! Launches as people make them. After each one's first launch they hit, with the options that `status` suggests.

use std::os::unix::fs::symlink;
use std::process::Command;

use testkit::wait_until;

use crate::client::Client;
use crate::scene::Scene;

/// Plays a round of launches, takes the advice that two more rounds lead to, and returns it.
/// With that, every launch after the first round must hit.
fn advice_that_makes_all_hit(round: impl Fn(&Scene, &dyn Fn() -> Command)) -> String {
    let play = |options: &[&str]| {
        let scene = Scene::new();
        let round = || round(&scene, &|| scene.warm(options, &scene.agent().command()));
        round();
        let first = scene.status()["misses"].clone();
        round();
        round();
        let status = scene.status();
        (status["misses"] == first, status)
    };
    let (all_hit, status) = play(&[]);
    if all_hit {
        return String::new();
    }
    let advice: Vec<_> =
        status["commonestMiss"]["options"].as_array().unwrap().iter().filter_map(|it| it.as_str()).collect();
    let (all_hit, status) = play(&advice);
    assert!(all_hit, "{advice:?}: {status:#}");
    advice.join(" ")
}

#[test]
fn an_editor_and_a_terminal_in_turn() {
    let advice = advice_that_makes_all_hit(|scene, command| {
        scene.launch(command().env("ZED_ENVIRONMENT", "worktree-shell"));
        scene.launch(command().env("TERM", "xterm").env("STARSHIP_SESSION_KEY", scene.log.starts().len().to_string()));
    });
    assert_eq!(advice, "");
}

#[test]
fn a_new_tmux_pane_each_time() {
    let advice = advice_that_makes_all_hit(|scene, command| {
        let launches = scene.status()["launches"].as_array().unwrap().len();
        scene.launch(command().env("TMUX_PANE", format!("%{launches}")));
    });
    assert_eq!(advice, "--ignore-env TMUX_PANE");
}

#[test]
fn five_repositories_in_turn() {
    let advice = advice_that_makes_all_hit(|scene, command| {
        for number in 0..5 {
            scene.write(&format!("work/{number}/README"), "");
            scene.launch(command().current_dir(scene.path(&format!("work/{number}"))));
        }
    });
    assert_eq!(advice, "--max-spares 5");
}

#[test]
fn four_launches_side_by_side() {
    let advice = advice_that_makes_all_hit(|_, command| {
        let mut clients: Vec<_> = (0..4).map(|_| Client::start(&mut command())).collect();
        for client in &mut clients {
            client.initialize();
        }
        for client in clients {
            client.finish();
        }
    });
    // On a busy machine the misses of two rounds can run together, and the advice is then for more.
    let spares: usize = advice.strip_prefix("--spares ").expect(&advice).parse().unwrap();
    assert!((4..=8).contains(&spares), "{advice}");
}

#[test]
fn a_spare_inherits_no_id_of_another_terminal_and_no_link_of_another_shell() {
    let scene = Scene::new();
    scene.write("node/bin/node", "");
    let from_shell = |shell: &str| {
        let link = scene.path(shell);
        symlink("node", &link).unwrap();
        let mut command = scene.warm(&["--ignore-env", "NVIM"], &scene.agent().command());
        command
            .env("PATH", link.join("bin"))
            .env("FNM_MULTISHELL_PATH", link)
            .env("NVIM", shell)
            .env("WINDOWID", shell);
        command
    };
    let spare = scene.prime(&mut from_shell("first"));
    std::fs::remove_file(scene.path("first")).unwrap();
    assert_eq!(scene.launch(&mut from_shell("second")), spare);
    let start = scene.log.starts().into_iter().find(|start| start.pid == spare).unwrap();
    assert!(start.env().values().all(|value| !value.contains("first")), "{:?}", start.env());
    assert_eq!(start.env()["PATH"], scene.path("node/bin").display().to_string());
}

#[test]
fn a_path_that_has_come_to_lead_elsewhere_is_a_miss() {
    let scene = Scene::new();
    let point = |link: &str, to: &str| {
        let _ = std::fs::remove_file(scene.path(link));
        symlink(to, scene.path(link)).unwrap();
    };
    let through = |link: &str| {
        let mut command = scene.warm(&[], &scene.agent().command());
        command.env("PATH", scene.path(link));
        command
    };
    point("first", "bin");
    point("second", "bin");
    let spare = scene.prime(&mut through("first"));
    point("first", "tmp");
    assert_ne!(scene.launch(&mut through("second")), spare);
}

#[test]
fn a_stale_spare_is_replaced_with_no_launch_and_in_the_time_that_it_had_left() {
    let scene = Scene::new();
    let mut command = scene.warm(&[], &scene.agent().command());
    let stale = scene.prime(&mut command);
    scene.write("home/config", "second");
    wait_until("a new spare", || scene.spares().iter().any(|&spare| spare != stale));
    let spare = scene.status()["spares"][0].take();
    assert_eq!(spare["replaces"], "changed since the spare started: ~/config");
    assert!(spare["expiresInSeconds"].as_u64().unwrap() + spare["ageSeconds"].as_u64().unwrap() <= 1800 - 2);
    let pid = scene.launch(&mut command);
    assert_eq!((scene.outcome(), scene.config_of(pid).unwrap()), ("hit".into(), "second".into()));
}

#[test]
fn stop_forbids_a_replacement() {
    let scene = Scene::new();
    let stale = scene.prime(&mut scene.warm(&[], &scene.agent().command()));
    scene.write("home/config", "second");
    wait_until("the spare to be given up", || !scene.spares().contains(&stale));
    scene.control(&["stop"]);
    wait_until("every process to end", || scene.processes().is_empty());
}
