//! The `[setup]` table: where an agent keeps its user's settings, and what it calls their parts.
//!
//! Paths are patterns, as in `[warm.watch]`. A key is names joined by `/`, and `${project}` in it stands for the
//! folder of the repository's main worktree, or for the workspace outside a repository.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SetupRules {
    /// The weakest first.
    pub files: Vec<FileRule>,
    pub servers: ServerRules,
    pub hooks: HookRules,
    /// Folders in which each folder is an extension.
    pub extensions: Vec<String>,
    /// Folders in which each file is a plugin.
    pub plugins: Vec<String>,
    pub instructions: Vec<String>,
    /// The key of a setting that gives more names of instruction files.
    pub instruction_names: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileRule {
    pub scope: Scope,
    pub path: String,
    /// The key of its table of MCP servers.
    pub servers: Option<String>,
    /// The key by which an entry of that table is turned off with `false`.
    pub switch: Option<String>,
    /// The key of its table of hook events.
    pub hooks: Option<String>,
    /// The key of its table or list of plugins.
    pub plugins: Option<String>,
    /// The agent looks no higher than the repository's top.
    #[serde(default)]
    pub within_repository: bool,
    /// The user approves each entry by its content, so the agent drops one that was edited.
    #[serde(default)]
    pub approved_by_content: bool,
    /// Every running agent rewrites it, so a change outside the entries to be edited is no reason to refuse.
    #[serde(default)]
    pub holds_state: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerRules {
    /// Keys of lists of the servers that do not start.
    pub excluded: Vec<String>,
    /// The key of a list of the only servers that start.
    pub allowed: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookRules {
    /// The events before first output, each with what a hook's `matcher` is tested against. With "", any matches.
    pub start_events: BTreeMap<String, String>,
    /// Keys, each with the value that turns all hooks off.
    pub off: BTreeMap<String, bool>,
    /// Keys of lists of the names or commands of hooks that do not run.
    pub excluded: Vec<String>,
    /// The user approves each hook by its place in the file and its content.
    pub approved_by_position: bool,
    /// The key by which a hook runs in the background with `true`.
    pub background: Option<String>,
    /// The events whose hooks decide nothing, so that they may run there.
    pub background_events: Vec<String>,
    /// What else the agent offers for a slow hook.
    pub advice: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    System,
    User,
    Project,
    /// One user's settings for one project.
    Local,
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::System => "system",
            Self::User => "user",
            Self::Project => "project",
            Self::Local => "local",
        })
    }
}
