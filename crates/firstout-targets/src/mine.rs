//! The `[mine]` table: how to run an agent with a user's own settings, and keep it from their Provider.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::Template;

/// Variables that decide whether a request to loopback goes through a proxy.
pub const PROXY_EXCEPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// A data file with one of these words in its name is taken for a sign-in.
const CREDENTIAL_WORDS: [&str; 9] =
    ["auth", "oauth", "credential", "credentials", "creds", "secret", "secrets", "token", "tokens"];
const CREDENTIAL_ENDINGS: [&str; 8] = ["json", "txt", "key", "enc", "age", "bak", "backup", "old"];

/// A name that ends in `*` stands for every name that starts so.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MineRules {
    /// The agent's own files and folders, which are copied. Each is `~/PATH`, or `$VARIABLE[/PATH]|~/PATH`.
    pub folders: Vec<String>,
    /// Names directly in those folders that are not copied: history, logs, and credentials with unusual names.
    pub left_out: Vec<String>,
    /// Names directly in those folders that are linked: programs, which are large and only read.
    pub linked: Vec<String>,
    /// Variables that choose a Provider or hold its key. They go from the environment, and from a settings file's `env`.
    pub unset: Vec<String>,
    /// Added to `[env]`.
    pub env: BTreeMap<String, Template>,
    /// Laid over the user's files, after `[files]`.
    pub files: BTreeMap<String, Template>,
    /// Variables of `[env]` that make the agent trust a folder. The user's own values stand.
    pub trust: Vec<String>,
    /// Dotted keys that choose a Provider or hold its key, or that let the agent act outside. They go from every scope.
    pub provider_keys: Vec<String>,
    /// Dotted keys of what runs when a turn or a session ends.
    pub ending_keys: Vec<String>,
    /// Ports on which the agent talks to itself.
    pub own_ports: Vec<u16>,
    /// How the names of a server's tools start in a request, with `{}` for the server's name.
    pub tool_prefix: Option<String>,
}

/// What becomes of an entry of the agent's own folders.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Copy,
    Link,
    LeaveOut,
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

impl MineRules {
    pub fn unsets(&self, variable: &str) -> bool {
        any_matches(&self.unset, variable)
    }

    /// `path` is relative to one of the agent's folders. A program or a folder is no `is_data`.
    pub fn treatment(&self, path: &Path, is_data: bool) -> Treatment {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_at_top = path.components().count() == 1;
        let is_in_a_package = path.components().any(|part| part.as_os_str() == "node_modules");
        // Servers take their keys from a `.env` file, which no agent writes.
        if name == ".env" || (is_at_top && any_matches(&self.linked, &name)) {
            Treatment::Link
        } else if (is_at_top && any_matches(&self.left_out, &name))
            || (is_data && !is_in_a_package && names_a_credential(&name))
        {
            Treatment::LeaveOut
        } else {
            Treatment::Copy
        }
    }

    /// What a request holds if it offers a tool of this server. Agents spell other characters as `_`.
    pub fn tool_marker(&self, server: &str) -> Option<String> {
        let name = server.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        Some(self.tool_prefix.as_ref()?.replace("{}", &name))
    }
}

fn names_a_credential(name: &str) -> bool {
    let name = name.trim_start_matches('.').to_lowercase();
    let is_data = name.rsplit_once('.').is_none_or(|(_, ending)| CREDENTIAL_ENDINGS.contains(&ending));
    is_data && name.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| CREDENTIAL_WORDS.contains(&word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Document, Settings};

    #[test]
    fn credentials_and_history_stay_behind() {
        let rules = Settings::read("claude").unwrap().mine.unwrap();
        for (path, expected) in [
            (".credentials.json", Treatment::LeaveOut),
            ("projects", Treatment::LeaveOut),
            ("plugins/mail/oauth_creds.json.bak", Treatment::LeaveOut),
            ("plugins/mail/.token", Treatment::LeaveOut),
            ("plugins/mail/.env", Treatment::Link),
            ("plugins/mail/auth.js", Treatment::Copy),
            ("plugins/mail/tokenizer.json", Treatment::Copy),
            ("plugins/mail/node_modules/x/token.json", Treatment::Copy),
            ("skills/projects", Treatment::Copy),
        ] {
            assert_eq!(rules.treatment(Path::new(path), true), expected, "{path}");
        }
    }

    #[test]
    fn the_provider_and_the_endings_go_and_the_rest_stays() {
        let settings = Settings::read("claude").unwrap();
        let text = json!({
            "apiKeyHelper": "pass show key",
            "env": { "ANTHROPIC_AUTH_TOKEN": "t", "CLAUDE_CODE_USE_BEDROCK": "1", "NO_PROXY": "", "MCP_TIMEOUT": "9" },
            "hooks": { "SessionStart": [], "Stop": [] },
        });
        let mut document = Document::parse(Path::new("settings.json"), &text.to_string()).unwrap();
        settings.remove_provider(&mut document).unwrap();
        settings.remove_endings(&mut document).unwrap();
        assert_eq!(document.value(), &json!({ "env": { "MCP_TIMEOUT": "9" }, "hooks": { "SessionStart": [] } }));
    }
}
