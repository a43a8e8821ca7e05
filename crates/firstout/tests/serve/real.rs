//! The official SDK against the daemon, with the scripted agent and each real one behind it.

use std::fs;
use std::process::Command;

use firstout_targets::{Placeholders, Target};
use serde_json::json;
use tempfile::TempDir;
use testkit::{Script, Signal, Step, real, wait_until};

use crate::client::TOKEN;
use crate::daemon::{Daemon, serve};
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
    print!("{stdout}");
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
    let settings = Target::read(preset).unwrap().settings;
    let root = TempDir::new().unwrap();
    let [home, workspace, tmp] = ["home", "workspace", "tmp"].map(|name| root.path().join(name));
    let provider_url = provider::start();
    let values = Placeholders {
        provider_url: &provider_url,
        model: settings.model(),
        api_key: "dummy-key",
        home: &home,
        workspace: &workspace,
        token: TOKEN,
    };
    for folder in [&home, &workspace, &tmp] {
        fs::create_dir(folder).unwrap();
    }
    for (name, text) in &settings.files {
        fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
        fs::write(home.join(name), text.fill(&values)).unwrap();
    }
    let mut command = serve(&["--"]);
    command.args(settings.command.iter().map(|word| word.fill(&values))).current_dir(&workspace);
    command.env("PATH", real::path()).env("HOME", &home).env("TMPDIR", &tmp);
    let mut daemon = Daemon::spawn(command.envs(settings.env.iter().map(|(name, value)| (name, value.fill(&values)))));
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
