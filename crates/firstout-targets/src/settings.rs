//! The keys of a target file.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use crate::Template;
use crate::credentials::Found;

/// A target file after `extends` is resolved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Labels change no behaviour, so they are no part of a target's identity.
    #[serde(skip_serializing)]
    pub name: Option<String>,
    #[serde(skip_serializing)]
    pub description: Option<String>,
    /// The agent's id in the ACP registry, which is the key that Zed knows it by.
    #[serde(skip_serializing)]
    pub registry_id: Option<String>,
    /// The package that `PRESET@VERSION` installs. It has the command's program.
    #[serde(skip_serializing)]
    pub(crate) npm_package: Option<String>,
    #[serde(skip_serializing)]
    pub(crate) extends: Option<String>,
    pub transport: Transport,
    pub command: Vec<Template>,
    /// The value of `${model}`.
    pub model: Option<String>,
    /// The id of an ACP authentication method to call after `initialize`.
    pub authenticate: Option<String>,
    /// The argument that marks a daemon's ACP child among its descendants.
    pub acp_child: Option<String>,
    pub env: BTreeMap<String, Template>,
    pub files: BTreeMap<String, Template>,
    pub copy: Copies,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub side_requests: BTreeMap<String, SideRequest>,
    pub local_updates: BTreeMap<String, LocalUpdate>,
    #[serde(skip_serializing)]
    pub warm: Option<crate::WarmRules>,
    #[serde(skip_serializing)]
    pub setup: Option<crate::SetupRules>,
    #[serde(skip_serializing)]
    pub mine: Option<crate::MineRules>,
    #[serde(skip_serializing)]
    pub(crate) remedies: BTreeMap<String, crate::Remedy>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Stdio,
    Http,
}

/// Files and folders to copy into each sample, as destination and source.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Copies {
    pub home: BTreeMap<String, Template>,
    pub workspace: BTreeMap<String, Template>,
}

/// A stdio MCP server to name in `session/new`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    pub command: Vec<Template>,
    #[serde(default)]
    pub env: BTreeMap<String, Template>,
}

/// A Provider request that is not the measured one. It matches when every condition given holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SideRequest {
    pub method: Option<String>,
    /// The end of the path, without the query.
    pub path: Option<String>,
    pub model: Option<String>,
    pub stream: Option<bool>,
    /// Whether it offers any tool.
    pub tools: Option<bool>,
    /// Whether it asks for JSON.
    pub json: Option<bool>,
    /// Whether its conversation already holds an answer.
    pub after_answer: Option<bool>,
    /// Text in one of the body's strings.
    pub contains: Option<String>,
}

/// A mark by which an agent tells its own text from the model's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LocalUpdate {
    /// A JSON pointer into the update's `_meta`.
    pub meta: Option<String>,
    /// The value found there. Without it, any value but null matches.
    pub equals: Option<serde_json::Value>,
    /// For text that has no mark in `_meta`.
    pub starts_with: Option<String>,
}

impl LocalUpdate {
    pub fn matches(&self, meta: &serde_json::Value, text: &str) -> bool {
        let is_wanted = |found: &serde_json::Value| self.equals.as_ref().map_or(!found.is_null(), |it| it == found);
        self.meta.as_ref().is_none_or(|pointer| meta.pointer(pointer).is_some_and(is_wanted))
            && self.starts_with.as_ref().is_none_or(|start| text.starts_with(start))
    }

    fn is_valid(&self) -> bool {
        match &self.meta {
            Some(pointer) => pointer.starts_with('/'),
            None => self.equals.is_none() && self.starts_with.as_ref().is_some_and(|start| !start.is_empty()),
        }
    }
}

impl Settings {
    pub fn model(&self) -> &str {
        self.model.as_deref().unwrap_or("fake-model")
    }

    pub fn has_copies(&self) -> bool {
        !self.copy.home.is_empty() || !self.copy.workspace.is_empty()
    }

    /// Whether any part of the target has this placeholder.
    pub fn uses(&self, placeholder: &str) -> bool {
        let mut templates = self.command.iter().chain(self.env.values()).chain(self.files.values());
        templates.any(|template| template.uses(placeholder))
    }

    /// The values that it gives to variables, and those of its arguments and remedies that look like credentials.
    pub fn likely_credentials(&self) -> Vec<String> {
        let mut found = Found::default();
        let servers = || self.mcp_servers.values();
        for value in self.env.values().chain(servers().flat_map(|server| server.env.values())) {
            // A path is what a reader needs to see in a stack trace.
            let literal = value.as_literal().filter(|value| !Path::new(value).exists());
            found.add(&literal.unwrap_or_default());
            found.add_parts(&value.to_string());
        }
        // The other values of a remedy are what `tune` prints to be pasted.
        for (name, value) in self.remedies.values().flat_map(|remedy| &remedy.env) {
            found.add_named(name, value);
            found.add_parts(value);
        }
        for command in servers().map(|server| &server.command).chain([&self.command]) {
            found.add_command(&command.iter().map(Template::to_string).collect::<Vec<_>>());
        }
        found.0
    }

    /// The rules that span several keys.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.command.is_empty() {
            return Err(r#"`command` is missing. Add one, such as command = ["my-agent", "--acp"]"#.into());
        }
        if self.transport == Transport::Http && (!self.mcp_servers.is_empty() || self.authenticate.is_some()) {
            return Err("`mcp_servers` and `authenticate` need transport = \"stdio\". \
                        Give a daemon its settings under [files] instead"
                .into());
        }
        let mut variables = self.env.keys().chain(self.mcp_servers.values().flat_map(|server| server.env.keys()));
        if let Some(name) = variables.find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("{name:?} cannot be the name of a variable"));
        }
        let pinned = self.mine.iter().flat_map(|rules| rules.files.keys());
        let mut destinations =
            self.files.keys().chain(pinned).chain(self.copy.home.keys()).chain(self.copy.workspace.keys());
        if let Some(path) = destinations.find(|path| !stays_inside(path)) {
            return Err(format!(
                "the destination {path:?} must be inside the sample: write a relative path without `~` or `..`"
            ));
        }
        if let Some((name, _)) = self.side_requests.iter().find(|(_, rule)| **rule == SideRequest::default()) {
            return Err(format!("[side_requests.{name}] would match every request. Give it a condition"));
        }
        if let Some((name, _)) = self.local_updates.iter().find(|(_, mark)| !mark.is_valid()) {
            return Err(format!(
                "[local_updates.{name}] needs `starts_with`, or in `meta` a JSON pointer, such as \"/source\""
            ));
        }
        Ok(())
    }
}

fn stays_inside(path: &str) -> bool {
    let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !path.is_empty() && !path.starts_with('~') && Path::new(path).components().all(plain)
}
