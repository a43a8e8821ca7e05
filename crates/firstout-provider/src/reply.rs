//! Replies in each API's public format. One misformed event makes an agent retry for seconds.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::request::{Dialect, Request};

/// What the model says.
#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    /// In the pieces in which it is generated. There is at least one.
    Text(&'a [&'a str]),
    Call {
        name: &'a str,
        arguments: &'a Value,
    },
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) content_type: &'static str,
    /// What is written as each piece is generated. A reply that does not stream is all in the last.
    pub(crate) writes: Vec<String>,
}

/// One answer, as a stream and in one piece.
struct Forms {
    before: Vec<Value>,
    /// One for each piece.
    deltas: Vec<Value>,
    after: Vec<Value>,
    whole: Value,
}

/// What every dialect's answer says.
struct Answer<'a> {
    id: String,
    created: u64,
    model: &'a str,
    content: Content<'a>,
}

impl Dialect {
    pub(crate) fn reply(self, request: &Request, content: Content<'_>) -> Reply {
        let answer = Answer {
            id: uuid::Uuid::new_v4().simple().to_string(),
            created: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            model: request.model().unwrap_or_default(),
            content,
        };
        let Forms { before, deltas, after, whole } = match self {
            Self::ChatCompletions => answer.chat(request.body["stream_options"]["include_usage"] == true),
            Self::Responses => answer.responses(),
            Self::Messages => answer.messages(),
            Self::Gemini => answer.gemini(),
        };
        let mut writes = vec![String::new(); deltas.len()];
        let last = writes.len() - 1;
        if !request.streams() {
            writes[last] = whole.to_string();
            return Reply { status: 200, content_type: "application/json", writes };
        }
        let is_array = self == Self::Gemini && !request.query.split('&').any(|pair| pair == "alt=sse");
        let events = before.into_iter().map(|event| (0, event)).chain(deltas.into_iter().enumerate());
        for (index, (write, mut event)) in events.chain(after.into_iter().map(|event| (last, event))).enumerate() {
            if self == Self::Responses {
                event["sequence_number"] = index.into();
            }
            let framed = match event["type"].as_str() {
                _ if is_array => format!("{}{event}", if index == 0 { '[' } else { ',' }),
                Some(name) => format!("event: {name}\ndata: {event}\n\n"),
                None => format!("data: {event}\n\n"),
            };
            writes[write] += &framed;
        }
        writes[last] += match self {
            Self::ChatCompletions => "data: [DONE]\n\n",
            _ if is_array => "]",
            _ => "",
        };
        Reply { status: 200, content_type: if is_array { "application/json" } else { "text/event-stream" }, writes }
    }
}

impl Reply {
    fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json", writes: vec![body.to_string()] }
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({ "error": { "type": "invalid_request_error", "code": status, "message": message } }))
    }

    /// For a request that asks no model for text.
    pub(crate) fn fixed(request: &Request, model: &str) -> Self {
        // After any other status, Codex tries a WebSocket again for 6 s.
        if request.wants_websocket {
            return Self::error(426, "the fake Provider speaks HTTP only");
        }
        // One entry has the fields of every dialect.
        let entry = |id: &str| {
            json!({
                "id": id, "object": "model", "created": 0, "owned_by": "firstout",
                "type": "model", "display_name": id, "created_at": "1970-01-01T00:00:00Z",
                "name": format!("models/{id}"), "supportedGenerationMethods": ["generateContent", "countTokens"],
            })
        };
        match (request.asks_for_models(), request.path.rsplit(['/', ':']).next()) {
            (Some(""), _) => {
                let list = json!([entry(model)]);
                Self::json(200, &json!({ "object": "list", "data": list, "models": list, "has_more": false }))
            }
            (Some(id), _) => Self::json(200, &entry(id)),
            (_, Some("count_tokens" | "input_tokens")) => Self::json(200, &json!({ "input_tokens": 1 })),
            (_, Some("countTokens")) => Self::json(200, &json!({ "totalTokens": 1 })),
            _ => Self::error(404, "the fake Provider has no such route"),
        }
    }
}

/// `base` with the fields of `more` set.
fn with(base: &Value, more: Value) -> Value {
    let mut merged = base.clone();
    if let (Some(fields), Value::Object(more)) = (merged.as_object_mut(), more) {
        fields.extend(more);
    }
    merged
}

