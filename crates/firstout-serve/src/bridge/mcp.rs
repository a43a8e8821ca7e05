//! The MCP servers that a request asks for, checked before the agent sees them.
//!
//! Agents skip an entry that they cannot read, so an unchecked one could vanish without a word.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::abilities::Abilities;
use crate::error::{ApiError, Result};

const LIST_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(crate) struct McpServers(Vec<Server>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "each server needs `name` and either `command`, or `type` (http or sse) and `url`")]
enum Server {
    Remote {
        #[serde(rename = "type")]
        transport: Transport,
        name: String,
        url: String,
        #[serde(default)]
        headers: Vec<Pair>,
        #[serde(flatten)]
        rest: Map<String, Value>,
    },
    Stdio {
        /// ACP gives a stdio server no `type`, and some agents take one that has it for a remote server.
        #[serde(rename = "type", skip_serializing)]
        transport: Option<Stdio>,
        name: String,
        command: String,
        #[serde(default)]
        args: Vec<String>,
        #[serde(default)]
        env: Vec<Pair>,
        #[serde(flatten)]
        rest: Map<String, Value>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    Http,
    Sse,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
enum Stdio {
    #[serde(rename = "stdio")]
    Named,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl McpServers {
    /// A server runs with no permission request and in any approval mode, so the operator must have `allowed` it.
    pub(crate) fn read(list: &RawValue, allowed: bool) -> Result<Self> {
        let invalid = |why: String| ApiError::bad_request("invalid_mcp_servers", format!("`mcpServers`: {why}"));
        if list.get().len() > LIST_BYTES {
            return Err(invalid(format!("the limit is {LIST_BYTES} bytes")));
        }
        let servers: Vec<Server> = serde_json::from_str(list.get()).map_err(|error| {
            invalid(format!("{error}. It is an array, and `env` and `headers` are arrays of `name` and `value`"))
        })?;
        if !allowed && !servers.is_empty() {
            let message = "`mcpServers` runs commands on the daemon's host. Start the daemon with \
                --allow-mcp-servers, or put the servers in the agent's own settings";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "mcp_servers_not_allowed", message));
        }
        Ok(Self(servers))
    }

    pub(super) fn check_transports(&self, abilities: &Abilities) -> Result<()> {
        self.0.iter().try_for_each(|server| match server {
            Server::Remote { transport: Transport::Http, .. } if !abilities.mcp.http => {
                Err(ApiError::unsupported("MCP servers over HTTP"))
            }
            Server::Remote { transport: Transport::Sse, .. } if !abilities.mcp.sse => {
                Err(ApiError::unsupported("MCP servers over SSE"))
            }
            _ => Ok(()),
        })
    }

    /// An open session's servers cannot change, so whoever joins it asks for the same ones or for none.
    pub(super) fn check_joinable(&self, session: &str, running: &Self) -> Result<()> {
        if self.0.is_empty() || self == running {
            return Ok(());
        }
        let message = format!("Session \"{session}\" is open with other `mcpServers`. Close it, or create a `thread`");
        Err(ApiError::new(StatusCode::CONFLICT, "mcp_servers_mismatch", message).with("sessionId", session))
    }
}
