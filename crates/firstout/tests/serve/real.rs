//! The official SDK against the daemon, with the scripted agent and each real one behind it.

use std::process::Command;

use serde_json::json;
use testkit::{Script, Signal, Step, real, wait_until};

use crate::client::TOKEN;
use crate::daemon::{Daemon, serve};
use crate::home::Home;
use crate::{PROMPT, on, provider};

/// Runs one of the scenarios of `sdk.mjs`, which holds the assertions.
fn run_sdk(daemon: &Daemon, scenario: &str) {
    let output = Command::new(real::node())
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/serve/sdk.mjs"))
        .args([scenario, &format!("http://{}", daemon.address), TOKEN, provider::ANSWER])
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
    let home = Home::new(preset, &provider::start());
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
