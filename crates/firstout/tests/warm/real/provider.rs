//! A Provider in the four dialects of the real agents, which keeps every request.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use testkit::http::{EVENT_STREAM_HEAD, Request, respond};

/// Only a request that offers tools gets it: the others are for titles and routing.
pub(crate) const ANSWER: &str = "the-models-answer";
const DELAY: Duration = Duration::from_millis(50);

pub(crate) struct Provider {
    pub(crate) url: String,
    /// Path and body of each request with tools.
    pub(crate) requests: Arc<Mutex<Vec<String>>>,
}

impl Provider {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&provider.requests);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let requests = Arc::clone(&requests);
                std::thread::spawn(move || serve(&stream, &requests));
            }
        });
        provider
    }
}

fn serve(mut stream: &TcpStream, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Request { path, body, .. } = Request::read(&mut BufReader::new(stream))?;
    // For some models codex lists its tools in the input. Only its title request asks for a format.
    let is_codex_turn = path.contains("/responses") && body["text"]["format"].is_null();
    let text = if is_codex_turn || body["tools"].get(0).is_some() {
        requests.lock().unwrap().push(format!("{path} {body}"));
        ANSWER.into()
    } else {
        side_answer(&body)
    };
    let Some(events) = events(&path, &text) else { return respond(stream, 404, "{}") };
    std::thread::sleep(DELAY);
    if path.contains(":generateContent") {
        return respond(stream, 200, &events[0].to_string());
    }
    let event = |data: &Value| match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    };
    stream.write_all(format!("{EVENT_STREAM_HEAD}\r\n{}", events.iter().map(event).collect::<String>()).as_bytes())
}

/// A request for JSON is retried for seconds unless it gets some.
fn side_answer(body: &Value) -> String {
    let schemas = [&body["generationConfig"]["responseJsonSchema"], &body["output_config"]["format"]["schema"]];
    let value = |field: &Value| match field["enum"].get(0) {
        Some(choice) => choice.clone(),
        None if field["type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("string")) => "side".into(),
        None => 1.into(),
    };
    let fields = schemas.into_iter().filter_map(|schema| schema["properties"].as_object()).flatten();
    Value::Object(fields.map(|(name, field)| (name.clone(), value(field))).collect()).to_string()
}

fn events(path: &str, text: &str) -> Option<Vec<Value>> {
    let usage = json!({"input_tokens": 1, "output_tokens": 1, "total_tokens": 2});
    Some(if path.contains("/chat/completions") {
        let choice = json!({"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": "stop"});
        vec![json!({"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})]
    } else if path.contains("enerateContent") {
        vec![json!({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]})]
    } else if path.contains("/responses") {
        let item = |content| json!({"type": "message", "id": "1", "role": "assistant", "content": content});
        vec![
            json!({"type": "response.output_item.added", "item": item(json!([]))}),
            json!({"type": "response.output_text.delta", "item_id": "1", "delta": text}),
            json!({"type": "response.output_item.done", "item": item(json!([{"type": "output_text", "text": text}]))}),
            json!({"type": "response.completed", "response": {"id": "1", "usage": usage}}),
        ]
    } else if path.contains("/messages") {
        let message =
            json!({"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
        vec![
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]
    } else {
        return None;
    })
}
