//! Tells model output from the other ACP session updates.

use serde::Deserialize;
use serde_json::Value;

use super::OutputKind;

/// Values of `_meta.source` by which the daemon protocol marks text that no model wrote in this turn.
const LOCAL_SOURCES: [&str; 6] = [
    "slash_command",
    "background_notification",
    "background_notification_response",
    "todo_stop_guard",
    "vision_bridge_notice",
    "realtime_voice",
];

#[derive(Debug, Clone, PartialEq)]
pub enum Update {
    /// `content` is the text, or the id of a tool call.
    Output {
        kind: OutputKind,
        content: String,
    },
    /// Text that is marked as the agent's own, or as replayed.
    Local(String),
    UserEcho(String),
    Other,
}

/// A target's own mark for local text: a JSON pointer into `_meta`, and the value there, if it matters.
#[derive(Debug, Clone)]
pub struct LocalMark {
    pub pointer: String,
    pub equals: Option<Value>,
}

/// Only these fields are built. A command list can be half a megabyte, and would delay the next frame's stamp.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    session_update: String,
    content: Value,
    tool_call_id: String,
    title: Option<String>,
    #[serde(rename = "_meta")]
    meta: Value,
}

impl Update {
    pub fn read(json: &str, marks: &[LocalMark]) -> Self {
        let Fields { session_update, content, tool_call_id, title, meta } =
            serde_json::from_str(json).unwrap_or_default();
        let text = content["text"].as_str().filter(|_| content["type"] == "text").unwrap_or_default().to_owned();
        let (kind, content) = match session_update.as_str() {
            "agent_message_chunk" => (OutputKind::AnswerText, text),
            "agent_thought_chunk" => (OutputKind::ThoughtText, text),
            "tool_call" if title.is_some() => (OutputKind::ToolCall, tool_call_id),
            "user_message_chunk" if !is_replay(&meta) => return Self::UserEcho(text),
            _ => return Self::Other,
        };
        let is_marked = |mark: &LocalMark| {
            meta.pointer(&mark.pointer).is_some_and(|found| mark.equals.as_ref().is_none_or(|wanted| wanted == found))
        };
        if content.is_empty() {
            Self::Other
        } else if is_replay(&meta) || is_local(&meta) || is_compression_notice(&content) || marks.iter().any(is_marked)
        {
            Self::Local(content)
        } else {
            Self::Output { kind, content }
        }
    }
}

fn is_replay(meta: &Value) -> bool {
    meta["qwenTranscript"].is_object() || meta["qwen.session.recordId"].is_string()
}

fn is_local(meta: &Value) -> bool {
    meta["qwenDiscreteMessage"] == true
        || !meta["contextCompression"].is_null()
        || LOCAL_SOURCES.iter().any(|source| meta["source"] == *source)
}

/// The daemon protocol gives this one no mark.
fn is_compression_notice(text: &str) -> bool {
    text.starts_with("IMPORTANT: This conversation ")
        && text.contains("A compressed context will be sent for future messages")
}
