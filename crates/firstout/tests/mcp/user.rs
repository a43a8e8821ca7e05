//! A user of one real agent, with MCP servers in its own settings.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::os::unix::process::CommandExt;
use std::time::Instant;

use firstout_targets::{Placeholders, Settings, Template};
use serde_json::{Value, json};
use testkit::{Signal, real, wait_until};

use crate::client::Client;
use crate::desk::{Desk, FIRSTOUT};
use testkit::ANSWER;

/// Each server's command, by its name.
pub(crate) type Servers = BTreeMap<&'static str, Vec<String>>;

pub(crate) fn behind_the_shim(server: Vec<String>) -> Vec<String> {
    [FIRSTOUT, "mcp", "--"].map(String::from).into_iter().chain(server).collect()
}

pub(crate) struct User {
    pub(crate) desk: Desk,
    preset: String,
    settings: Settings,
    provider_url: String,
}

impl User {
    pub(crate) fn of(preset: &str, provider_url: &str) -> Self {
        let settings = Settings::read(preset).unwrap();
        Self { desk: Desk::new(), preset: preset.into(), settings, provider_url: provider_url.into() }
    }

    fn fill(&self, template: &Template) -> String {
        template.fill(&Placeholders {
            provider_url: &self.provider_url,
            // codex hides the servers' tools behind a search, unless it does not know the model.
            model: if self.preset == "codex" { "unknown" } else { self.settings.model() },
            api_key: "dummy",
            home: &self.desk.path("home"),
            workspace: &self.desk.path("project"),
            token: "",
        })
    }

    /// Writes the agent's settings. Only claude and qwen get the hook, which is shell text to run at a thread's start.
    pub(crate) fn configure(&self, servers: &Servers, hook: Option<&str>) {
        let write = |name: &str, text: &str| self.desk.write(&format!("home/{name}"), text);
        for (name, template) in &self.settings.files {
            write(name, &self.fill(template));
        }
        let preset_file = |name: &str| self.settings.files.get(name).map(|template| self.fill(template));
        let add = |name: &str, more: Value| {
            let mut all: Value = serde_json::from_str(&preset_file(name).unwrap_or("{}".into())).unwrap();
            all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            write(name, &all.to_string());
        };
        let table = |entry: fn(&[String]) -> Value| -> Value {
            servers.iter().map(|(name, command)| (*name, entry(command))).collect()
        };
        let usual = table(|command| json!({"command": command[0], "args": command[1..]}));
        let hooks =
            hook.map_or(json!({}), |hook| json!({"SessionStart": [{"hooks": [{"type": "command", "command": hook}]}]}));
        match self.preset.as_str() {
            "claude" => {
                add(".claude.json", json!({"hasCompletedOnboarding": true, "mcpServers": usual}));
                add(".claude/settings.json", json!({"hooks": hooks}));
            }
            "gemini" => add(".gemini/settings.json", json!({"mcpServers": usual})),
            "qwen" => add(".qwen/settings.json", json!({"mcpServers": usual, "hooks": hooks})),
            "opencode" => {
                let local = table(|command| json!({"type": "local", "command": command}));
                add(".config/opencode/opencode.json", json!({"mcp": local}));
            }
            _ => {
                let mut text = preset_file(".codex/config.toml").unwrap();
                for (name, server) in usual.as_object().unwrap() {
                    writeln!(text, "[mcp_servers.{name}]\ncommand = {}\nargs = {}", server["command"], server["args"])
                        .unwrap();
                }
                write(".codex/config.toml", &text);
            }
        }
    }

    /// Starts the agent and initializes it.
    pub(crate) fn launch(&self) -> Agent<'_> {
        let mut command = self.desk.command(real::agent(&self.preset));
        command.args(self.settings.command[1..].iter().map(|word| self.fill(word))).process_group(0);
        command.envs(self.settings.env.iter().map(|(name, value)| (name, self.fill(value))));
        let mut client = Client::start(command.env("PATH", real::path()).env("LANG", "C.UTF-8"));
        client.initialize();
        Agent { user: self, client, thread: Value::Null }
    }
}

/// Dropping it kills its process group, as Zed does.
pub(crate) struct Agent<'a> {
    user: &'a User,
    client: Client,
    thread: Value,
}

impl Agent<'_> {
    pub(crate) fn new_thread(&mut self) -> &mut Self {
        let params = json!({"cwd": self.user.desk.path("project"), "mcpServers": []});
        self.thread = self.client.call("session/new", &params)["sessionId"].clone();
        self
    }

    /// One turn in the latest thread. Returns when its first output came.
    pub(crate) fn prompt(&mut self) -> Instant {
        let prompt = json!({"sessionId": self.thread, "prompt": [{"type": "text", "text": "Reply briefly."}]});
        self.client.send("session/prompt", &prompt);
        while !String::from_utf8_lossy(&self.client.line().expect("an answer")).contains(ANSWER) {}
        let first_output = Instant::now();
        self.client.result("session/prompt");
        first_output
    }
}

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(rustix::process::Pid::from_child(&self.client.child), Signal::KILL);
        self.client.stdin = None;
        if !std::thread::panicking() {
            wait_until("the agent and its servers to end", || self.user.desk.processes().is_empty());
        }
    }
}
