//! One fixed answer, in each of the four model APIs that the real agents speak.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use testkit::http::{EVENT_STREAM_HEAD, Request, respond};

pub(crate) const ANSWER: &str = "an answer through the daemon";

/// Returns its origin. It listens until the test binary ends.
pub(crate) fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer(&stream));
        }
    });
    origin
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let request = Request::read(&mut BufReader::new(stream))?;
    let Some(events) = events(&request.path) else { return respond(stream, 404, "{}") };
    write!(stream, "{EVENT_STREAM_HEAD}\r\n")?;
    for event in events {
        if let Some(name) = event["type"].as_str() {
            writeln!(stream, "event: {name}")?;
        }
        write!(stream, "data: {event}\n\n")?;
    }
    Ok(())
}

fn events(path: &str) -> Option<Vec<Value>> {
    let usage = json!({"input_tokens": 1, "output_tokens": 1, "total_tokens": 2});
    let item = |content| json!({"type": "message", "id": "m", "role": "assistant", "content": content});
    Some(match path.split('?').next()?.rsplit(['/', ':']).next()? {
        "completions" => {
            let choice =
                json!({"index": 0, "delta": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"});
            vec![json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})]
        }
        "streamGenerateContent" => {
            let content = json!({"role": "model", "parts": [{"text": ANSWER}]});
            vec![json!({"candidates": [{"content": content, "finishReason": "STOP"}]})]
        }
        "responses" => vec![
            json!({"type": "response.output_item.added", "item": item(json!([]))}),
            json!({"type": "response.output_text.delta", "delta": ANSWER}),
            json!({"type": "response.output_item.done", "item": item(json!([{"type": "output_text", "text": ANSWER}]))}),
            json!({"type": "response.completed", "response": {"id": "r", "usage": usage}}),
        ],
        "messages" => {
            let mut message = item(json!([]));
            (message["model"], message["usage"]) = (json!("m"), usage.clone());
            vec![
                json!({"type": "message_start", "message": message}),
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ANSWER}}),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
                json!({"type": "message_stop"}),
            ]
        }
        _ => return None,
    })
}
