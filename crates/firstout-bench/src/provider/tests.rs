//! The fake Provider over a real socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use firstout_results::{EXPECTED_ANSWER, Protocol, Timeouts};
use firstout_targets::Settings;
use serde_json::{Value, json};

use super::{Provider, Rules};

const PACE_MS: u64 = 40;

fn provider() -> Provider {
    let protocol = Protocol { provider_pace_ms: Some(PACE_MS), ..Protocol::new(0, Timeouts::new(None)) };
    let provider = Provider::start(Rules::new(&Settings::default(), false), &protocol).unwrap();
    provider.ledger.expect("P", None);
    provider
}

/// The status, and the body still to be read.
fn send(provider: &Provider, line: &str, headers: &str, body: &[u8]) -> (u16, impl BufRead + use<>) {
    let mut socket = TcpStream::connect(provider.url.trim_start_matches("http://")).unwrap();
    write!(socket, "{line} HTTP/1.1\r\nHost: x\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).unwrap();
    socket.write_all(body).unwrap();
    let mut reader = BufReader::new(socket);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    (head[0][9..12].parse().unwrap(), reader)
}

fn question(stream: bool) -> Vec<u8> {
    json!({ "stream": stream, "messages": [{ "role": "user", "content": "P" }] }).to_string().into()
}

fn ms_since_ready(provider: &Provider) -> u128 {
    provider.ledger.turn().ready.unwrap().elapsed().as_millis()
}

#[test]
fn each_later_word_waits_for_its_turn() {
    let provider = provider();
    let lines = send(&provider, "POST /v1/chat/completions", "", &question(true)).1.lines().map(Result::unwrap);
    let words: Vec<_> = lines.filter(|line| line.contains("\"content\"")).map(|_| ms_since_ready(&provider)).collect();
    assert!(words.len() == 3 && words[1] >= PACE_MS.into() && words[2] >= (2 * PACE_MS).into(), "{words:?}");
}

#[test]
fn a_request_that_does_not_stream_is_measured_and_waits_for_the_last_word() {
    let provider = provider();
    let whole: Value =
        serde_json::from_reader(send(&provider, "POST /v1/chat/completions", "", &question(false)).1).unwrap();
    assert_eq!(whole["choices"][0]["message"]["content"], EXPECTED_ANSWER);
    assert!(ms_since_ready(&provider) >= (2 * PACE_MS).into() && provider.ledger.violation().is_none());
}

#[test]
fn a_compressed_request_is_read_and_a_damaged_one_is_named() {
    let provider = provider();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&question(true)).unwrap();
    let post = |body: &[u8]| send(&provider, "POST /v1/responses", "Content-Encoding: gzip\r\n", body).0;
    assert_eq!((post(&encoder.finish().unwrap()), provider.ledger.violation()), (200, None));
    assert_eq!(post(b"{}"), 400);
    assert!(provider.ledger.violation().unwrap().message.shared().contains("Content-Encoding"));
}

#[test]
fn an_upgrade_and_the_list_of_models_need_no_declaration() {
    let provider = provider();
    assert_eq!(send(&provider, "GET /v1/responses", "Connection: Upgrade\r\nUpgrade: websocket\r\n", b"").0, 426);
    let get = |line| serde_json::from_reader::<_, Value>(send(&provider, line, "", b"").1).unwrap();
    assert_eq!(get("GET /v1/models?limit=9")["data"][0]["id"], "fake-model");
    assert_eq!(get("GET /v1beta/models")["models"][0]["name"], "models/fake-model");
    assert_eq!(get("GET /v1/models/fake-model")["id"], "fake-model");
    assert_eq!(provider.ledger.turn().side_names, ["websocket", "models", "models", "models"]);
    assert_eq!(provider.ledger.violation(), None);
}

#[test]
fn a_forced_tool_is_called_with_arguments_that_fit() {
    let schema = json!({ "type": "object", "required": ["n"], "properties": { "n": { "type": "integer" } } });
    let tools =
        |describe: &dyn Fn(&str) -> Value| json!([describe("shell"), describe("final_answer"), describe("title")]);
    let flat = |key: &'static str| tools(&|name| json!({ "type": "function", "name": name, key: schema }));
    let chat = tools(&|name| json!({ "type": "function", "function": { "name": name, "parameters": schema } }));
    let title = json!({ "type": "function", "function": { "name": "title" } });
    let gemini = json!({ "functionCallingConfig": { "mode": "ANY", "allowedFunctionNames": ["title"] } });
    let chat_call = "/choices/0/message/tool_calls/0/function";
    for (route, body, place, arguments, name) in [
        ("chat/completions", json!({ "tools": chat, "tool_choice": title }), chat_call, "arguments", "title"),
        (
            "chat/completions",
            json!({ "tools": chat, "tool_choice": "required" }),
            chat_call,
            "arguments",
            "final_answer",
        ),
        (
            "responses",
            json!({ "tools": flat("parameters"), "tool_choice": { "type": "function", "name": "title" } }),
            "/output/0",
            "arguments",
            "title",
        ),
        (
            "messages",
            json!({ "tools": flat("input_schema"), "tool_choice": { "type": "tool", "name": "title" } }),
            "/content/0",
            "input",
            "title",
        ),
        (
            "models/m:generateContent",
            json!({ "tools": [{ "functionDeclarations": flat("parameters") }], "toolConfig": gemini }),
            "/candidates/0/content/parts/0/functionCall",
            "args",
            "title",
        ),
    ] {
        let provider = provider();
        let reply: Value =
            serde_json::from_reader(send(&provider, &format!("POST /v1/{route}"), "", body.to_string().as_bytes()).1)
                .unwrap();
        let call = reply.pointer(place).unwrap_or_else(|| panic!("{reply}"));
        let given = call[arguments].as_str().map_or(call[arguments].to_string(), String::from);
        assert_eq!((&call["name"], given.as_str()), (&json!(name), r#"{"n":1}"#));
    }
}
