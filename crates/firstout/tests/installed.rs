//! firstout as a newcomer gets it: from a package, and with the guides in hand.

#[allow(dead_code)]
#[path = "warm/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "warm/scene.rs"]
mod scene;
#[allow(dead_code)]
#[path = "warm/real/user.rs"]
mod user;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use regex::Regex;
use serde_json::{Value, json};
use testkit::mcp::{Behavior, server, tool};
use testkit::{ANSWER, Script, real};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};
use crate::user::User;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Returns stdout and stderr, joined.
#[track_caller]
fn shell(mut bash: Command, script: &str) -> String {
    let output = bash.args(["-ec", &format!("exec 2>&1\n{script}")]).stdin(Stdio::null()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{script}\n{said}");
    said
}

/// Runs the commands of the guide's `console` blocks as they stand. Apart from its figures, the first line that the
/// guide shows after each must be printed.
fn follow(guide: &str, user: &User, ending: &str) -> String {
    symlink(FIRSTOUT, user.scene.path("bin/firstout")).unwrap();
    let page = fs::read_to_string(format!("{ROOT}/docs/guides/{guide}.md")).unwrap();
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let lines: Vec<_> = blocks.flat_map(str::lines).collect();
    let commands: Vec<_> =
        lines.iter().filter_map(|line| line.strip_prefix("$ ").or(line.strip_prefix("> "))).collect();
    // An exit code of 1 is a verdict, which the output shows.
    let start = format!("PATH={}:$PATH; set +e; trap '(($? == 1)) || exit 9' ERR", user.scene.path("bin").display());
    let said = shell(user.command("bash"), &format!("{start}\n{}\n{ending}", commands.join("\n")));

    let figures = Regex::new(r"[\d.+-]*\d[\da-f-]*").unwrap();
    let plain = |text: &str| figures.replace_all(text, "N").split_whitespace().collect::<Vec<_>>().join(" ");
    let is_command = |line: &str| line.starts_with("$ ") || line.starts_with("> ");
    let shown: Vec<_> =
        lines.array_windows().filter(|[before, line]| is_command(before) && !is_command(line)).collect();
    assert!(!shown.is_empty());
    for [_, line] in shown {
        let start = line.split(['…', '(']).next().unwrap();
        assert!(plain(&said).contains(&plain(start)), "{line}\n{said}");
    }
    said
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_guide_to_a_faster_start_works_on_gemini() {
    let user = User::of("gemini");
    let slow = Behavior { tools: vec![tool("find", "Finds", "title")], start_ms: 1500, ..Behavior::default() };
    user.scene.write("home/tickets.json", &json!(slow).to_string());
    let file = user.scene.path("home/.gemini/settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    settings["mcpServers"] = json!({"tickets": {"command": server(), "args": [user.scene.path("home/tickets.json")]}});
    fs::write(&file, settings.to_string()).unwrap();
    let said = follow("faster", &user, "");
    assert!(said.contains("Leaving out the MCP server tickets") && said.contains("Edited: "), "{said}");
    assert_eq!(fs::read_to_string(file).unwrap(), settings.to_string());
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_guide_to_ci_finds_a_slower_build() {
    let user = User::of("builtin");
    for (side, first) in [("base", ":"), ("head", "sleep 0.1")] {
        let launcher = format!("#!/bin/sh\n{first}\nexec {FIRSTOUT} agent\n");
        user.scene.write_executable(&format!("work/project/{side}/dist/cli-entry.js"), &launcher);
    }
    follow("ci", &user, "test -s result/report.md");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_guide_to_an_api_works_on_gemini() {
    let said = follow("api", &User::of("gemini"), "wait");
    assert!(said.contains(ANSWER) && said.contains("end_turn"), "{said}");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_archive_and_the_npm_package_run_with_no_node_in_front() {
    let scene = Scene::new();
    let mut bash = scene.command("bash");
    bash.env("PATH", real::path()).env("GZIP", "-1");
    let install = format!(
        "{ROOT}/scripts/package $(uname -m) {FIRSTOUT} {FIRSTOUT} .; sha256sum --check *.sha256
         tar -xf *.tar.gz --strip-components=1; npm install --global --offline --prefix ~/npm ./*.tgz"
    );
    shell(bash, &install);
    scene.write("home/server.json", &json!(Behavior::default()).to_string());
    for firstout in [scene.path("work/project/firstout"), scene.path("home/npm/bin/firstout")] {
        assert!(fs::read(&firstout).unwrap().starts_with(b"\x7fELF"));
        assert!(
            scene.command(&firstout).args(["measure", "builtin", "--runs", "1"]).output().unwrap().status.success()
        );
        let mut warm = scene.command(&firstout);
        scene.launch(warm.args(["warm", "--"]).args(Script::new().command()));
        scene.launch(&mut warm);
        assert_eq!(scene.outcome(), "hit");
        let mut mcp = scene.command(&firstout);
        let mut client = Client::start(mcp.args(["mcp", "--"]).arg(server()).arg(scene.path("home/server.json")));
        assert!(client.call("initialize", &json!({"protocolVersion": "2025-06-18"}))["serverInfo"].is_object());
        assert!(client.finish().status.success());
    }
}

#[test]
fn each_command_names_crlf_in_a_script_that_was_saved_on_windows() {
    let scene = Scene::new();
    scene.write_executable("bin/agent", "#!/usr/bin/env sh\r\nexec firstout agent\r\n");
    for (words, code) in
        [("measure builtin=agent", 2), ("warm -- agent", 126), ("mcp -- agent", 126), ("serve -- agent", 2)]
    {
        let output = scene.command(FIRSTOUT).args(words.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("end in CRLF"), "{output:?}");
    }
}

#[test]
fn a_missing_agent_is_named_with_its_package_or_its_command() {
    let scene = Scene::new();
    for (words, advice) in [
        ("profile codex", "npm install --global @agentclientprotocol/codex-acp"),
        ("serve -- claude", "claude speaks ACP as: claude-agent-acp"),
    ] {
        let output = scene.command(FIRSTOUT).env("PATH", "").args(words.split(' ')).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice), "{output:?}");
    }
}
