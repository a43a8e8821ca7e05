//! What the agent's answer to `initialize` promises.

use firstout_acp::client::{AUTH_REQUIRED, Offers};
use serde_json::Value;

use crate::error::{ApiError, Result};

#[derive(Debug, Clone, Default)]
pub(super) struct Abilities {
    pub(super) load: bool,
    pub(super) resume: bool,
    pub(super) list: bool,
    pub(super) close: Option<&'static str>,
    pub(super) mcp: McpTransports,
    pub(super) info: Value,
    prompt: Value,
    auth_methods: Vec<String>,
}

/// Beyond stdio, which every agent has.
#[derive(Debug, Clone, Default)]
pub(super) struct McpTransports {
    pub(super) http: bool,
    pub(super) sse: bool,
}

impl Abilities {
    pub(super) fn new(offers: Offers) -> Self {
        let [resume, list, close] = ["resume", "list", "close"].map(|name| offers.has_session_method(name));
        let Offers { capabilities, info, auth_methods } = offers;
        let vendor_close = (info["name"] == "qwen-code").then_some("qwen/control/session/close");
        let mcp = &capabilities["mcpCapabilities"];
        Self {
            load: capabilities["loadSession"] == true,
            resume,
            list,
            close: close.then_some("session/close").or(vendor_close),
            mcp: McpTransports { http: mcp["http"] == true, sse: mcp["sse"] == true },
            info,
            prompt: capabilities["promptCapabilities"].clone(),
            auth_methods,
        }
    }

    /// Refuses a prompt block of a `type` that ACP allows only to agents that offer to take it.
    pub(super) fn check_block(&self, kind: &str) -> Result<()> {
        let capability = match kind {
            "image" | "audio" => kind,
            "resource" => "embeddedContext",
            _ => return Ok(()),
        };
        if self.prompt[capability] == true {
            return Ok(());
        }
        Err(ApiError::unsupported(&format!("`{kind}` blocks in a prompt")))
    }

    /// Adds the way to sign in to an error that asks for it.
    pub(super) fn explain(&self, error: ApiError) -> ApiError {
        if error.field("code") != AUTH_REQUIRED || self.auth_methods.is_empty() {
            return error;
        }
        let message = format!(
            "{}. Sign in to the agent, or start the daemon with --authenticate METHOD; {}",
            error.message().trim_end_matches('.'),
            self.describe_auth_methods()
        );
        error.with("error", message).with("authMethods", self.auth_methods.clone())
    }

    pub(super) fn describe_auth_methods(&self) -> String {
        if self.auth_methods.is_empty() {
            return "the agent offers no methods".into();
        }
        format!("the agent's methods are: {}", self.auth_methods.join(", "))
    }
}
