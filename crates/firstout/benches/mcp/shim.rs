//! The shim's own cost, beside a direct server and beside the lazy-mcp proxy.

use std::process::Command;
use std::time::{Duration, Instant};

use firstout_process::Memory;
use serde_json::{Value, json};
use testkit::real;

use crate::client::Client;
use crate::desk::{Desk, call_params, initialize_params, open};
use crate::{in_turn, median_ms};

const LAUNCHES_EACH_ROUND: usize = 5;
const CALLS_EACH_ROUND: usize = 1000;
const ARMS: [&str; 3] = ["Direct", "firstout mcp", "lazy-mcp"];
const SHIM: usize = 1;
const PEER: usize = 2;

/// Returns the targets that were missed.
pub(crate) fn run(rounds: usize) -> Vec<String> {
    let desk = Desk::new();
    let everything = [real::mcp_server("everything").display().to_string()];
    let (handshake, first_call) = starts(&desk, &everything, rounds * LAUNCHES_EACH_ROUND);
    let (call, memory) = calls(&desk, rounds * CALLS_EACH_ROUND);
    let [standing_in, alone, each_of_four] = idle_memory(&desk);
    println!("Medians of {} launches and {} calls.\n", rounds * LAUNCHES_EACH_ROUND, rounds * CALLS_EACH_ROUND);
    println!("| | Spawn to handshake, ms | A call 2 s later, ms | Each later call, ms | Own memory, MiB PSS |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for (arm, label) in ARMS.iter().enumerate() {
        println!(
            "| {label} | {:.2} | {:.1} | {:.3} | {:.2} |",
            handshake[arm], first_call[arm], call[arm], memory[arm]
        );
    }
    println!("\nThe first two are with the \"everything\" server, the others with one that answers at once.");
    println!(
        "An idle shim takes {standing_in:.2} MiB before it has started its server, and {alone:.2} MiB after calls."
    );
    println!(
        "Its own memory above adds its keeper and guard. With four servers, that is {each_of_four:.2} MiB each.\n"
    );
    let targets = [
        ("the stored handshake within 5 ms", handshake[SHIM] < 5.0),
        ("a call under 0.2 ms more than a direct one", call[SHIM] - call[0] < 0.2),
        ("an idle shim under 3 MiB", standing_in.max(alone).max(each_of_four) < 3.0),
    ];
    targets.into_iter().filter(|(_, is_met)| !is_met).map(|(target, _)| target.into()).collect()
}

fn command(desk: &Desk, arm: usize, server: &[String]) -> Command {
    let mut command = desk.command(&server[0]);
    command.args(&server[1..]);
    if arm == SHIM {
        command = desk.shim_of(&[], server);
    } else if arm == PEER {
        let servers = json!({"servers": [{"name": "one", "description": "The server", "command": server}]});
        desk.write("lazy-mcp.json", &servers.to_string());
        let mut python = Command::new(real::folder("lazy-mcp").join("bin/python"));
        let bundle = python.args(["-c", "import lazy_mcp; print(lazy_mcp.BUNDLE_JS, end='')"]).output().unwrap().stdout;
        command = desk.command(real::node());
        command.arg(String::from_utf8(bundle).unwrap()).arg("--config").arg(desk.path("lazy-mcp.json"));
    }
    command.env("PATH", real::path());
    command
}

/// lazy-mcp offers its own tools in place of the server's.
fn timed_call(client: &mut Client, arm: usize, mut params: Value) -> Duration {
    if arm == PEER {
        let arguments = json!({"server": "one", "command_name": params["name"], "parameters": params["arguments"]});
        params = json!({"name": "invoke_command", "arguments": arguments});
    }
    let since = Instant::now();
    let result = client.call("tools/call", &params);
    let time = since.elapsed();
    assert!(result["isError"] != true && result.to_string().contains("hello"), "{result}");
    time
}

fn starts(desk: &Desk, server: &[String], launches: usize) -> ([f64; 3], [f64; 3]) {
    open(&mut command(desk, SHIM, server)).0.finish();
    let (mut handshakes, mut first_calls) = ([const { Vec::new() }; 3], [const { Vec::new() }; 3]);
    for launch in 0..launches {
        for arm in in_turn(ARMS.len(), launch) {
            let (mut command, since) = (command(desk, arm, server), Instant::now());
            let mut client = Client::start(&mut command);
            client.call("initialize", &initialize_params());
            handshakes[arm].push(since.elapsed());
            if launch.is_multiple_of(LAUNCHES_EACH_ROUND) {
                client.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
                client.call("tools/list", &json!({}));
                std::thread::sleep(Duration::from_secs(2));
                first_calls[arm].push(timed_call(
                    &mut client,
                    arm,
                    json!({"name": "echo", "arguments": {"message": "hello"}}),
                ));
            }
            testkit::signal(client.child.id(), testkit::Signal::TERM);
            drop(client.finish());
            testkit::wait_until("the server to end", || desk.processes().is_empty());
        }
    }
    assert_eq!(desk.status()["hits"], launches);
    (handshakes.map(|times| median_ms(&times)), first_calls.map(|times| median_ms(&times)))
}

fn calls(desk: &Desk, count: usize) -> ([f64; 3], [f64; 3]) {
    open(&mut command(desk, SHIM, &desk.server())).0.finish();
    let mut clients = [0, SHIM, PEER].map(|arm| open(&mut command(desk, arm, &desk.server())).0);
    std::thread::sleep(Duration::from_secs(2));
    let mut times = [const { Vec::new() }; 3];
    for index in 0..count {
        for arm in in_turn(ARMS.len(), index) {
            times[arm].push(timed_call(&mut clients[arm], arm, call_params(&json!({"title": "hello"}))));
        }
    }
    let own_memory = |client: &Client| {
        let mut tree = desk.processes();
        let below = firstout_process::descendants(client.child.id()).unwrap();
        tree.retain(|it| {
            it.name != "scripted-mcp" && (it.pid == client.child.id() || below.iter().any(|one| one.pid == it.pid))
        });
        mebibytes(tree.iter().map(|it| it.pid))
    };
    let memory = clients.each_ref().map(own_memory);
    clients.into_iter().for_each(drop);
    testkit::wait_until("the servers to end", || desk.processes().is_empty());
    (times.map(|times| median_ms(&times)), memory)
}

/// Of one shim before its server's start and after calls, and of all our processes for each of four servers.
fn idle_memory(desk: &Desk) -> [f64; 3] {
    let settle = || std::thread::sleep(Duration::from_secs(1));
    let call = |client: &mut Client| timed_call(client, SHIM, call_params(&json!("hello")));
    let use_twice = |client: &mut Client| {
        call(client);
        settle();
        call(client);
    };
    desk.is_hit(&mut desk.shim());
    let mut first = open(&mut desk.shim()).0;
    settle();
    let standing_in = mebibytes([first.child.id()]);
    use_twice(&mut first);
    let alone = mebibytes([first.child.id()]);
    let mut others = [(); 3].map(|()| open(&mut desk.shim()).0);
    others.iter_mut().for_each(use_twice);
    let ours = desk.processes().into_iter().filter(|it| it.name.starts_with("firstout"));
    [standing_in, alone, mebibytes(ours.map(|it| it.pid)) / 4.0]
}

fn mebibytes(pids: impl IntoIterator<Item = u32>) -> f64 {
    Memory::of(pids).unwrap().pss_bytes as f64 / f64::from(1 << 20)
}