impl Answer<'_> {
    fn chat(&self, include_usage: bool) -> Forms {
        let id = format!("chatcmpl-{}", self.id);
        let head = json!({ "id": id, "object": "chat.completion.chunk", "created": self.created, "model": self.model });
        let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2 });
        let says = |text: Option<&str>| json!({ "role": "assistant", "content": text, "refusal": null });
        let (message, deltas, finish) = match self.content {
            Content::Text(pieces) => {
                let later = pieces[1..].iter().map(|piece| json!({ "content": piece }));
                (says(Some(&pieces.concat())), [says(Some(pieces[0]))].into_iter().chain(later).collect(), "stop")
            }
            Content::Call { name, arguments } => {
                let function = json!({ "name": name, "arguments": arguments.to_string() });
                let call =
                    json!({ "index": 0, "id": format!("call_{}", self.id), "type": "function", "function": function });
                let message = with(&says(None), json!({ "tool_calls": [call] }));
                (message.clone(), vec![message], "tool_calls")
            }
        };
        let chunk = |key: &str, content: &Value, finish: Option<&str>| {
            with(&head, json!({ "choices": [{ "index": 0, key: content, "logprobs": null, "finish_reason": finish }] }))
        };
        let mut after = vec![chunk("delta", &json!({}), Some(finish))];
        if include_usage {
            after.push(with(&head, json!({ "choices": [], "usage": usage })));
        }
        Forms {
            before: Vec::new(),
            deltas: deltas.iter().map(|delta| chunk("delta", delta, None)).collect(),
            after,
            whole: with(
                &chunk("message", &message, Some(finish)),
                json!({ "object": "chat.completion", "usage": usage }),
            ),
        }
    }

    fn responses(&self) -> Forms {
        let item_id = format!("item_{}", self.id);
        let in_item = |event| with(&event, json!({ "item_id": item_id, "output_index": 0 }));
        let (opened, filled, mut before, deltas, mut after) = match self.content {
            Content::Text(pieces) => {
                let part =
                    |text: &str| json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] });
                let in_part = |event| with(&in_item(event), json!({ "content_index": 0 }));
                let delta =
                    |piece| in_part(json!({ "type": "response.output_text.delta", "delta": piece, "logprobs": [] }));
                let text = pieces.concat();
                (
                    json!({ "type": "message", "role": "assistant", "content": [] }),
                    json!({ "content": [part(&text)] }),
                    vec![in_part(json!({ "type": "response.content_part.added", "part": part("") }))],
                    pieces.iter().map(delta).collect(),
                    vec![
                        in_part(json!({ "type": "response.output_text.done", "text": text, "logprobs": [] })),
                        in_part(json!({ "type": "response.content_part.done", "part": part(&text) })),
                    ],
                )
            }
            Content::Call { name, arguments } => {
                let arguments = arguments.to_string();
                (
                    json!({ "type": "function_call", "call_id": format!("call_{}", self.id), "name": name, "arguments": "" }),
                    json!({ "arguments": arguments }),
                    Vec::new(),
                    vec![in_item(json!({ "type": "response.function_call_arguments.delta", "delta": arguments }))],
                    vec![in_item(
                        json!({ "type": "response.function_call_arguments.done", "name": name, "arguments": arguments }),
                    )],
                )
            }
        };
        let opened = with(&opened, json!({ "id": item_id, "status": "in_progress" }));
        let item = with(&with(&opened, filled), json!({ "status": "completed" }));
        let begun = json!({
            "id": format!("resp_{}", self.id), "object": "response", "created_at": self.created, "model": self.model,
            "status": "in_progress", "output": [], "error": null, "incomplete_details": null, "instructions": null,
            "metadata": {}, "parallel_tool_calls": true, "temperature": 1, "top_p": 1, "tool_choice": "auto", "tools": [],
        });
        let usage = json!({
            "input_tokens": 1, "input_tokens_details": { "cached_tokens": 0 },
            "output_tokens": 1, "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": 2,
        });
        let whole = with(&begun, json!({ "status": "completed", "output": [item], "usage": usage }));
        before.splice(
            ..0,
            [
                json!({ "type": "response.created", "response": begun }),
                json!({ "type": "response.in_progress", "response": begun }),
                json!({ "type": "response.output_item.added", "output_index": 0, "item": opened }),
            ],
        );
        after.push(json!({ "type": "response.output_item.done", "output_index": 0, "item": item }));
        after.push(json!({ "type": "response.completed", "response": whole }));
        Forms { before, deltas, after, whole }
    }

    fn messages(&self) -> Forms {
        let begun = json!({
            "id": format!("msg_{}", self.id), "type": "message", "role": "assistant", "model": self.model, "content": [],
            "stop_reason": null, "stop_sequence": null, "usage": { "input_tokens": 1, "output_tokens": 1 },
        });
        let (opened, filled, deltas, reason) = match self.content {
            Content::Text(pieces) => {
                let deltas = pieces.iter().map(|piece| json!({ "type": "text_delta", "text": piece })).collect();
                (json!({ "type": "text", "text": "" }), json!({ "text": pieces.concat() }), deltas, "end_turn")
            }
            Content::Call { name, arguments } => (
                json!({ "type": "tool_use", "id": format!("toolu_{}", self.id), "name": name, "input": {} }),
                json!({ "input": arguments }),
                vec![json!({ "type": "input_json_delta", "partial_json": arguments.to_string() })],
                "tool_use",
            ),
        };
        let ending = json!({ "stop_reason": reason, "stop_sequence": null });
        Forms {
            before: vec![
                json!({ "type": "message_start", "message": begun }),
                json!({ "type": "content_block_start", "index": 0, "content_block": opened }),
            ],
            deltas: deltas
                .iter()
                .map(|delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta }))
                .collect(),
            after: vec![
                json!({ "type": "content_block_stop", "index": 0 }),
                json!({ "type": "message_delta", "delta": ending, "usage": { "output_tokens": 1 } }),
                json!({ "type": "message_stop" }),
            ],
            whole: with(&with(&begun, ending), json!({ "content": [with(&opened, filled)] })),
        }
    }

    fn gemini(&self) -> Forms {
        let response = |part: &Value, is_last: bool| {
            let mut candidate = json!({ "content": { "role": "model", "parts": [part] }, "index": 0 });
            if is_last {
                candidate["finishReason"] = "STOP".into();
            }
            json!({
                "candidates": [candidate],
                "usageMetadata": { "promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2 },
                "modelVersion": self.model, "responseId": self.id,
            })
        };
        let (whole, parts) = match self.content {
            Content::Text(pieces) => {
                (json!({ "text": pieces.concat() }), pieces.iter().map(|piece| json!({ "text": piece })).collect())
            }
            Content::Call { name, arguments } => {
                let call = json!({ "functionCall": { "name": name, "args": arguments } });
                (call.clone(), vec![call])
            }
        };
        let deltas = (1..).zip(&parts).map(|(count, part)| response(part, count == parts.len())).collect();
        Forms { before: Vec::new(), deltas, after: Vec::new(), whole: response(&whole, true) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GEMINI: &str = "/v1beta/models/m:streamGenerateContent";

    fn reply(uri: &str, body: &str, content: Content<'_>) -> Reply {
        let request = Request::read("POST", &uri.parse().unwrap(), body.as_bytes());
        request.dialect.map_or_else(|| Reply::fixed(&request, "m"), |dialect| dialect.reply(&request, content))
    }

    fn strings_at(write: &str, pointer: &str) -> String {
        let events = write.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        events.filter_map(|event| event.pointer(pointer)?.as_str().map(String::from)).collect()
    }

    #[test]
    fn each_dialect_streams_one_piece_a_write_and_ends_properly() {
        for (uri, text_at, ending) in [
            ("/v1/chat/completions", "/choices/0/delta/content", "data: [DONE]"),
            ("/v1/responses", "/delta", "event: response.completed"),
            ("/v1/messages?beta=true", "/delta/text", "event: message_stop"),
            (&format!("{GEMINI}?alt=sse"), "/candidates/0/content/parts/0/text", "\"STOP\""),
        ] {
            let Reply { writes, content_type, .. } = reply(uri, r#"{"stream":true}"#, Content::Text(&["h", "i"]));
            assert_eq!(writes.iter().map(|write| strings_at(write, text_at)).collect::<Vec<_>>(), ["h", "i"]);
            assert!(content_type == "text/event-stream" && !writes[0].contains(ending));
            assert!(writes[1].strip_suffix("\n\n").unwrap().rsplit("\n\n").next().unwrap().contains(ending), "{uri}");
        }
    }

    #[test]
    fn each_dialect_answers_in_one_piece_once_all_is_generated() {
        let whole = |uri, content| serde_json::from_str::<Value>(&reply(uri, "{}", content).writes.concat()).unwrap();
        let call = Content::Call { name: "look", arguments: &json!({}) };
        for (uri, text_at, name_at) in [
            ("/v1/chat/completions", "/choices/0/message/content", "/choices/0/message/tool_calls/0/function/name"),
            ("/v1/responses", "/output/0/content/0/text", "/output/0/name"),
            ("/v1/messages", "/content/0/text", "/content/0/name"),
            (
                "/v1beta/models/m:generateContent",
                "/candidates/0/content/parts/0/text",
                "/candidates/0/content/parts/0/functionCall/name",
            ),
        ] {
            assert_eq!(reply(uri, "{}", Content::Text(&["h", "i"])).writes[0], "");
            assert_eq!(whole(uri, Content::Text(&["h", "i"])).pointer(text_at), Some(&"hi".into()), "{uri}");
            assert_eq!(whole(uri, call).pointer(name_at), Some(&"look".into()), "{uri}");
        }
        assert_eq!(whole(GEMINI, Content::Text(&["h", "i"]))[1]["candidates"][0]["content"]["parts"][0]["text"], "i");
        assert_eq!(["/v1/messages/count_tokens", "/api/hello"].map(|uri| reply(uri, "", call).status), [200, 404]);
    }
}
