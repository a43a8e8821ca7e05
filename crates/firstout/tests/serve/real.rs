//! The official SDK against the daemon, with the scripted agent and each real one behind it.

use std::process::Command;

use serde_json::json;
use testkit::{Log, Script, Signal, Step, real, wait_until};

use crate::client::TOKEN;
use crate::daemon::{Daemon, serve};
use crate::home::Home;
use crate::{PROMPT, on, said};
use testkit::{ANSWER, FakeProvider};

/// Runs one of the scenarios of `sdk.mjs`, which holds the assertions.
fn run_sdk(daemon: &Daemon, scenario: &str) {
    let output = Command::new(real::node())
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/serve/sdk.mjs"))
        .args([scenario, &format!("http://{}", daemon.address), TOKEN, ANSWER])
        .current_dir(real::folder("clients"))
        .env_clear()
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && stdout.ends_with("done\n"), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_sdk_creates_streams_votes_cancels_reconnects_and_closes() {
    let steps = [
        on("ask", [Step::ask_permission(json!(1)), Step::say("{{answer}}")]),
        on("wait", [Step::say("waiting"), Step::WaitForCancel]),
        on("burst", [Step::burst(20_000)]),
        on("hello", [Step::say("hi")]),
    ];
    run_sdk(&Daemon::start(&Script::new().instead(PROMPT, steps)), "chat");
}

fn complete_a_turn(preset: &str) {
    let provider = FakeProvider::start();
    let home = Home::new(preset, &provider.url);
    // Naming the model spares the Provider a request to choose one.
    let mut daemon = Daemon::spawn(home.host(serve(&["--"]).args(&home.command).env("GEMINI_MODEL", "fake-model")));
    run_sdk(&daemon, "agent");

    daemon.create();
    for victim in [Some(daemon.agent_pid()), None] {
        daemon.agent_pid();
        let tree = firstout_process::descendants(daemon.pid()).unwrap();
        match victim {
            Some(agent) => testkit::signal(agent, Signal::KILL),
            None => drop(daemon.stop(Signal::KILL)),
        }
        wait_until("the agent's tree to end", || tree.iter().all(|process| process.arguments().is_empty()));
    }
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn replacing_gemini_ends_its_mcp_servers_and_loses_no_conversation() {
    let log = Log::new();
    let info = json!({"name": "tools", "version": "1"});
    let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info});
    let tools = json!({"tools": [{"name": "noop", "inputSchema": {"type": "object"}}]});
    let server = Script::new().log(&log).instead("initialize", [Step::Reply(greeting)]);
    let server = server.instead("tools/list", [Step::Reply(tools)]).command();
    let servers = json!([{"name": "tools", "command": server[0], "args": server[1..]}]);

    let provider = FakeProvider::start();
    let home = Home::new("gemini", &provider.url);
    let mut command = serve(&["--allow-mcp-servers", "--"]);
    let daemon = Daemon::spawn(home.host(command.args(&home.command).env("GEMINI_MODEL", "fake-model")));
    let create = || daemon.session(&daemon.post("/session", &json!({"mcpServers": servers})).expect(200));
    let (first, old) = (create(), daemon.agent_pid());
    first.turn("The first conversation.");
    let tree = || firstout_process::descendants(daemon.pid()).unwrap();
    let keepers = || tree().iter().filter(|process| process.parent == daemon.pid()).count();
    first.close().expect(204);

    // This session opens while the replacement starts, and has no prompt for longer than a start takes.
    wait_until("the replacement to start", || keepers() == 2);
    let second = create();
    assert_eq!((keepers(), daemon.agent_pid()), (1, old));
    std::thread::sleep(std::time::Duration::from_secs(5));
    second.turn("The second conversation.");
    wait_until("a server for each session", || log.live_processes().len() == 2);
    second.close().expect(204);

    wait_until("the servers to end", || log.live_processes().is_empty());
    assert_ne!(daemon.agent_pid(), old);
    for session in [first, second] {
        let loaded = session.post("/load", &json!({})).expect(200);
        assert_eq!(said(loaded["compactedReplay"].as_array().unwrap()), [ANSWER]);
    }
}

macro_rules! each_agent {
    ($($preset:ident),*) => {$(
        #[test]
        #[ignore = "needs scripts/install-agents"]
        fn $preset() {
            complete_a_turn(stringify!($preset));
        }
    )*};
}

each_agent!(qwen, gemini, opencode, codex, claude);
