//! `firstout serve`, through real sockets, in front of the scripted agent and the real ones.

mod abilities;
mod authentication;
mod client;
mod connections;
mod daemon;
mod failures;
mod guards;
mod home;
mod mcp;
mod permissions;
mod real;
mod relay;
mod replacement;
mod sessions;
mod streams;
mod turns;
mod workspace;

use serde_json::{Value, json};
use testkit::Step;

const PROMPT: &str = "session/prompt";

/// Steps that the scripted agent takes only for a prompt that contains `word`.
fn on(word: &str, steps: impl IntoIterator<Item = Step>) -> Step {
    Step::IfContains { text: "{{prompt}}".into(), part: word.into(), steps: steps.into_iter().collect() }
}

fn types(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect()
}

/// The texts of the agent's message chunks.
fn said(events: &[Value]) -> Vec<&str> {
    let updates = events.iter().map(|event| &event["data"]["update"]);
    let chunks = updates.filter(|update| update["sessionUpdate"] == "agent_message_chunk");
    chunks.map(|update| update["content"]["text"].as_str().unwrap()).collect()
}

/// A reply to `initialize` that promises nothing.
fn bare_initialize() -> Step {
    Step::Reply(json!({"protocolVersion": 1}))
}
