//! A user with a home, a project and one scripted server, and the client's side of MCP.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::mcp::{self, Behavior, tool};

use crate::client::Client;

pub(crate) const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");

pub(crate) struct Desk(TempDir);

pub(crate) fn ordinary() -> Behavior {
    Behavior { tools: vec![tool("find_ticket", "Finds a ticket", "title")], ..Behavior::default() }
}

impl Desk {
    pub(crate) fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        for folder in ["home", "project", "bin", "tmp"] {
            fs::create_dir(desk.path(folder)).unwrap();
        }
        desk.behave(&ordinary());
        desk
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn text_path(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Anything that starts with `#!` is made executable.
    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        if text.starts_with("#!") {
            testkit::write_program(&self.path(name), text);
        } else {
            fs::write(self.path(name), text).unwrap();
        }
    }

    /// Sets what the server does from its next start on.
    pub(crate) fn behave(&self, behavior: &Behavior) {
        self.write("server.json", &json!(behavior).to_string());
    }

    pub(crate) fn server(&self) -> Vec<String> {
        vec![mcp::server().display().to_string(), self.text_path("server.json")]
    }

    pub(crate) fn server_log(&self) -> String {
        fs::read_to_string(self.path("server.log")).unwrap_or_default()
    }

    pub(crate) fn starts(&self) -> usize {
        self.server_log().lines().filter(|line| *line == "started").count()
    }

    /// Any program, in the project and with this user's environment.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("project")).env_clear();
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command
    }

    pub(crate) fn shim_of(&self, options: &[&str], server: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(FIRSTOUT);
        command.arg("mcp").args(options).arg("--").args(server);
        command
    }

    /// It starts the scripted server only for a request, so a test knows whether it has.
    pub(crate) fn shim(&self) -> Command {
        self.shim_of(&["--lazy"], &self.server())
    }

    /// One whole launch that lists the tools. True if the server was not started for that.
    pub(crate) fn is_hit(&self, command: &mut Command) -> bool {
        let starts = self.starts();
        let ended = open(command).0.finish();
        assert!(ended.status.success(), "{}", ended.stderr);
        self.starts() == starts
    }

    /// Makes the first launch, and opens a second one on stored answers, with a server that behaves so from now on.
    pub(crate) fn second_launch(&self, behavior: &Behavior) -> Client {
        assert!(!self.is_hit(&mut self.shim()));
        self.behave(behavior);
        let client = open(&mut self.shim()).0;
        assert_eq!(self.starts(), 1);
        client
    }

    pub(crate) fn control(&self, arguments: &[&str]) -> String {
        let output = self.command(FIRSTOUT).arg("mcp").args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The entries of `status`, the latest used first.
    pub(crate) fn servers(&self) -> Vec<Value> {
        let status: Value = serde_json::from_str(&self.control(&["status", "--json"])).unwrap();
        status["servers"].as_array().unwrap().clone()
    }

    pub(crate) fn status(&self) -> Value {
        self.servers().into_iter().next().unwrap_or_default()
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.path("home/.cache/firstout/mcp")
    }

    pub(crate) fn stored_files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.store()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Every live process that works in this user's folders.
    pub(crate) fn processes(&self) -> Vec<firstout_process::Process> {
        let mut all = firstout_process::descendants(0).unwrap();
        all.retain(|it| fs::read_link(format!("/proc/{}/cwd", it.pid)).is_ok_and(|cwd| cwd.starts_with(self.0.path())));
        all
    }
}

pub(crate) fn initialize_params() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

/// Launches `command`, shakes hands, and reads every page of its tools.
pub(crate) fn open(command: &mut Command) -> (Client, Vec<Value>) {
    let mut client = Client::start(command);
    client.call("initialize", &initialize_params());
    client.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
    let tools = list_tools(&mut client);
    (client, tools)
}

pub(crate) fn list_tools(client: &mut Client) -> Vec<Value> {
    let (mut tools, mut params) = (Vec::new(), json!({}));
    loop {
        let page = client.call("tools/list", &params);
        tools.extend_from_slice(page["tools"].as_array().unwrap());
        let Some(cursor) = page.get("nextCursor") else { return tools };
        params["cursor"] = cursor.clone();
    }
}

pub(crate) fn call_params(arguments: &Value) -> Value {
    json!({"name": "find_ticket", "arguments": arguments})
}

/// The text of a call's result.
pub(crate) fn call(client: &mut Client, arguments: &Value) -> String {
    client.call("tools/call", &call_params(arguments))["content"][0]["text"].as_str().unwrap().into()
}

pub(crate) fn next_message(client: &mut Client) -> Value {
    serde_json::from_slice(&client.line().expect("a message")).unwrap()
}
