//! An agent that cannot close sessions is replaced while none is in use.

use std::process::{Command, Stdio};
use std::time::Duration;

use testkit::{Log, Script, Signal, Step, wait_for, wait_until};

use crate::daemon::Daemon;
use crate::{bare_initialize, said};

/// Longer than the daemon waits before it starts a replacement.
const PAUSE: Duration = Duration::from_secs(1);

/// It cannot close sessions. Each launch after the first takes the `later` steps before it answers `initialize`.
fn agent(log: &Log, later: Vec<Step>) -> Script {
    let later = Step::InLaunches(2..=u64::MAX, later);
    Script::new().log(log).before("initialize", [later]).instead("initialize", [bare_initialize()])
}

/// The pid of the `nth` process, from 0, once it has been asked to `initialize`.
fn nth_process(log: &Log, nth: usize) -> u32 {
    wait_for("a start of the agent", || log.received("initialize").get(nth).map(|(pid, _)| *pid))
}

fn wait_until_replaced(daemon: &Daemon, old: u32) -> u32 {
    wait_for("the replacement", || Some(daemon.agent_pid()).filter(|&pid| pid != old))
}

#[test]
fn what_closed_sessions_left_ends_once_the_last_one_is_closed() {
    let log = Log::new();
    let daemon = Daemon::start(&agent(&log, vec![]).before("session/new", [Step::Detach(Script::idle())]));
    let (first, second, old) = (daemon.create(), daemon.create(), daemon.agent_pid());
    let old_tree: Vec<_> = log.starts().iter().map(|start| start.pid).collect();
    assert_eq!(old_tree.len(), 3);
    first.close().expect(204);
    std::thread::sleep(PAUSE);
    assert_eq!((said(&second.turn("hi")), log.starts().len()), (vec!["hi"], 3));

    second.close().expect(204);
    let new = wait_until_replaced(&daemon, old);
    wait_until("the old tree to end", || log.live_processes().iter().all(|pid| !old_tree.contains(pid)));
    std::thread::sleep(PAUSE);
    assert_eq!(said(&daemon.create().turn("hi")), ["hi"]);
    assert_eq!((daemon.agent_pid(), daemon.channel()["lastError"].is_null()), (new, true));
}

#[test]
fn a_client_that_comes_meanwhile_gets_the_old_agent_once_the_new_one_has_ended() {
    let log = Log::new();
    let gate = log.folder().join("gate");
    let wait = Step::WaitForFile(gate.to_str().unwrap().into());
    // The old agent notes whether the new one, which ignores SIGTERM, is alive as a session opens.
    let marker = log.folder().join("new");
    let look = Step::note(&format!("{{{{file:{}}}}}", marker.display()));
    let daemon = Daemon::start(&agent(&log, vec![wait]).stubborn().before("session/new", [look]));
    let old = daemon.agent_pid();
    daemon.create().close().expect(204);
    std::os::unix::fs::symlink(format!("/proc/{}/comm", nth_process(&log, 1)), &marker).unwrap();
    assert!(marker.exists() && daemon.channel()["live"] == true);

    let session = daemon.create();
    assert_eq!((log.notes(), daemon.agent_pid()), (vec![String::new(); 2], old));
    std::fs::write(gate, "").unwrap();
    session.close().expect(204);
    assert_eq!(wait_until_replaced(&daemon, old), nth_process(&log, 2));
}

#[test]
fn sessions_without_a_pause_between_them_do_not_put_it_off_for_good() {
    let log = Log::new();
    let daemon = Daemon::start(&agent(&log, vec![Step::Sleep(200)]));
    let old = daemon.agent_pid();
    wait_until("the replacement", || {
        let session = daemon.create();
        assert_eq!(said(&session.turn("hi")), ["hi"]);
        session.close().expect(204);
        daemon.agent_pid() != old
    });
}

#[test]
fn the_agent_stays_if_its_replacement_cannot_start() {
    let log = Log::new();
    let daemon = Daemon::start(&agent(&log, vec![Step::stderr("half upgraded"), Step::Exit(1)]));
    let old = daemon.agent_pid();
    daemon.create().close().expect(204);
    wait_until("the failure in the log", || daemon.stderr().contains("half upgraded"));
    assert_eq!((said(&daemon.create().turn("hi")), daemon.agent_pid()), (vec!["hi"], old));
}

#[test]
fn no_replacement_starts_beside_another_instance_in_the_workspace() {
    let log = Log::new();
    let script = agent(&log, vec![]);
    let daemon = Daemon::start(&script);
    let old = daemon.agent_pid();
    let mut command = Command::new(&script.command()[0]);
    let mut other =
        command.arg(Script::new().to_json()).current_dir(daemon.workspace()).stdin(Stdio::piped()).spawn().unwrap();
    daemon.create().close().expect(204);
    wait_until("the reason in the log", || daemon.stderr().contains(&format!("process {}", other.id())));
    assert_eq!(log.starts().len(), 1);

    drop(other.stdin.take());
    other.wait().unwrap();
    wait_until_replaced(&daemon, old);
}

#[test]
fn a_shutdown_ends_a_replacement_that_is_starting() {
    let log = Log::new();
    let mut daemon = Daemon::start(&agent(&log, vec![Step::Hang]).stubborn());
    daemon.create().close().expect(204);
    nth_process(&log, 1);
    assert!(daemon.stop(Signal::TERM).success());
    assert_eq!(log.live_processes(), [0; 0]);
}
