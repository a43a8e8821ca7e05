//! The two read-only tools, as the model and the client see them.

mod read;
mod search;
mod walk;

use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1::ToolKind;
use serde_json::{Value, json};

pub(crate) use self::search::find_ripgrep;
use crate::workspace::Workspace;

/// What one call may add to the conversation.
const MAX_OUTPUT_BYTES: usize = 48 << 10;

pub(crate) struct Tools {
    ripgrep: Option<PathBuf>,
    /// The `tools` of a chat-completions request.
    pub(crate) definitions: Value,
}

/// A call whose arguments have been understood.
pub(crate) enum Invocation {
    Read(read::Arguments),
    Search(search::Arguments),
}

impl Invocation {
    pub(crate) fn parse(name: &str, arguments: &str) -> Result<Self, String> {
        let parsed = match name {
            "read_file" => serde_json::from_str(arguments).map(Self::Read),
            "search" => serde_json::from_str(arguments).map(Self::Search),
            _ => return Err(format!("There is no tool {name:?}. The tools are read_file and search.")),
        };
        parsed.map_err(|error| format!("The arguments of {name} are not valid: {error}"))
    }

    /// How a client shows the call.
    pub(crate) fn heading(&self) -> (String, ToolKind) {
        match self {
            Self::Read(arguments) => (format!("Read {}", arguments.path.escape_debug()), ToolKind::Read),
            Self::Search(arguments) => (format!("Search for {:?}", arguments.pattern), ToolKind::Search),
        }
    }
}

impl Tools {
    pub(crate) fn new(ripgrep: Option<PathBuf>) -> Self {
        let tool = |name, description, properties: Value, required| {
            let parameters = json!({ "type": "object", "properties": properties, "required": [required] });
            json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } })
        };
        let read_file = tool(
            "read_file",
            "Read a text file of the repository, or list a directory.",
            json!({
                "path": { "type": "string", "description": "Relative to the repository; \".\" is its top." },
                "line": { "type": "integer", "description": "The first line to show. Default: 1." },
            }),
            "path",
        );
        let search = tool(
            "search",
            "Find the lines that match a regular expression. Skips hidden and git-ignored files.",
            json!({
                "pattern": { "type": "string", "description": "A regular expression; start it with (?i) to ignore case." },
                "path": { "type": "string", "description": "A file or directory to search. Default: all." },
            }),
            "pattern",
        );
        Self { ripgrep, definitions: json!([read_file, search]) }
    }

    /// Either outcome is text for the model. Dropping the future stops the work.
    pub(crate) async fn run(&self, invocation: Invocation, workspace: &Workspace) -> Result<String, String> {
        let workspace = workspace.clone();
        match invocation {
            Invocation::Read(arguments) => off_thread(move || read::run(&arguments, &workspace)).await,
            Invocation::Search(arguments) => search::run(arguments, workspace, self.ripgrep.clone()).await,
        }
    }
}

/// Keeps a slow disk from holding up other sessions, or a cancel.
async fn off_thread(work: impl FnOnce() -> Result<String, String> + Send + 'static) -> Result<String, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

fn cannot_read(path: &Path, error: impl std::fmt::Display) -> String {
    format!("Cannot read {}: {error}", path.display())
}

/// The start of a line too long to show, such as minified code.
fn clipped(line: &str, limit: usize) -> String {
    if line.len() <= limit { line.into() } else { format!("{} [line cut]", &line[..line.floor_char_boundary(limit)]) }
}
