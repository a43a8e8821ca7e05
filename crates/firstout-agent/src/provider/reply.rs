//! Assembles the model's reply from streamed chunks. No I/O.

use serde_json::Value;

pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_CALLS: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Delta {
    Text(String),
    Reasoning(String),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Call {
    index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    /// What came as `reasoning_content`. Servers that use this name expect it back beside a tool call.
    pub(crate) reasoning_content: String,
    pub(crate) calls: Vec<Call>,
    pub(crate) finish_reason: Option<String>,
    bytes: usize,
}

impl Reply {
    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Takes one event's JSON. Servers differ in which fields they omit or set to null, so absent and null are alike.
    pub(super) fn absorb(&mut self, data: &str, deltas: &mut Vec<Delta>) -> Result<(), String> {
        let chunk: Value = serde_json::from_str(data).map_err(|error| format!("an event is not JSON ({error})"))?;
        if !chunk["error"].is_null() {
            return Err(error_text(&chunk));
        }
        let choice = &chunk["choices"][0];
        let delta = &choice["delta"];
        if let Some(reasoning) = self.piece(&delta["reasoning_content"]) {
            self.reasoning_content.push_str(reasoning);
            deltas.push(Delta::Reasoning(reasoning.into()));
        } else if let Some(reasoning) = self.piece(&delta["reasoning"]) {
            deltas.push(Delta::Reasoning(reasoning.into()));
        }
        if let Some(text) = self.piece(&delta["content"]).or_else(|| self.piece(&delta["refusal"])) {
            self.text.push_str(text);
            deltas.push(Delta::Text(text.into()));
        }
        for part in delta["tool_calls"].as_array().into_iter().flatten() {
            self.absorb_call(part)?;
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.into());
        }
        if self.bytes > MAX_REPLY_BYTES { Err(too_long()) } else { Ok(()) }
    }

    fn absorb_call(&mut self, part: &Value) -> Result<(), String> {
        let (index, id) = (part["index"].as_u64(), self.piece(&part["id"]));
        let (name, arguments) = (self.piece(&part["function"]["name"]), self.piece(&part["function"]["arguments"]));
        // Some servers give every call the same index, or none; a new id beside a name then starts the next.
        let known = self.calls.iter().rposition(|call| call.index == index);
        let known = known.filter(|&at| name.is_none() || id.is_none_or(|id| id == self.calls[at].id));
        if known.is_none() && self.calls.len() == MAX_CALLS {
            return Err(format!("the answer has more than {MAX_CALLS} tool calls"));
        }
        let at = known.unwrap_or_else(|| {
            self.calls.push(Call { index, id: id.unwrap_or_default().into(), ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if let Some(name) = name {
            name.clone_into(&mut call.name);
        }
        call.arguments.push_str(arguments.unwrap_or_default());
        Ok(())
    }

    /// The text of `value`, if it has any, counted against the limit.
    fn piece<'a>(&mut self, value: &'a Value) -> Option<&'a str> {
        value.as_str().filter(|text| !text.is_empty()).inspect(|text| self.bytes += text.len())
    }
}

pub(super) fn too_long() -> String {
    format!("the answer is longer than the limit of {} MiB", MAX_REPLY_BYTES >> 20)
}

/// The message in an error body, wherever this server puts it.
pub(super) fn error_text(body: &Value) -> String {
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    places.into_iter().find_map(Value::as_str).map_or_else(|| body.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assemble(parts: impl IntoIterator<Item = Value>) -> Result<(Reply, Vec<Delta>), String> {
        let (mut reply, mut deltas) = (Reply::default(), Vec::new());
        for delta in parts {
            reply.absorb(&json!({ "choices": [{ "delta": delta }] }).to_string(), &mut deltas)?;
        }
        Ok((reply, deltas))
    }

    fn calls(parts: &[Value]) -> Vec<String> {
        let (reply, _) = assemble(parts.iter().map(|part| json!({ "tool_calls": [part] }))).unwrap();
        reply.calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments)).collect()
    }

    #[test]
    fn reasoning_comes_under_either_name_and_only_once() {
        let (_, deltas) = assemble([
            json!({ "role": "assistant", "content": null }),
            json!({ "reasoning": "a" }),
            json!({ "reasoning_content": "b", "reasoning": "b", "content": "" }),
            json!({ "content": "c", "tool_calls": null }),
        ])
        .unwrap();
        assert_eq!(deltas, [Delta::Reasoning("a".into()), Delta::Reasoning("b".into()), Delta::Text("c".into())]);
    }

    #[test]
    fn interleaved_calls_are_joined_by_index() {
        let parts = [
            json!({ "index": 0, "id": "a", "function": { "name": "search", "arguments": "{" } }),
            json!({ "index": 1, "id": "b", "function": { "name": "read_file", "arguments": "[" } }),
            json!({ "index": 0, "id": "", "function": { "arguments": "}" } }),
            json!({ "index": 1, "id": "b", "function": { "name": "read_file", "arguments": "]" } }),
        ];
        assert_eq!(calls(&parts), ["a search {}", "b read_file []"]);
    }

    #[test]
    fn calls_without_an_index_are_told_apart_by_id() {
        let parts = ["a", "b"].map(|id| json!({ "id": id, "function": { "name": "search", "arguments": "{}" } }));
        assert_eq!(calls(&parts), ["a search {}", "b search {}"]);
    }

    #[test]
    fn an_endless_reply_meets_a_limit() {
        let text = std::iter::repeat(json!({ "content": "x".repeat(1 << 20) }));
        assert_eq!(assemble(text).unwrap_err(), too_long());
        let calls = (0..u64::MAX).map(|index| json!({ "tool_calls": [{ "index": index }] }));
        assert!(assemble(calls).unwrap_err().contains("128 tool calls"));
    }
}
