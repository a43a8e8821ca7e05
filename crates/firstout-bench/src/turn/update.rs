//! Tells model output from the other ACP session updates.

use firstout_results::turn::OutputKind;
use firstout_targets::LocalUpdate;
use serde::Deserialize;
use serde_json::Value;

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
    pub fn read(json: &str, marks: &[LocalUpdate]) -> Self {
        let Fields { session_update, content, tool_call_id, title, meta } =
            serde_json::from_str(json).unwrap_or_default();
        let text = content["text"].as_str().filter(|_| content["type"] == "text").unwrap_or_default().to_owned();
        let is_marked = |text: &str| marks.iter().any(|mark| mark.matches(&meta, text));
        let (kind, content) = match session_update.as_str() {
            "agent_message_chunk" => (OutputKind::AnswerText, text),
            "agent_thought_chunk" => (OutputKind::ThoughtText, text),
            "tool_call" if title.is_some() => (OutputKind::ToolCall, tool_call_id),
            "user_message_chunk" if !is_marked(&text) => return Self::UserEcho(text),
            _ => return Self::Other,
        };
        if content.is_empty() {
            Self::Other
        } else if is_marked(&content) {
            Self::Local(content)
        } else {
            Self::Output { kind, content }
        }
    }
}
