//! A scripted MCP server of either era.
//!
//! It reads its [`Behavior`] from a file at its start, so changing that file is a change that no look at its code
//! shows. It appends `started` and each line that it receives to the file beside it that ends in `.log`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Behavior {
    /// It answers `server/discover` and `subscriptions/listen`, and after the first no `initialize`.
    pub modern: bool,
    pub tools: Vec<Value>,
    /// Tools on one page. 0 puts them all on the first.
    pub page_size: usize,
    pub instructions: String,
    /// It reads nothing for this long, and then until `gate` exists.
    pub start_ms: u64,
    pub gate: Option<PathBuf>,
    /// It prints this on stderr at its start, and exits with code 3.
    pub fails_with: Option<String>,
    /// It starts a child in a session of its own, and outlives the end of its input.
    pub stubborn: bool,
}

/// A tool with one required string parameter.
///
/// A call returns its arguments, except for these: `ask` is sent to the client as a method, whose answer is
/// returned, and `exit` ends the server with that code.
pub fn tool(name: &str, description: &str, parameter: &str) -> Value {
    let schema = json!({"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]});
    json!({"name": name, "description": description, "inputSchema": schema})
}

/// The executable, built on first use. Its first argument is the file of its behavior.
pub fn server() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        let build = escargot::CargoBuild::new().manifest_path(manifest).arg("--workspace").example("scripted-mcp");
        build.current_release().run().expect("the scripted server builds").path().to_owned()
    });
    &PATH
}
