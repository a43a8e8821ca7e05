//! What passes through the shim, cold and on a hit.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde_json::{Value, json};
use testkit::{Bytes, Signal, Step, signal, wait_for, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};

const COLD_THEN_HIT: [&str; 2] = ["first launch of this command in this directory", "hit"];

#[test]
fn every_byte_arrives_and_a_30_mb_frame_arrives_whole() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::CopyStdin]);
    let bytes: Vec<u8> = (0..=255).chain(std::iter::repeat_n(b'x', 30_000_000)).chain(*b"\r\nno newline").collect();
    for outcome in COLD_THEN_HIT {
        let mut client = Client::start(&mut scene.watching(&agent));
        client.write(&bytes);
        assert!(client.finish().stdout == bytes);
        assert_eq!(scene.outcome(), outcome);
    }
}

#[test]
fn a_client_with_a_non_blocking_socket_loses_nothing() {
    let scene = Scene::new();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    let streams = (OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
    let mut shim =
        scene.watching(&scene.agent_that([Step::CopyStdin])).stdin(streams.0).stdout(streams.1).spawn().unwrap();
    let bytes: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
    let mut echoed = Vec::new();
    std::thread::scope(|scope| {
        let (mut writer, bytes) = (ours.try_clone().unwrap(), &bytes);
        scope.spawn(move || writer.write_all(bytes).and_then(|()| writer.shutdown(std::net::Shutdown::Write)).unwrap());
        ours.read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == bytes && shim.wait().unwrap().success());
}

#[test]
fn output_from_before_the_claim_comes_first() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::stdout("banner\n"), Step::stderr("warning\n"), Step::stderr_flood(1 << 20)]);
    scene.prime(&mut scene.watching(&agent));
    let mut client = Client::start(&mut scene.watching(&agent));
    client.initialize();
    let ended = client.finish();
    assert_eq!(scene.outcome(), "hit");
    assert!(ended.stdout.starts_with(b"banner\n{"));
    assert!(ended.stderr == format!("warning\n{}", "stderr is noisy\n".repeat(1 << 16)));
}

#[test]
fn a_spare_keeps_only_the_tail_of_endless_stderr() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::stderr_flood(6 << 20), Step::stderr("the end")]);
    scene.prime(&mut scene.watching(&agent));
    let stderr = Client::start(&mut scene.watching(&agent)).finish().stderr;
    assert_eq!(scene.outcome(), "hit");
    assert!(stderr.starts_with("firstout warm: dropped the first ") && stderr.ends_with("noisy\nthe end"));
    assert!((4 << 20..5 << 20).contains(&stderr.len()));
}

#[test]
fn a_spare_that_writes_stdout_without_end_meets_a_named_limit() {
    let scene = Scene::new();
    let agent = scene.agent_that([Step::InLaunches(2..=2, vec![Step::endless_line()])]);
    scene.launch(&mut scene.watching(&agent));
    wait_until("the spare to be ended", || scene.log.starts().len() == 2 && scene.log.live_processes().is_empty());
    scene.launch(&mut scene.watching(&agent));
    assert_eq!(scene.outcome(), "the spare wrote more than the limit of 4 MiB on stdout before any input");
}

#[test]
fn updates_before_the_response_arrive_once_and_in_order() {
    let scene = Scene::new();
    let agent = scene.agent().before("session/new", ["a", "b", "c"].map(Step::say));
    for outcome in COLD_THEN_HIT {
        let mut client = Client::start(&mut scene.watching(&agent));
        client.agent_pid();
        let stdout = client.finish().stdout;
        let frames = serde_json::Deserializer::from_slice(&stdout).into_iter::<Value>().map(Result::unwrap);
        let texts: Value = frames.map(|frame| frame["params"]["update"]["content"]["text"].clone()).collect();
        assert_eq!((texts, scene.outcome()), (json!(["a", "b", "c", null]), outcome.into()));
    }
}

#[test]
fn the_end_of_input_and_the_exit_code_pass() {
    let scene = Scene::new();
    let last_words = Step::Stdout(Bytes::Repeated("bye\n".into(), 100_000));
    let agent = scene.agent().at_eof([Step::stderr("closing"), last_words, Step::Exit(42)]);
    for outcome in COLD_THEN_HIT {
        let mut client = Client::start(&mut scene.watching(&agent));
        client.initialize();
        let ended = client.finish();
        assert_eq!((ended.status.code(), ended.stderr.as_str()), (Some(42), "closing"));
        assert!(ended.stdout.ends_with("bye\n".repeat(100_000).as_bytes()));
        assert_eq!(scene.outcome(), outcome);
    }
}

