//! The shim ends as its server does, and the server's tree ends with the shim.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use testkit::mcp::Behavior;
use testkit::{Signal, signal, wait_until};

use crate::client::Client;
use crate::desk::{Desk, call, call_params, initialize_params, open, ordinary};

fn stubborn() -> Behavior {
    Behavior { stubborn: true, ..ordinary() }
}

#[test]
fn the_servers_exit_is_the_shims_and_leaves_no_descendant() {
    let desk = Desk::new();
    let mut client = desk.second_launch(&stubborn());
    client.send("tools/call", &call_params(&json!({"exit": 42})));
    assert_eq!(client.wait().status.code(), Some(42));
    assert!(desk.processes().is_empty());
    assert_eq!(desk.status()["lastFailure"]["text"], "ended with exit code 42");
}

#[test]
fn a_signal_reaches_the_server_or_ends_a_shim_that_has_none() {
    let desk = Desk::new();
    let client = desk.second_launch(&ordinary());
    signal(client.child.id(), Signal::TERM);
    assert_eq!((client.wait().status.signal(), desk.starts()), (Some(Signal::TERM.as_raw()), 1));

    // A shell cannot trap SIGINT where the tests run as a background job.
    let script = "trap 'echo interrupted; exit 9' TERM; echo ready; while :; do sleep 0.05; done";
    let mut client = Client::start(&mut desk.shim_of(&[], &["sh", "-c", script]));
    client.line();
    signal(client.child.id(), Signal::TERM);
    let ended = client.wait();
    assert_eq!((ended.status.code(), &ended.stdout[..]), (Some(9), &b"ready\ninterrupted\n"[..]));
    assert!(desk.servers().iter().all(|server| server["lastFailure"].is_null()));
}

#[test]
fn killing_any_one_of_our_processes_ends_the_whole_tree() {
    for victim in 0..3 {
        let desk = Desk::new();
        let mut client = desk.second_launch(&stubborn());
        call(&mut client, &json!({}));
        let ours: Vec<_> = desk.processes().into_iter().filter(|it| it.name.starts_with("firstout")).collect();
        assert_eq!(ours.len(), 3, "the shim, the guard and the keeper");
        signal(ours[victim].pid, Signal::KILL);
        wait_until("every process to end", || desk.processes().is_empty());
    }
}

#[test]
fn a_server_that_ignores_the_end_of_its_input_does_not_outlive_a_dead_client() {
    let desk = Desk::new();
    desk.behave(&stubborn());
    let mut shim = desk.shim().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the server's start", || desk.starts() == 1);
    (shim.stdin, shim.stdout) = (None, None);
    wait_until("every process to end", || desk.processes().is_empty());
    shim.wait().unwrap();
}

#[test]
fn two_hundred_launches_with_kills_at_random_leave_no_process_and_a_whole_store() {
    let desk = Desk::new();
    desk.behave(&stubborn());
    let launch = |index: u64| {
        let random = index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        // Several set-ups keep first launches, which write the most, coming throughout.
        let mut shim = desk.shim();
        shim.env("SETUP", (index / 10).to_string());
        if random.is_multiple_of(2) {
            let mut client = Client::start(&mut shim);
            client.send("initialize", &initialize_params());
            client.send("tools/list", &json!({}));
            client.send("tools/call", &call_params(&json!({})));
            std::thread::sleep(Duration::from_micros(random % 40_000));
            client.child.kill().unwrap();
            None
        } else {
            let (mut client, tools) = open(&mut shim);
            assert_eq!(
                (tools, call(&mut client, &json!(index))),
                (ordinary().tools, format!("the server got {index}"))
            );
            signal(client.child.id(), Signal::TERM);
            Some(client)
        }
    };
    std::thread::scope(|scope| {
        for lane in 0..8 {
            scope.spawn(move || {
                // Each shim outlasts its signal by the grace period of the server's child, so none is waited for at once.
                let signalled: Vec<_> = (lane..200).step_by(8).filter_map(launch).collect();
                for client in signalled {
                    assert_eq!(client.wait().status.signal(), Some(Signal::TERM.as_raw()));
                }
            });
        }
    });
    wait_until("every process to end", || desk.processes().is_empty());
    let status = desk.status();
    assert!(status["hits"].as_u64().unwrap() > 20 && status["lastChange"].is_null(), "{status}");
    let answers =
        desk.stored_files().iter().filter(|file| file.extension().is_some_and(|end| end == "answers")).count();
    assert_eq!(answers, 20);
    for setup in 0..20 {
        let mut client = Client::start(desk.shim().env("SETUP", setup.to_string()));
        let starts = desk.starts();
        client.call("initialize", &initialize_params());
        assert_eq!(desk.starts(), starts, "set-up {setup} is stored");
    }
}
