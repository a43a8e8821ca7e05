//! Agents that die or never start, and the daemon's own end.

use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{Log, Script, Signal, Step, signal, wait_until};

use crate::daemon::{Daemon, serve};
use crate::{PROMPT, on, said, types};

#[test]
fn a_killed_agent_fails_every_turn_and_session_and_is_replaced() {
    let log = Log::new();
    let script = Script::new().log(&log).at_start([Step::InLaunches(1..=1, vec![Step::Detach(Script::idle())])]);
    let daemon = Daemon::start(&script.before(PROMPT, [on("hang", [Step::Hang])]));
    let (busy, idle) = (daemon.create(), daemon.create());
    let prompts = [busy.prompt("hang"), busy.prompt("queued")];
    let (busy_stream, idle_stream) = (busy.events(), idle.events());
    let first_tree: Vec<_> = log.starts().iter().map(|start| start.pid).collect();
    assert_eq!(first_tree.len(), 2);
    signal(daemon.agent_pid(), Signal::KILL);

    let events: Vec<_> = busy_stream.collect();
    assert_eq!(types(&events), ["turn_error", "turn_error", "session_died"]);
    assert_eq!([0, 1].map(|at| events[at]["promptId"].clone()), prompts);
    let died = json!({"reason": "channel_closed", "exitCode": null, "signalCode": "SIGKILL", "sessionId": idle.id});
    assert_eq!(idle_stream.map(|mut event| event["data"].take()).collect::<Vec<_>>(), [died]);
    busy.get("/status").refused(404, "session_not_found");

    let again = daemon.session(&busy.post("/load", &json!({})).expect(200));
    assert_eq!(said(&again.turn("hi")), ["hi"]);
    assert!(log.live_processes().iter().all(|pid| !first_tree.contains(pid)));
}

#[test]
fn a_death_is_named_even_if_the_keeper_is_slow_to_report_it() {
    let daemon = Daemon::start(&Script::new());
    let stream = daemon.create().events();
    testkit::kill_behind_stalled_keeper(daemon.agent_pid());
    assert_eq!(stream.map(|mut event| event["data"]["signalCode"].take()).collect::<Vec<_>>(), ["SIGKILL"]);
}

#[test]
fn the_agents_last_words_come_before_the_news_of_its_death() {
    let daemon = Daemon::start(&Script::new().instead(PROMPT, [Step::burst(2000), Step::Exit(3)]));
    let session = daemon.create();
    let stream = session.events();
    session.prompt("go");
    let events: Vec<_> = stream.collect();
    assert_eq!((said(&events).len(), &types(&events)[2001..]), (2000, &["turn_error", "session_died"][..]));
}

#[test]
fn a_launcher_that_dies_takes_the_worker_that_kept_the_pipes_with_it() {
    let log = Log::new();
    let worker = Script::new().named("worker").log(&log).stubborn();
    let daemon = Daemon::start(&Script::new().log(&log).at_start([Step::Launch(worker)]));
    let mut stream = daemon.create().events();
    let worker = log.received("session/new")[0].0;
    signal(daemon.agent_pid(), Signal::KILL);
    stream.until("session_died");
    wait_until("the worker to end", || !log.live_processes().contains(&worker));
}

#[test]
fn an_agent_that_closes_its_output_and_lives_on_is_replaced() {
    let daemon = Daemon::start(&Script::new().before(PROMPT, [on("close", [Step::CloseStdout, Step::Hang])]));
    let (session, pid) = (daemon.create(), daemon.agent_pid());
    let mut stream = session.events();
    session.prompt("close");
    stream.until("session_died");
    daemon.create();
    assert_ne!(daemon.agent_pid(), pid);
}

#[test]
fn a_launcher_that_fails_is_reported_with_its_stderr_and_retried_with_back_off() {
    let log = Log::new();
    let (fail, mended) = ([Step::stderr("npm error ENOTFOUND\n"), Step::Exit(1)], log.folder().join("mended"));
    let broken = Step::IfContains {
        text: format!("<{{{{file:{}}}}}>", mended.display()),
        part: "<>".into(),
        steps: fail.into(),
    };
    let start = Instant::now();
    let daemon = Daemon::start(&Script::new().log(&log).at_start([broken]));
    let error = daemon.try_create().refused(503, "agent_start_failed");
    assert!(error["exitCode"] == 1 && error["error"].as_str().unwrap().contains("ENOTFOUND"), "{error}");
    assert_eq!(daemon.get("/daemon/status").expect(200)["status"], "error");

    wait_until("five starts", || log.starts().len() >= 5);
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800));
    std::fs::write(mended, "yes").unwrap();
    daemon.agent_pid();
    daemon.create();
    assert_eq!(daemon.get("/daemon/status").expect(200)["status"], "ok");
}

