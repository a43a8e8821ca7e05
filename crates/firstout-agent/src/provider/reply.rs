//! Assembles the model's reply from streamed chunks, and the message that stands for it in later requests. No I/O.

use serde_json::{Map, Value, json};

use super::attached::{append, merge, push_block};
use super::error::ReplyError;

pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_CALLS: usize = 128;
/// The names that endpoints give to reasoning as plain text. Some send it under two at once.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// A field of the message goes back if its name has one of these. The others are a stream's bookkeeping, such as
/// Groq's `channel`, and strict endpoints refuse a request that holds them.
const RETURNED_NAMES: [&str; 6] = ["reasoning", "thinking", "thought", "signature", "encrypted", "extra_content"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Delta {
    Text(String),
    Reasoning(String),
}

/// Why the model stopped, where that was not a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finish {
    Complete,
    TokenLimit,
    Filtered,
}

impl Finish {
    /// Servers have many words for an ordinary end (`stop`, `eos`, `end_turn`), so an unknown one counts as that.
    fn parse(reason: &str) -> Result<Self, String> {
        // Gemini adds its own reason, as in `content_filter: PROHIBITED_CONTENT`.
        match reason.split(':').next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "length" | "max_tokens" | "model_length" | "model_context_window_exceeded" => Ok(Self::TokenLimit),
            "content_filter" | "refusal" | "sensitive" => Ok(Self::Filtered),
            "error"
            | "network_error"
            | "abort"
            | "insufficient_system_resource"
            | "function_call_filter"
            | "malformed_function_call" => Err(format!("the answer ended with the reason {reason:?}")),
            _ => Ok(Self::Complete),
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Call {
    index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
    /// What else the endpoint put on the call, such as a thought signature, and on its `function`.
    attached: Map<String, Value>,
    attached_to_function: Map<String, Value>,
}

impl Call {
    fn to_json(&self) -> Value {
        // Servers parse the arguments in the history again, and fail the whole request on ones that are no object.
        let valid = serde_json::from_str::<Value>(&self.arguments).is_ok_and(|value| value.is_object());
        let function = json!({ "name": self.name, "arguments": if valid { &self.arguments } else { "{}" } });
        let function = with_fields(function, &self.attached_to_function);
        with_fields(json!({ "id": self.id, "type": "function", "function": function }), &self.attached)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    /// The content as a list of parts, whichever way it arrived.
    parts: Vec<Value>,
    /// The fields that go back beside the content.
    attached: Map<String, Value>,
    pub(crate) calls: Vec<Call>,
    pub(crate) finish: Option<Finish>,
    bytes: usize,
}

impl Reply {
    /// Whether there is something to show for the request. Reasoning alone answers nothing.
    pub(super) fn has_answer(&self) -> bool {
        !self.calls.is_empty() || !self.text().trim().is_empty()
    }

    /// The assistant's message of a whole reply.
    pub(crate) fn message(&self) -> Value {
        let is_plain = |part: &Value| part["type"] == "text" && part.as_object().is_some_and(|part| part.len() == 2);
        // Not every endpoint takes a list, so only content that needs one has one.
        let content = if self.parts.iter().all(is_plain) {
            json!(Some(self.text()).filter(|text| !text.is_empty()))
        } else {
            json!(self.parts)
        };
        let mut message = json!({ "role": "assistant", "content": content });
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(Call::to_json).collect();
        }
        with_fields(message, &self.attached)
    }

    /// The assistant's message of a reply that was cut short, with `placeholder` if no text had come. It leaves out
    /// calls, which would need results, and blocks, which may lack their signatures.
    pub(crate) fn partial_message(&self, placeholder: &str) -> Value {
        let text = self.text();
        let message =
            json!({ "role": "assistant", "content": if text.trim().is_empty() { placeholder } else { &text } });
        let is_plain =
            |(name, value): &(&String, &Value)| REASONING_FIELDS.contains(&name.as_str()) && value.is_string();
        with_fields(message, self.attached.iter().filter(is_plain))
    }

    fn text(&self) -> String {
        self.parts.iter().filter_map(answer_in).collect()
    }

    /// Takes one event's JSON. Servers differ in which fields they omit or set to null, so absent and null are alike.
    pub(super) fn absorb(&mut self, data: &str, deltas: &mut Vec<Delta>) -> Result<(), ReplyError> {
        let chunk: Value = serde_json::from_str(data).map_err(|error| format!("an event is not JSON ({error})"))?;
        if let Some(error) = ReplyError::in_event(&chunk) {
            return Err(error);
        }
        let choice = &chunk["choices"][0];
        let delta = &choice["delta"];
        deltas.extend(reasoning_beside_content(delta).map(Delta::Reasoning));
        for (name, value) in fields(delta) {
            if REASONING_FIELDS.contains(&name.as_str()) {
                append(&mut self.attached, name, value, &mut self.bytes);
            } else if RETURNED_NAMES.iter().any(|word| name.to_ascii_lowercase().contains(word)) {
                merge(&mut self.attached, name, value, &mut self.bytes);
            }
        }
        for part in items(&delta["content"]).iter().chain(items(&delta["refusal"])) {
            self.absorb_part(part, deltas);
        }
        for part in items(&delta["tool_calls"]) {
            self.absorb_call(part)?;
        }
        if let Some(reason) = text_of(&choice["finish_reason"]) {
            self.finish = Some(Finish::parse(reason)?);
        }
        if self.bytes > MAX_REPLY_BYTES { Err(too_long().into()) } else { Ok(()) }
    }

    fn absorb_part(&mut self, part: &Value, deltas: &mut Vec<Delta>) {
        if let Some(text) = text_of(part).or_else(|| text_of(&part["refusal"])) {
            return self.absorb_part(&json!({ "type": "text", "text": text }), deltas);
        }
        // Endpoints refuse an empty text part in a request.
        if !part.is_object() || *part == json!({ "type": "text", "text": "" }) {
            return;
        }
        if is_reasoning(part) {
            deltas.extend(reasoning_in(part).map(Delta::Reasoning));
        } else if let Some(text) = answer_in(part) {
            deltas.push(Delta::Text(text.into()));
        }
        push_block(&mut self.parts, part, &mut self.bytes);
    }

    fn absorb_call(&mut self, part: &Value) -> Result<(), String> {
        let function = &part["function"];
        let (index, id, name) = (part["index"].as_u64(), text_of(&part["id"]), text_of(&function["name"]));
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
        let arguments = match &function["arguments"] {
            object @ Value::Object(_) => object.to_string(),
            text => text.as_str().unwrap_or_default().into(),
        };
        call.arguments.push_str(&arguments);
        self.bytes += arguments.len() + [id, name].into_iter().flatten().map(str::len).sum::<usize>();
        for (name, value) in fields(part).filter(|(name, _)| !matches!(&***name, "index" | "id" | "type" | "function"))
        {
            merge(&mut call.attached, name, value, &mut self.bytes);
        }
        for (name, value) in fields(function).filter(|(name, _)| !matches!(&***name, "name" | "arguments")) {
            merge(&mut call.attached_to_function, name, value, &mut self.bytes);
        }
        Ok(())
    }
}

pub(super) fn too_long() -> String {
    format!("the answer is longer than the limit of {} MiB", MAX_REPLY_BYTES >> 20)
}

/// The reasoning in a delta's own fields, once, however many of them repeat it.
fn reasoning_beside_content(delta: &Value) -> Option<String> {
    let mut names = REASONING_FIELDS.into_iter().chain(["reasoning_details"]);
    names.find_map(|name| reasoning_in(&delta[name]))
}

/// The words in reasoning, which is text, a block or a list of either. Blocks nest, as Mistral's `thinking` does.
fn reasoning_in(value: &Value) -> Option<String> {
    let words = match value {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(reasoning_in).collect(),
        Value::Object(_) => ["text", "thinking", "summary"].into_iter().find_map(|name| reasoning_in(&value[name]))?,
        _ => return None,
    };
    Some(words).filter(|words| !words.is_empty())
}

fn is_reasoning(part: &Value) -> bool {
    part["type"].as_str().is_some_and(|kind| kind.contains("thinking") || kind.contains("reasoning"))
}

fn answer_in(part: &Value) -> Option<&str> {
    text_of(&part["text"]).filter(|_| !is_reasoning(part))
}

fn text_of(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The items of a list. Any other value but null is a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn with_fields<'a>(mut object: Value, fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Value {
    for (name, value) in fields {
        object[name] = value.clone();
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assemble(parts: impl IntoIterator<Item = Value>) -> Result<(Reply, Vec<Delta>), String> {
        let (mut reply, mut deltas) = (Reply::default(), Vec::new());
        for delta in parts {
            reply
                .absorb(&json!({ "choices": [{ "delta": delta }] }).to_string(), &mut deltas)
                .map_err(|error| error.detail)?;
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
    fn arguments_may_arrive_as_an_object() {
        let part = json!({ "id": "a", "function": { "name": "search", "arguments": { "pattern": "x" } } });
        assert_eq!(calls(&[part]), [r#"a search {"pattern":"x"}"#]);
    }

    #[test]
    fn parts_of_every_shape_are_shown_as_answer_or_as_reasoning() {
        let (_, deltas) = assemble([
            json!({ "content": [{ "type": "thinking", "thinking": "a" }, { "type": "redacted_thinking" }] }),
            json!({ "content": [{ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "b" }] }] }),
            json!({ "content": { "type": "reasoning", "text": "c" } }),
            json!({ "reasoning_details": [{ "type": "reasoning.summary", "summary": "d" }] }),
            json!({ "content": ["e", { "type": "reference" }, { "type": "refusal", "refusal": "f" }, 7] }),
        ])
        .unwrap();
        assert_eq!(deltas[..4], ["a", "b", "c", "d"].map(|text| Delta::Reasoning(text.into())));
        assert_eq!(deltas[4..], ["e", "f"].map(|text| Delta::Text(text.into())));
    }

    #[test]
    fn an_endless_reply_meets_a_limit() {
        let text = std::iter::repeat(json!({ "content": "x".repeat(1 << 20) }));
        assert_eq!(assemble(text).unwrap_err(), too_long());
        let blocks = std::iter::repeat(json!({ "reasoning_details": vec![json!({}); 10_000] }));
        assert_eq!(assemble(blocks).unwrap_err(), too_long());
        let marks = (0..u64::MAX).map(|name| json!({ "tool_calls": [{ name.to_string(): "x".repeat(1 << 20) }] }));
        assert_eq!(assemble(marks).unwrap_err(), too_long());
        let calls = (0..u64::MAX).map(|index| json!({ "tool_calls": [{ "index": index }] }));
        assert!(assemble(calls).unwrap_err().contains("128 tool calls"));
    }
}
