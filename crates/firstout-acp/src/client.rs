//! The client's side of ACP, without I/O: its requests, what it learns from `initialize`, and what it refuses.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{METHOD_NOT_FOUND, PROTOCOL_VERSION, encode};

/// ACP's code for an agent that wants `authenticate`.
pub const AUTH_REQUIRED: i64 = -32_000;
/// ACP's code for an `initialize` that offers only versions older than the agent's.
pub const UNSUPPORTED_VERSION: i64 = -32_022;

/// Our request ids count up from here. Agents count theirs from 0 or 1, and one that logs our answer to its own
/// request on stdout would otherwise seem to answer ours.
pub const FIRST_ID: u64 = 1_000_000_001;

/// The requests that an agent has yet to answer, each with a `T` that says who waits for it.
#[derive(Debug)]
pub struct Calls<T> {
    next_id: u64,
    open: HashMap<u64, T>,
}

impl<T> Default for Calls<T> {
    fn default() -> Self {
        Self { next_id: FIRST_ID, open: HashMap::new() }
    }
}

impl<T> Calls<T> {
    /// The id that the next request gets.
    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Returns the line to send.
    pub fn start(&mut self, method: &str, params: impl Serialize, waiter: T) -> Vec<u8> {
        let id = self.next_id;
        self.next_id += 1;
        self.open.insert(id, waiter);
        encode::request(id, method, params)
    }

    /// Who waits for the response with this id. The same digits as a string are another id.
    pub fn answered(&mut self, id: &RawValue) -> Option<T> {
        self.give_up(id.get().parse().ok()?)
    }

    pub fn give_up(&mut self, id: u64) -> Option<T> {
        self.open.remove(&id)
    }

    pub fn give_up_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.open).into_values()
    }

    pub fn waiters(&self) -> impl ExactSizeIterator<Item = &T> {
        self.open.values()
    }

    /// For the next phase of the same connection, which uses no id again.
    pub fn continued<U>(&self) -> Calls<U> {
        Calls { next_id: self.next_id, open: HashMap::new() }
    }
}

/// Of a client that offers the agent no files and no terminal.
pub fn initialize_params(client: &str, meta: Option<Value>) -> Value {
    let mut params = json!({
        "protocolVersion": PROTOCOL_VERSION,
        "clientCapabilities": { "fs": { "readTextFile": false, "writeTextFile": false }, "terminal": false },
        "clientInfo": { "name": client, "version": env!("CARGO_PKG_VERSION") },
    });
    if let Some(meta) = meta {
        params["_meta"] = meta;
    }
    params
}

pub fn authenticate_params(method: &str) -> Value {
    json!({ "methodId": method })
}

/// The answer to an agent's request that nobody will serve. It is sent at once, so that the agent does not wait.
pub fn refusal(id: &RawValue, method: &str) -> Vec<u8> {
    if method == "session/request_permission" {
        encode::result(id, json!({ "outcome": { "outcome": "cancelled" } }))
    } else {
        encode::error(id, METHOD_NOT_FOUND, &format!("firstout does not offer {method}"))
    }
}

/// In version 2 a prompt's response no longer ends the turn.
#[derive(Debug, thiserror::Error)]
#[error("the agent speaks only ACP version 2 or later, and firstout speaks ACP version {PROTOCOL_VERSION}")]
pub struct LaterVersion;

/// What the result of `initialize` promises. A malformed part promises nothing.
#[derive(Debug, Clone, Default)]
pub struct Offers {
    pub capabilities: Value,
    pub info: Value,
    /// The ids that `authenticate` takes.
    pub auth_methods: Vec<String>,
}

impl Offers {
    pub fn read(result: &str) -> Result<Self, LaterVersion> {
        // `_meta` is not parsed, so that nothing in it can fail the handshake.
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Parts<'a> {
            #[serde(borrow)]
            protocol_version: Option<&'a RawValue>,
            agent_capabilities: Option<&'a RawValue>,
            agent_info: Option<&'a RawValue>,
            auth_methods: Option<&'a RawValue>,
        }
        let parts: Parts = serde_json::from_str(result).unwrap_or_default();
        let [version, capabilities, info, methods] =
            [parts.protocol_version, parts.agent_capabilities, parts.agent_info, parts.auth_methods]
                .map(|part| part.and_then(|part| serde_json::from_str::<Value>(part.get()).ok()).unwrap_or_default());
        if version.as_u64().is_some_and(|version| version > PROTOCOL_VERSION.into()) {
            return Err(LaterVersion);
        }
        let ids = methods.as_array().into_iter().flatten().filter_map(|method| method["id"].as_str());
        Ok(Self { capabilities, info, auth_methods: ids.map(String::from).collect() })
    }

    /// Whether it has `session/NAME`, for an optional method such as `close`.
    pub fn has_session_method(&self, name: &str) -> bool {
        self.capabilities["sessionCapabilities"][name].is_object()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_reaches_its_waiter_once_and_only_under_its_own_id() {
        let mut calls = Calls::default();
        let id = calls.next_id();
        calls.start("a", (), "first");
        calls.start("b", (), "second");
        let mut answer = |id: String| calls.answered(&RawValue::from_string(id).unwrap());
        let answers = [format!("\"{id}\""), "1".into(), id.to_string(), id.to_string()].map(&mut answer);
        assert_eq!(answers, [None, None, Some("first"), None]);
        assert_eq!(calls.continued::<()>().next_id(), id + 2);
    }

    #[test]
    fn only_a_later_version_fails_the_handshake() {
        assert!(Offers::read(r#"{"protocolVersion":2}"#).is_err());
        let odd = r#"{"protocolVersion":"1","agentCapabilities":7,"authMethods":[{"id":"key"},3],"_meta":{"n":1e999}}"#;
        let offers = Offers::read(odd).unwrap();
        assert!(offers.auth_methods == ["key"] && !offers.has_session_method("close"));
    }
}
