//! What the user is told when the client, the settings or the Provider are at fault.

use std::io::{BufReader, Write};
use std::net::TcpListener;

use serde_json::json;
use testkit::http::{EVENT_STREAM_HEAD, Request};
use testkit::{MockProvider, ProviderReply};

use crate::client::{Answer, Client, Tree, command, history, model};

/// One prompt against a server that sends `response`, a byte at a time, and hangs up.
fn answered_with(response: String) -> Answer {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = Client::start(&mut command(&format!("http://{}", listener.local_addr().unwrap())));
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        stream.set_nodelay(true)?;
        Request::read(&mut BufReader::new(&stream))?;
        response.bytes().try_for_each(|byte| stream.write_all(&[byte]))
    });
    let tree = Tree::new(&[]);
    let session = client.new_session(&tree.path("work"));
    client.prompt(&session, "hi")
}

fn streamed(events: &str) -> Answer {
    answered_with(format!("{EVENT_STREAM_HEAD}\r\n{events}"))
}

#[test]
fn a_refusal_is_explained_without_the_key_and_spoils_no_later_turn() {
    let (model, tree) = (model(), Tree::new(&[]));
    let mut client = Client::start(command(&model.base_url()).env("OPENAI_API_KEY", "sk-very-secret"));
    let session = client.new_session(&tree.path("work"));
    for (reply, expected) in [
        (r#"401 {"error":{"message":"Bad key sk-very-secret"}}"#, "check OPENAI_API_KEY (HTTP 401): Bad key [key]"),
        (r#"404 {"error":"no model"}"#, "check OPENAI_BASE_URL and OPENAI_MODEL (HTTP 404): no model"),
        ("429 slow\u{1b}down", "or the quota is used up (HTTP 429): slow down"),
        ("502 <html>Bad gateway</html>", "failed (HTTP 502)."),
    ] {
        let answer = client.prompt(&session, &format!("status {reply}"));
        assert!(answer.error().ends_with(expected), "{}", answer.error());
    }
    client.prompt(&session, "fine");
    assert_eq!(history(&model), ["user: fine"]);
}

#[test]
fn a_server_that_hangs_up_or_is_no_provider_is_named() {
    assert!(answered_with(String::new()).error().contains("The Provider at http://127.0.0.1:"));
    let page = answered_with("HTTP/1.1 200 OK\r\ncontent-type: text/html\r\n\r\n<html>".into());
    assert!(page.error().contains("sent a web page"), "{}", page.error());
}

#[test]
fn a_broken_stream_is_an_error_and_not_a_short_answer() {
    let half = "data: {\"choices\":[{\"delta\":{\"content\":\"half\"}}]}\n\n";
    assert!(streamed(half).error().contains("stopped before the answer was complete"));
    assert!(
        streamed(&format!("{half}data: {{\"error\":{{\"message\":\"overloaded\"}}}}\n\n"))
            .error()
            .ends_with("overloaded")
    );
    assert!(streamed("data: [DONE]\n\n").error().contains("sent an empty answer"));
    assert!(streamed("").error().contains("sent no streamed answer"));
    assert!(streamed(r#"{"error":{"message":"no credit"}}"#).error().ends_with("failed: no credit"));
    let named = streamed(&format!("{half}event: error\ndata: {{\"message\":\"gone\"}}\n\ndata: [DONE]\n\n"));
    assert!(named.error().ends_with("failed: gone"));
    assert!(streamed("data: {oops\n\n").error().contains("not JSON"));
}

#[test]
fn crlf_comments_and_a_missing_done_change_nothing() {
    for (finish, stop) in [("stop", "end_turn"), ("length", "max_tokens"), ("content_filter", "refusal")] {
        let chunk = json!({ "choices": [{ "delta": { "content": "é🦀" }, "finish_reason": finish }] });
        let answer = streamed(&format!("\u{FEFF}: ping\r\n\r\ndata: {chunk}\r\n\r\ndata: {{\"choices\":[]}}\r\n\r\n"));
        assert_eq!((answer.stop_reason(), &*answer.text("agent_message_chunk")), (stop, "é🦀"));
    }
}

#[test]
fn a_model_that_never_stops_calling_tools_meets_a_limit() {
    let call = json!({ "tool_calls": [{ "function": { "name": "read_file", "arguments": r#"{"path":"."}"# } }] });
    let (model, tree) = (MockProvider::start(move |_| ProviderReply::Deltas(vec![call.clone()])), Tree::new(&[]));
    let mut client = Client::of(&model);
    let session = client.new_session(&tree.path("work"));
    assert_eq!(client.prompt(&session, "hi").stop_reason(), "max_turn_requests");
    assert_eq!(model.requests().len(), 50);
}

#[test]
fn missing_settings_fail_the_session_and_missing_certificates_the_prompt() {
    let (model, tree) = (model(), Tree::new(&[]));
    let answer =
        Client::start(&mut command("")).call("session/new", &json!({ "cwd": tree.path("work"), "mcpServers": [] }));
    assert!(answer.error().contains("OPENAI_BASE_URL"));

    for (scheme, works) in [("http:", true), ("https:", false)] {
        let mut agent = command(&model.base_url().replace("http:", scheme));
        let mut client = Client::start(agent.env("SSL_CERT_FILE", tree.path("absent.pem")));
        let session = client.new_session(&tree.path("work"));
        let response = client.prompt(&session, "hi").response.to_string();
        assert!(response.contains(if works { "end_turn" } else { "Cannot set up a client" }), "{response}");
    }
}

#[test]
fn bad_requests_are_refused_one_by_one_with_their_ids() {
    let (model, tree) = (model(), Tree::new(&[("work/file", "")]));
    let mut client = Client::of(&model);
    for (line, id, code) in [
        ("not json", json!(null), -32700),
        ("[]", json!(null), -32600),
        (r#"{"jsonrpc":"2.0","id":0,"method":"session/load"}"#, json!(0), -32601),
        (r#"{"jsonrpc":"2.0","id":"1","method":"session/new"}"#, json!("1"), -32602),
    ] {
        client.write(line);
        let response = client.read();
        assert_eq!((&response["id"], &response["error"]["code"]), (&id, &json!(code)));
    }
    let answer = client.call("session/new", &json!({ "cwd": tree.path("work/file"), "mcpServers": [] }));
    assert!(answer.error().ends_with("not a directory"), "{}", answer.error());
    let session = client.new_session(&tree.path("work"));
    let image = json!({ "sessionId": session, "prompt": [{ "type": "image", "data": "", "mimeType": "image/png" }] });
    assert!(client.call("session/prompt", &image).error().contains("no images"));
    assert_eq!(client.prompt(&session, "hi").stop_reason(), "end_turn");
}
