//! The agent's side of a Provider request.

use std::io::{self, BufRead};

use serde_json::{Value, json};
use testkit::ProviderCall;

use crate::call::Call;

/// Where chat completions (streamed or not), Responses, Messages and Gemini put a piece of the answer.
const TEXT_POINTERS: [&str; 5] = [
    "/choices/0/delta/content",
    "/choices/0/message/content",
    "/delta",
    "/delta/text",
    "/candidates/0/content/parts/0/text",
];

pub(crate) fn base_url() -> Option<String> {
    std::env::var("OPENAI_BASE_URL").ok()
}

/// A failure fails the request being served, unless the call is silent.
pub(crate) fn call(call: &mut Call, request: &ProviderCall) {
    if let Err(error) = exchange(call, request) {
        call.answer = error.to_string();
        if !request.silent {
            call.reply(Err(json!({"code": -32603, "message": format!("the Provider failed: {error}")})));
        }
    }
}

fn exchange(call: &mut Call, request: &ProviderCall) -> io::Result<()> {
    let base = base_url().ok_or(io::Error::other("OPENAI_BASE_URL is not set"))?;
    let base = base.trim_start_matches("http://").trim_end_matches('/');
    let (address, prefix) = base.split_at(base.find('/').unwrap_or(base.len()));
    let path = request.path.as_ref().map_or_else(|| format!("{prefix}/chat/completions"), |path| call.expand(path));
    let mut body = json!({
        "model": call.expand("{{env:OPENAI_MODEL}}"),
        "stream": true,
        "messages": [{"role": "user", "content": call.prompt()}],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}],
    });
    let fields = body.as_object_mut().unwrap();
    fields.extend(call.expand_json(&request.body).as_object().cloned().unwrap_or_default());
    fields.retain(|_, value| !value.is_null());

    let key = call.expand("{{env:OPENAI_API_KEY}}");
    let (status, reader) = testkit::http::post(address, &path, &key, &body.to_string())?;
    if status != 200 {
        return Err(io::Error::other(format!("HTTP {status}: {}", io::read_to_string(reader)?)));
    }
    call.answer.clear();
    for line in reader.lines() {
        let event: Value = serde_json::from_str(line?.trim_start_matches("data:")).unwrap_or_default();
        let text = TEXT_POINTERS.iter().find_map(|pointer| event.pointer(pointer)?.as_str()).unwrap_or_default();
        if !request.silent && !text.is_empty() {
            call.send(call.chunk_frame(text));
        }
        call.answer.push_str(text);
    }
    Ok(())
}
