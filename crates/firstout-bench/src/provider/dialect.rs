//! Replies in each API's public format. One misformed event makes an agent retry for seconds.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::request::Request;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    ChatCompletions,
    Responses,
    Messages,
    Gemini,
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) content_type: &'static str,
    pub(super) body: String,
}

/// One answer, as a stream and in one piece.
struct Forms {
    events: Vec<Value>,
    whole: Value,
}

/// What every dialect's answer says.
struct Answer<'a> {
    id: String,
    created: u64,
    model: &'a str,
    text: &'a str,
}

impl Dialect {
    pub(super) fn of(path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::ChatCompletions),
            ("/responses", Self::Responses),
            ("/messages", Self::Messages),
            (":streamGenerateContent", Self::Gemini),
            (":generateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| dialect)
    }

    pub(super) fn reply(self, request: &Request, text: &str) -> Reply {
        let answer = Answer {
            id: uuid::Uuid::new_v4().simple().to_string(),
            created: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            model: request.model().unwrap_or_default(),
            text,
        };
        let Forms { events, whole } = match self {
            Self::ChatCompletions => answer.chat(request.body["stream_options"]["include_usage"] == true),
            Self::Responses => answer.responses(),
            Self::Messages => answer.messages(),
            Self::Gemini => answer.gemini(),
        };
        if !request.streams() {
            return Reply::json(200, &whole);
        }
        if self == Self::Gemini && !request.query.split('&').any(|pair| pair == "alt=sse") {
            return Reply::json(200, &events.into());
        }
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let end = (self == Self::ChatCompletions).then(|| "data: [DONE]\n\n".into());
        Reply { status: 200, content_type: "text/event-stream", body: events.iter().map(frame).chain(end).collect() }
    }
}

impl Reply {
    fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json", body: body.to_string() }
    }

    pub(super) fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({ "error": { "type": "invalid_request_error", "code": status, "message": message } }))
    }

    /// For a request that asks no model for text.
    pub(super) fn fixed(request: &Request) -> Self {
        match request.path.rsplit(['/', ':']).next() {
            Some("count_tokens" | "input_tokens") => Self::json(200, &json!({ "input_tokens": 1 })),
            Some("countTokens") => Self::json(200, &json!({ "totalTokens": 1 })),
            Some("models") => Self::json(200, &json!({ "object": "list", "data": [], "models": [] })),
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
        let message = json!({ "role": "assistant", "content": self.text, "refusal": null });
        let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2 });
        let choices = |key: &str, content: &Value, finish: Option<&str>| json!([{ "index": 0, key: content, "logprobs": null, "finish_reason": finish }]);
        let mut events = vec![
            with(&head, json!({ "choices": choices("delta", &message, None) })),
            with(&head, json!({ "choices": choices("delta", &json!({}), Some("stop")) })),
        ];
        events.extend(include_usage.then(|| with(&head, json!({ "choices": [], "usage": usage }))));
        let choices = choices("message", &message, Some("stop"));
        Forms { events, whole: with(&head, json!({ "object": "chat.completion", "choices": choices, "usage": usage })) }
    }

    fn responses(&self) -> Forms {
        let part = |text| json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] });
        let item_id = format!("msg_{}", self.id);
        let opened =
            json!({ "id": item_id, "type": "message", "status": "in_progress", "role": "assistant", "content": [] });
        let item = with(&opened, json!({ "status": "completed", "content": [part(self.text)] }));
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
        let in_part = |event| with(&event, json!({ "item_id": item_id, "output_index": 0, "content_index": 0 }));
        let events = [
            json!({ "type": "response.created", "response": begun }),
            json!({ "type": "response.in_progress", "response": begun }),
            json!({ "type": "response.output_item.added", "output_index": 0, "item": opened }),
            in_part(json!({ "type": "response.content_part.added", "part": part("") })),
            in_part(json!({ "type": "response.output_text.delta", "delta": self.text, "logprobs": [] })),
            in_part(json!({ "type": "response.output_text.done", "text": self.text, "logprobs": [] })),
            in_part(json!({ "type": "response.content_part.done", "part": part(self.text) })),
            json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
            json!({ "type": "response.completed", "response": whole }),
        ];
        let numbered = events.iter().enumerate().map(|(index, event)| with(event, json!({ "sequence_number": index })));
        Forms { events: numbered.collect(), whole }
    }

    fn messages(&self) -> Forms {
        let begun = json!({
            "id": format!("msg_{}", self.id), "type": "message", "role": "assistant", "model": self.model, "content": [],
            "stop_reason": null, "stop_sequence": null, "usage": { "input_tokens": 1, "output_tokens": 1 },
        });
        let ending = json!({ "stop_reason": "end_turn", "stop_sequence": null });
        let events = vec![
            json!({ "type": "message_start", "message": begun }),
            json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
            json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": self.text } }),
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": ending, "usage": { "output_tokens": 1 } }),
            json!({ "type": "message_stop" }),
        ];
        Forms {
            events,
            whole: with(&with(&begun, ending), json!({ "content": [{ "type": "text", "text": self.text }] })),
        }
    }

    fn gemini(&self) -> Forms {
        let content = json!({ "role": "model", "parts": [{ "text": self.text }] });
        let whole = json!({
            "candidates": [{ "content": content, "finishReason": "STOP", "index": 0 }],
            "usageMetadata": { "promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2 },
            "modelVersion": self.model, "responseId": self.id,
        });
        Forms { events: vec![whole.clone()], whole }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(uri: &str, body: &str) -> Reply {
        let request = Request::read("POST", &uri.parse().unwrap(), body.as_bytes());
        request.dialect.map_or_else(|| Reply::fixed(&request), |dialect| dialect.reply(&request, "hi"))
    }

    #[test]
    fn each_dialect_streams_its_text_once_and_ends_properly() {
        for (uri, text_at, ending) in [
            ("/v1/chat/completions", "/choices/0/delta/content", "data: [DONE]"),
            ("/v1/responses", "/delta", "event: response.completed"),
            ("/v1/messages?beta=true", "/delta/text", "event: message_stop"),
            ("/v1beta/models/m:streamGenerateContent?alt=sse", "/candidates/0/content/parts/0/text", "\"STOP\""),
        ] {
            let Reply { body, content_type, .. } = reply(uri, r#"{"stream":true}"#);
            let events =
                body.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
            let text: String = events.filter_map(|event| event.pointer(text_at)?.as_str().map(String::from)).collect();
            assert_eq!((text.as_str(), content_type), ("hi", "text/event-stream"));
            assert!(body.strip_suffix("\n\n").unwrap().rsplit("\n\n").next().unwrap().contains(ending), "{body}");
        }
    }

    #[test]
    fn each_dialect_answers_in_one_piece_too() {
        for (uri, text_at) in [
            ("/v1/chat/completions", "/choices/0/message/content"),
            ("/v1/responses", "/output/0/content/0/text"),
            ("/v1/messages", "/content/0/text"),
            ("/v1beta/models/m:generateContent", "/candidates/0/content/parts/0/text"),
            ("/v1beta/models/m:streamGenerateContent", "/0/candidates/0/content/parts/0/text"),
        ] {
            let whole: Value = serde_json::from_str(&reply(uri, "{}").body).unwrap();
            assert_eq!(whole.pointer(text_at), Some(&"hi".into()), "{uri}");
        }
        assert_eq!([reply("/v1/messages/count_tokens", "").status, reply("/api/hello", "").status], [200, 404]);
    }
}