#[test]
fn signals_reach_the_agent_and_its_death_by_signal_is_the_shims() {
    let scene = Scene::new();
    let agent = scene.agent().at_sigterm([Step::stdout("not yet\n")]);
    for (fatal, outcome) in [Signal::INT, Signal::USR1].into_iter().zip(COLD_THEN_HIT) {
        // A background job inherits SIGINT as ignored, and would pass that on to the agent.
        let mut command = scene.command("env");
        command.args(["--default-signal", FIRSTOUT]).args(scene.watching(&agent).get_args());
        let mut client = Client::start(&mut command);
        client.initialize();
        signal(client.child.id(), Signal::TERM);
        assert_eq!(client.line().unwrap(), b"not yet\n");
        signal(client.child.id(), fatal);
        assert_eq!(client.wait().status.signal(), Some(fatal.as_raw()));
        assert_eq!(scene.outcome(), outcome);
    }
}

#[test]
fn the_end_of_stdout_passes_while_the_agent_lives() {
    let scene = Scene::new();
    let mut client = Client::start(&mut scene.watching(&scene.agent().after("initialize", [Step::CloseStdout])));
    client.initialize();
    assert_eq!(client.line(), None);
    assert!(client.child.try_wait().unwrap().is_none());
}

#[test]
fn a_client_that_reads_nothing_can_still_end_the_agent() {
    let scene = Scene::new();
    let agent = scene.agent().at_start([Step::endless_line()]);
    let mut shim = scene.watching(&agent).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    shim.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(shim.id(), Signal::TERM);
    assert_eq!(wait_for("the shim to end", || shim.try_wait().unwrap()).signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn the_agent_gets_the_environment_unchanged_and_a_proxy_with_it() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent());
    command.env("http_proxy", "http://127.0.0.1:9");
    let spare = scene.prime(&mut command);
    assert_eq!(scene.launch(&mut command), spare);
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let given = command.get_envs().map(|(name, value)| (text(name), text(value.unwrap()))).collect();
    assert!(scene.log.starts().iter().all(|start| *start.env() == given && start.cwd() == scene.path("work/project")));
}

#[test]
fn a_wrappers_filter_may_finish_after_the_agent() {
    let scene = Scene::new();
    let ended = Client::start(&mut scene.warm(&[], &["sh", "-c", "(sleep 0.2; echo late) & exit 3"])).wait();
    assert_eq!((ended.status.code(), &ended.stdout[..]), (Some(3), &b"late\n"[..]));
}

#[test]
fn an_answer_that_is_due_may_come_long_after_the_end_of_input() {
    let scene = Scene::new();
    // More lines go out than came in.
    let work = [Step::say("one"), Step::say("two"), Step::Sleep(6000)];
    let agent = scene.agent().before("session/new", work).at_eof([Step::Drain]);
    let mut client = Client::start(&mut scene.watching(&agent));
    client.initialize();
    client.send("session/new", &json!({}));
    let ended = client.finish();
    assert!(ended.status.success() && String::from_utf8_lossy(&ended.stdout).contains(r#""id":"session/new""#));
}

#[test]
fn an_answer_is_not_waited_for_once_its_reader_has_gone() {
    let scene = Scene::new();
    let mut command = scene.watching(&scene.agent_that([Step::Hang]));
    let mut shim = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    shim.stdin.take().unwrap().write_all(b"{\"id\":1,\"method\":\"initialize\"}\n").unwrap();
    shim.stdout = None;
    wait_until("the launch to end", || shim.try_wait().unwrap().is_some());
}

#[test]
fn a_signal_that_the_agent_survived_costs_a_slow_reader_nothing() {
    let scene = Scene::new();
    let last_words =
        [Step::Sleep(1500), Step::Stdout(Bytes::Repeated("x".into(), 100_000)), Step::note("done"), Step::Exit(0)];
    let agent = scene.agent_that([Step::stdout("!")]).at_sigterm(last_words);
    let mut shim = scene.watching(&agent).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = shim.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    signal(shim.id(), Signal::TERM);
    wait_until("the agent to finish", || scene.log.notes().contains(&"done".into()));
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(stdout.read_to_end(&mut Vec::new()).unwrap(), 100_000);
    assert!(shim.wait().unwrap().success());
}
