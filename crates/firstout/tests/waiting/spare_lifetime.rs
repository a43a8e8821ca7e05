//! When agents and spares start and end.

use std::collections::HashSet;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use testkit::{Script, Signal, Step, signal, wait_for, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};

#[test]
fn each_launch_after_the_first_gets_a_spare_that_nobody_has_used() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    let mut spare = scene.prime(&mut command);
    for _ in 0..3 {
        assert!(scene.log.frames().iter().all(|(pid, _)| *pid != spare));
        assert_eq!(scene.launch(&mut command), spare);
        let next = scene.spares();
        assert!(next.len() == 1 && next[0] != spare);
        spare = next[0];
    }
    let status = scene.control(&["status"]);
    assert!(status.starts_with("75% of launches hit (3 of 4), which saved about "), "{status}");
    assert!(status.contains("\n1 spare, ") && status.contains(&format!("pid {spare}, ")), "{status}");
    assert!(status.contains("Hits: 3. Misses: 1.") && status.contains("in project: first launch"), "{status}");
}

#[test]
fn launches_at_once_get_different_agents() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    let spare = scene.prime(&mut command);
    let mut clients: Vec<_> = (0..4).map(|_| Client::start(&mut command)).collect();
    let pids: HashSet<_> = clients.iter_mut().map(Client::agent_pid).collect();
    assert!(pids.len() == 4 && pids.contains(&spare));
}

#[test]
fn a_long_session_gets_its_spare_when_quiet_and_a_fresh_one_at_its_end() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    let mut client = Client::start(&mut command);
    client.initialize();
    let early = wait_for("a spare beside the agent", || scene.spares().pop());
    scene.write("home/config", "second");
    client.finish();
    let pid = scene.launch(&mut command);
    assert_ne!(pid, early);
    assert_eq!((scene.outcome(), scene.config_of(pid).unwrap()), ("hit".into(), "second".into()));
}

/// Under `sh -c`, deaf to EOF and SIGTERM, with a child in a session of its own.
fn stubborn_tree(scene: &Scene) -> std::process::Command {
    let agent = scene.agent_that([Step::Detach(Script::idle().stubborn())]).stubborn();
    scene.warm(&["--watch", "~/config"], &["sh", "-c", &format!("{}; true", agent.shell_command())])
}

fn tree_of(scene: &Scene, agent: u32) -> Vec<u32> {
    let keeper = scene.keeper_of(scene.keeper_of(agent));
    let tree: Vec<_> = firstout_process::descendants(keeper).unwrap().iter().map(|process| process.pid).collect();
    assert_eq!(tree.len(), 3);
    tree
}

#[test]
fn killing_the_shim_ends_a_stubborn_tree_and_nothing_else() {
    let scene = Scene::new();
    let lookalike = Script::idle().stubborn().log(&scene.log).command();
    let mut stranger = Client::start(scene.command(&lookalike[0]).args(&lookalike[1..]));
    for outcome in ["first launch of this command in this directory", "hit"] {
        let mut client = Client::start(&mut stubborn_tree(&scene));
        let tree = tree_of(&scene, client.agent_pid());
        drop(client);
        wait_until("the tree to end", || !tree.iter().any(|&pid| scene.is_alive(pid)));
        wait_until("the next spare", || !scene.spares().is_empty());
        assert_eq!(scene.outcome(), outcome);
    }
    assert_eq!(scene.control(&["stop"]), "Stopped 1 spare.\n");
    wait_until("only the stranger to be left", || scene.log.live_processes() == [stranger.child.id()]);
    assert!(stranger.child.try_wait().unwrap().is_none());
}

#[test]
fn closing_stdin_ends_a_tree_that_ignores_it() {
    let scene = Scene::new();
    let mut client = Client::start(&mut stubborn_tree(&scene));
    let tree = tree_of(&scene, client.agent_pid());
    client.finish();
    assert!(!tree.iter().any(|&pid| scene.is_alive(pid)));
}

#[test]
fn closing_stdin_ends_an_agent_that_has_stopped_reading() {
    let scene = Scene::new();
    let mut client = Client::start(&mut scene.watching(&scene.agent_that([Step::stdout("up\n"), Step::Hang])));
    client.line();
    client.write(&vec![b'x'; 100 << 10]);
    assert!(!client.finish().status.success());
}

#[test]
fn closing_stdin_ends_an_agent_that_goes_on_talking() {
    let scene = Scene::new();
    let agent = scene.agent().at_eof([Step::Forever(vec![Step::stdout("beat\n"), Step::Sleep(500)])]);
    assert!(!Client::start(&mut scene.watching(&agent)).finish().status.success());
}

#[test]
fn the_next_spare_survives_an_editor_that_kills_the_shims_descendants() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    let mut client = Client::start(&mut command);
    let agent = client.agent_pid();
    wait_until("the shim to have no descendants", || {
        firstout_process::descendants(client.child.id()).unwrap().is_empty()
    });
    drop(client);
    let spare = wait_for("the spare", || scene.spares().pop());
    wait_until("the agent to end", || !scene.is_alive(agent));
    assert_eq!(scene.launch(&mut command), spare);
}

