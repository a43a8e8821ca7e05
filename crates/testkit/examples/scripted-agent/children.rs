//! Child processes, attached and detached.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use testkit::Script;

use crate::process::PROCESS;

pub(crate) const ATTACHED: &str = "--attached";
pub(crate) const DETACHED: &str = "--detached";

pub(crate) fn command(script: &Script) -> Command {
    let script = Script { log: script.log.clone().or_else(|| PROCESS.script.log.clone()), ..script.clone() };
    let mut command = Command::new(script.program.clone().unwrap_or_else(|| std::env::current_exe().unwrap()));
    command.arg(script.to_json());
    command
}

pub(crate) fn spawn(script: &Script, kind: &str) {
    let (mut ours, theirs) = UnixStream::pair().expect("a socket pair");
    let output = || if script.holds_pipes { Stdio::inherit() } else { Stdio::null() };
    let child = command(script).arg(kind).stdin(OwnedFd::from(theirs)).stdout(output()).stderr(output()).spawn();
    let mut child = child.expect("a child");
    ours.read_exact(&mut [0]).expect("the child's greeting");
    std::thread::spawn(move || child.wait());
}

/// Tells the parent that this child is what it was asked to be, so that no test races with its start.
pub(crate) fn greet_parent() {
    match std::env::args().nth(2).as_deref() {
        Some(ATTACHED) => {}
        Some(DETACHED) => drop(rustix::process::setsid().expect("a new session")),
        _ => return,
    }
    let _ = rustix::io::write(rustix::stdio::stdin(), b".");
}

pub(crate) fn launch(script: &Script) -> ! {
    let status = command(script).args(std::env::args().skip(2)).status().expect("a child");
    std::process::exit(status.code().unwrap_or(1))
}

pub(crate) fn run(script: &Script) {
    command(script).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().expect("a child");
}

pub(crate) fn start_mcp_servers(params: &Value) {
    let list = |value: &Value| value.as_array().cloned().expect("an array, as ACP requires");
    let text = |value: &Value| value.as_str().expect("a string").to_owned();
    for server in list(&params["mcpServers"]) {
        let mut child = Command::new(text(&server["command"]))
            .args(list(&server["args"]).iter().map(text))
            .envs(list(&server["env"]).iter().map(|pair| (text(&pair["name"]), text(&pair["value"]))))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("an MCP server");
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let _ = writeln!(stdin, "{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}}));
        let _ = BufReader::new(stdout).read_line(&mut String::new());
        std::thread::spawn(move || (child.wait(), stdin));
    }
}

/// Returns the names of their tools.
pub(crate) fn start_servers_in(path: &str) -> String {
    let settings: Value = serde_json::from_slice(&std::fs::read(path).expect("settings")).expect("plain JSON");
    let mut names = Vec::new();
    for (name, server) in settings["mcpServers"].as_object().into_iter().flatten() {
        let mut command = Command::new(server["command"].as_str().expect("a program"));
        command.args(server["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("an MCP server");
        let (mut stdin, mut lines) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        let mut answer = Value::Null;
        let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "scripted"}});
        for mut message in [
            json!({"id": 0, "method": "initialize", "params": greeting}),
            json!({"method": "notifications/initialized"}),
            json!({"id": 1, "method": "tools/list"}),
        ] {
            message["jsonrpc"] = "2.0".into();
            let _ = writeln!(stdin, "{message}");
            if message.get("id").is_some() {
                answer = lines.next().and_then(|line| serde_json::from_str(&line.ok()?).ok()).unwrap_or_default();
            }
        }
        let tools = answer["result"]["tools"].as_array().into_iter().flatten();
        names.extend(tools.filter_map(|tool| Some(format!("mcp_{name}_{}", tool["name"].as_str()?))));
        std::thread::spawn(move || (child.wait(), stdin, lines));
    }
    names.join("\n")
}
