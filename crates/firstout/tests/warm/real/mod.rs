//! The five real agents and a real client behind the shim.

mod conversations;
mod user;

use std::io::{Read, Write};

use serde_json::{Value, json};
use testkit::mcp::{Behavior, server, tool};
use testkit::real;

use self::user::User;
use crate::scene::FIRSTOUT;
use testkit::ANSWER;

fn add_settings(user: &User, file: &str, settings: &Value) {
    let path = user.scene.path(file);
    let old = std::fs::read_to_string(&path).unwrap_or("{}".into());
    user.scene.write(file, &firstout_targets::overlay(&path, &old, settings.to_string()).unwrap());
}

/// Sets the model in the agent's own configuration.
fn set_model(user: &User, preset: &str, model: &str) {
    let merge = |file, settings| add_settings(user, file, &settings);
    match preset {
        "qwen" => merge(
            "home/.qwen/settings.json",
            json!({"model": {"name": model}, "security": {"auth": {"selectedType": "openai"}}}),
        ),
        "gemini" => merge("home/.gemini/settings.json", json!({"model": {"name": model}})),
        "claude" => merge("home/.claude/settings.json", json!({"model": model})),
        _ => user.write_preset_files(model),
    }
}

/// Of the five, only these tell the model the branch.
const BRANCH_TELLERS: [&str; 2] = ["qwen", "claude"];

/// With `--session`, where a spare has read the most. A launch after a change may hit if the agent reads it later.
fn changes_reach_the_provider(preset: &str, instructions: &str) {
    let mut user = User::of(preset);
    user.env.remove("OPENAI_MODEL");
    user.options = vec!["--session"];
    let instruct = |text| user.scene.write(&format!("work/project/{instructions}"), text);
    let git = |line: &str| {
        let output = user
            .command("git")
            .args(["-c", "user.name=a", "-c", "user.email=a@example.invalid"])
            .args(line.split(' '))
            .output();
        assert!(output.unwrap().status.success(), "{line}");
    };
    let launch = |must_hit: bool, expected: [&str; 3]| {
        user.provider.requests.lock().unwrap().clear();
        user.warm_turn();
        let request = user.provider.requests.lock().unwrap()[0].clone();
        assert!(!must_hit || user.scene.outcome() == "hit", "{}", user.scene.control(&["status"]));
        assert_eq!(
            expected.map(|text| request.contains(text)),
            [true, true, BRANCH_TELLERS.contains(&preset)],
            "{expected:?}"
        );
    };
    set_model(&user, preset, "model-one");
    instruct("Mind rule-one.");
    ["init -b branch-one", "add -A", "commit -m first"].into_iter().for_each(git);
    launch(false, ["model-one", "rule-one", "branch-one"]);
    launch(true, ["model-one", "rule-one", "branch-one"]);
    set_model(&user, preset, "model-two");
    launch(false, ["model-two", "rule-one", "branch-one"]);
    instruct("Mind rule-two.");
    launch(false, ["model-two", "rule-two", "branch-one"]);
    if BRANCH_TELLERS.contains(&preset) {
        git("switch -c branch-two");
        launch(false, ["model-two", "rule-two", "branch-two"]);
    }
    let has_session = preset != "opencode";
    assert_eq!(user.scene.settled_spare()["session"]["state"] == "ready", has_session, "{}", user.scene.status());
    user.scene.control(&["stop"]);
    testkit::wait_until("every process to end", || user.scene.processes().is_empty());
}

macro_rules! for_each_agent {
    ($($preset:ident $instructions:literal)*) => {$(
        mod $preset {
            #[test]
            #[ignore = "needs scripts/install-agents"]
            fn a_changed_model_instruction_or_branch_reaches_the_provider() {
                super::changes_reach_the_provider(stringify!($preset), $instructions);
            }

            #[test]
            #[ignore = "needs scripts/install-agents"]
            fn a_spare_costs_no_conversation() {
                super::conversations::check(stringify!($preset), &[]);
            }
        }
    )*};
}

for_each_agent!(qwen "QWEN.md" gemini "GEMINI.md" opencode "AGENTS.md" codex "AGENTS.md" claude "CLAUDE.md");

#[test]
#[ignore = "needs scripts/install-agents"]
fn gemini_loses_no_conversation_with_a_session_made_in_advance() {
    conversations::check("gemini", &["--session"]);
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn acpx_gets_hits() {
    let user = User::of("gemini");
    let agent = format!("{FIRSTOUT} warm -- {}", user.agent.join(" "));
    for outcome in ["first launch of this command in this directory", "hit", "hit"] {
        let output =
            user.command(real::client("acpx")).args(["--agent", &agent, "exec", "Reply briefly."]).output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(ANSWER), "{output:?}");
        assert_eq!(user.scene.outcome(), outcome);
        user.wait_until_idle();
    }
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_port_that_a_spare_opens_wants_a_password() {
    let user = User::of("opencode");
    user.warm_turn();
    let mut port = testkit::wait_for("the spare's port", || std::net::TcpStream::connect("127.0.0.1:4096").ok());
    port.write_all(b"GET /session HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").unwrap();
    let mut status = [0; 12];
    port.read_exact(&mut status).unwrap();
    assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 401");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn a_spares_password_costs_its_mcp_servers_no_stored_answer() {
    let user = User::of("opencode");
    let behavior = Behavior { tools: vec![tool("find_ticket", "Finds a ticket", "title")], ..Behavior::default() };
    user.scene.write("home/tickets.json", &json!(behavior).to_string());
    let command = json!([FIRSTOUT, "mcp", "--", server(), user.scene.path("home/tickets.json")]);
    let servers = json!({"mcp": {"tickets": {"type": "local", "command": command}}});
    add_settings(&user, "home/.config/opencode/opencode.json", &servers);
    user.warm_turn();
    user.warm_turn();
    assert_eq!(user.scene.outcome(), "hit");
    let status = user.command(FIRSTOUT).args(["mcp", "status", "--json"]).output().unwrap();
    let servers = &serde_json::from_slice::<Value>(&status.stdout).unwrap()["servers"];
    assert!(servers[0]["hits"] == 1 && servers[0]["misses"] == 1, "{servers}");
}