#[test]
fn a_spare_holds_no_descriptor_of_the_editors() {
    let scene = Scene::new();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = scene.command("sh");
    command.args(["-c", r#"exec "$@" 7>&1 </dev/null"#, "sh", FIRSTOUT, "warm", "--watch", "~/config", "--"]);
    assert!(command.args(scene.agent().command()).stdout(writer).status().unwrap().success());
    drop(command);
    let reading = std::thread::spawn(move || reader.read_to_end(&mut Vec::new()));
    wait_until("the pipe to close", || reading.is_finished());
    assert_eq!(scene.spares().len(), 1);
}

#[test]
fn an_unused_spare_expires_untouched_and_is_not_renewed() {
    let scene = Scene::new();
    let mut command = scene.warm(&["--watch", "~/config", "--ttl", "1s"], &scene.agent().command());
    let used = scene.launch(&mut command);
    wait_until("every process to end", || scene.processes().is_empty());
    std::thread::sleep(Duration::from_secs(2));
    assert!(scene.log.starts().len() <= 2 && scene.processes().is_empty());
    assert!(scene.log.frames().iter().all(|(pid, _)| *pid == used));
    scene.launch(&mut command);
    assert_eq!(scene.outcome(), "the spare expired");
}

#[test]
fn the_oldest_spare_makes_room() {
    let scene = Scene::new();
    let command =
        |name| scene.warm(&["--watch", "~/config", "--max-spares", "2"], &scene.agent().named(name).command());
    for name in ["a", "b", "c"] {
        scene.launch(&mut command(name));
    }
    wait_until("two spares to be left", || scene.spares().len() == 2);
    scene.launch(&mut command("b"));
    assert_eq!(scene.outcome(), "hit");
    scene.launch(&mut command("a"));
    assert_eq!(scene.outcome(), "the spare was ended to stay within --max-spares");
}

#[test]
fn a_spare_over_the_memory_cap_ends() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::Allocate(64 << 20)]);
    let mut command = scene.warm(&["--watch", "~/config", "--max-memory", "32"], &agent.command());
    scene.launch(&mut command);
    wait_until("the spare to end", || scene.processes().is_empty());
    scene.launch(&mut command);
    assert_eq!(scene.outcome(), "the spare was ended to stay within --max-memory");
}

#[test]
fn a_launcher_that_fails_is_reported_as_it_is_and_not_run_again() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::stderr("npm error ENOTFOUND\n"), Step::Exit(1)]);
    for launches in 1..=2 {
        let ended = Client::start(&mut scene.watching(&agent)).wait();
        assert_eq!((ended.status.code(), ended.stderr.as_str()), (Some(1), "npm error ENOTFOUND\n"));
        wait_until("every process to end", || scene.processes().is_empty());
        assert_eq!(scene.log.starts().len(), launches);
    }
    assert_eq!(scene.outcome(), "the launch before this one failed with exit code 1; backing off");
}

#[test]
fn spares_that_keep_dying_are_not_started_for_a_while() {
    let scene = Scene::new();
    let agent = scene.agent_that([2, 4].map(|spare| Step::InLaunches(spare..=spare, vec![Step::Exit(3)])));
    let died = "the spare ended by itself, with exit code 3";
    let backing_off = "spares of this command keep ending by themselves; backing off";
    for (outcome, starts) in [("first launch", 2), (died, 4), (died, 5), (backing_off, 6)] {
        scene.launch(&mut scene.watching(&agent));
        wait_until("every process to end", || scene.processes().is_empty());
        assert!(scene.outcome().starts_with(outcome), "{}", scene.outcome());
        assert_eq!(scene.log.starts().len(), starts);
    }
}

#[test]
fn stop_spares_an_agent_in_use_which_then_leaves_no_spare() {
    let scene = Scene::new();
    let mut client = Client::start(&mut scene.watching(&scene.agent()));
    client.initialize();
    scene.control(&["stop"]);
    client.agent_pid();
    assert!(client.finish().status.success());
    wait_until("every process to end", || scene.processes().is_empty());
}

#[test]
fn a_killed_or_frozen_keeper_costs_only_a_miss() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    for fate in [Signal::KILL, Signal::STOP] {
        let spare = scene.prime(&mut command);
        let keeper = scene.keeper_of(spare);
        // A keeper that froze with this lock would keep the launch from recording its miss.
        let ledger = std::fs::File::open(scene.path("state/ledger.json")).unwrap();
        ledger.lock().unwrap();
        signal(keeper, fate);
        ledger.unlock().unwrap();
        if fate == Signal::KILL {
            wait_until("the agent to follow its keeper", || !scene.is_alive(spare));
        }
        assert_ne!(scene.launch(&mut command), spare);
        assert_eq!(scene.outcome(), "the spare did not answer");
        if fate == Signal::STOP {
            signal(keeper, Signal::CONT);
        }
        wait_until("the spare to end", || !scene.is_alive(spare));
    }
}

#[test]
fn two_hundred_launches_eight_at_a_time_some_killed() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::Detach(Script::idle())]);
    let next = AtomicU64::new(0);
    let launch = |number: u64| {
        let dice = number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let mut client = Client::start(&mut scene.watching(&agent));
        // The log shows whether any process hears from two launches.
        client.write(format!("{{\"method\":\"launch\",\"params\":{number}}}\n").as_bytes());
        if dice.is_multiple_of(3) {
            std::thread::sleep(Duration::from_micros(dice % 60_000));
            return None;
        }
        let pid = client.agent_pid();
        assert!(client.finish().status.success());
        Some(pid)
    };
    let served: Vec<u32> = std::thread::scope(|scope| {
        let numbers =
            || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&number| number < 200);
        let workers: Vec<_> =
            (0..8).map(|_| scope.spawn(move || numbers().filter_map(launch).collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let heard: Vec<_> = scene.log.received("launch").into_iter().map(|(pid, _)| pid).collect();
    for pids in [&served, &heard] {
        assert!(pids.len() > 100 && pids.iter().collect::<HashSet<_>>().len() == pids.len());
    }
    let status = scene.status();
    println!("{} served, {} hits, {} misses", served.len(), status["hits"], status["misses"]);
    assert!(status["hits"].as_u64().unwrap() > 0);
    scene.control(&["stop"]);
    wait_until("every process to end", || scene.processes().is_empty());
}