#[test]
fn a_handshake_that_hangs_or_disagrees_is_named() {
    let other_version = Step::Reply(json!({"protocolVersion": 2}));
    let refusal = Step::Fail(json!({"code": -32022, "message": "Unsupported protocol version"}));
    for (step, timeout, cause) in [
        (Step::Hang, "100", "within 100 ms"),
        (other_version, "90000", "ACP version 1"),
        (refusal, "90000", "only ACP version 2"),
    ] {
        let daemon = Daemon::with(&["--initialize-timeout-ms", timeout], &Script::new().instead("initialize", [step]));
        let error = daemon.try_create().refused(503, "agent_start_failed");
        assert!(error["error"].as_str().unwrap().contains(cause), "{error}");
    }
}

/// Ends a daemon whose agent runs under a shell, ignores EOF and SIGTERM, and has detached a child.
fn end_with(how: Signal) -> (std::process::ExitStatus, crate::client::Stream) {
    let log = Log::new();
    let script = Script::new().log(&log).stubborn().at_start([Step::Detach(Script::idle().stubborn())]);
    let command = script.instead(PROMPT, [Step::Hang]).shell_command() + "; true";
    let mut daemon = Daemon::spawn(serve(&["--", "/bin/sh", "-c", &command]).env("PATH", "/usr/bin:/bin"));
    let session = daemon.create();
    session.prompt("hang");
    let stream = session.events();
    let tree = firstout_process::descendants(daemon.pid()).unwrap();
    assert_eq!(tree.len(), 5, "the guard, the keeper, the shell, the agent and its child");

    let words = Script::idle().log(&log).stubborn().command();
    let mut stranger = std::process::Command::new(&words[0]).args(&words[1..]).spawn().unwrap();
    wait_until("the stranger to start", || log.starts().iter().any(|start| start.pid == stranger.id()));
    let status = daemon.stop(how);
    wait_until("the tree to end", || tree.iter().all(|process| process.arguments().is_empty()));
    let left = log.live_processes();
    stranger.kill().unwrap();
    stranger.wait().unwrap();
    assert_eq!(left, [stranger.id()]);
    (status, stream)
}

#[test]
fn sigterm_tells_the_clients_and_ends_a_stubborn_tree() {
    let (status, stream) = end_with(Signal::TERM);
    let events: Vec<_> = stream.collect();
    assert_eq!((status.code(), types(&events)), (Some(0), vec!["turn_error", "session_died"]));
    assert_eq!([&events[0]["data"]["code"], &events[1]["data"]["reason"]], ["daemon_shutdown"; 2]);
}

#[test]
fn sigkill_of_the_daemon_leaves_no_process() {
    assert_eq!(end_with(Signal::KILL).0.code(), None);
}

#[test]
fn a_stalled_reader_does_not_hold_up_a_shutdown() {
    let mut daemon = Daemon::start(&Script::new().instead(PROMPT, [Step::Burst { count: 2000, width: 10_000 }]));
    let session = daemon.create();
    let _stalled = session.events();
    session.prompt("go");
    session.wait_idle();
    assert!(daemon.stop(Signal::INT).success());
}

#[test]
fn bad_usage_names_its_cause_and_exits_with_2() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (flags, cause) in [
        (["--workspace", "/no/such/folder"], "/no/such/folder"),
        (["--token", " "], "--token: the token must be"),
        (["--token", "--require-auth"], "expected a token"),
        (["--allow-host", "https://proxy.test"], "NAME or NAME:PORT"),
        (["--", "no-such-agent"], "cannot find the agent no-such-agent"),
        (["--allow-origin", "*"], "one exact origin"),
        (["--port", &port], "cannot listen on 127.0.0.1 port"),
    ] {
        let output = std::process::Command::new(crate::daemon::FIRSTOUT).arg("serve").args(flags).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(cause) && output.stdout.is_empty(), "{stderr}");
    }
}
