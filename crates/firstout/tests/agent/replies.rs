//! The shapes that real endpoints give a reply, and what they expect back.

use serde_json::{Value, json};
use testkit::ProviderReply::{Deltas, Stall, Text};

use crate::client::{Chat, events, history};

/// The first assistant's message, as the latest request repeats it.
fn sent_back(chat: &Chat) -> Value {
    chat.model.requests().pop().unwrap().body["messages"][2].clone()
}

fn finishing(delta: &Value, reason: &str) -> Chat {
    let last = json!({ "choices": [{ "delta": {}, "finish_reason": reason }] });
    Chat::new([events(&[json!({ "choices": [{ "delta": delta }] }), last]), Text("fine".into())])
}

#[test]
fn a_list_of_parts_is_shown_and_goes_back_joined() {
    let text = |text| json!({ "type": "text", "text": text });
    let thinking = |words| json!({ "type": "thinking", "thinking": [text(words)] });
    let mut chat = Chat::new([Deltas(vec![
        json!({ "role": "assistant", "content": "" }),
        json!({ "content": [thinking("Let me")] }),
        json!({ "content": [thinking(" look."), text("Do not")] }),
        json!({ "content": " delete it." }),
    ])]);
    let answer = chat.prompt("one");
    assert_eq!(answer.text("agent_thought_chunk"), "Let me look.");
    assert_eq!((&*answer.text("agent_message_chunk"), answer.stop_reason()), ("Do not delete it.", "end_turn"));
    chat.prompt("two");
    assert_eq!(sent_back(&chat)["content"], json!([thinking("Let me look."), text("Do not delete it.")]));
}

#[test]
fn parts_that_are_only_text_go_back_as_a_string() {
    let mut chat = Chat::new([Deltas(vec![json!({ "content": [{ "type": "text", "text": "ha" }] }); 2])]);
    chat.prompt("one");
    chat.prompt("two");
    assert_eq!(sent_back(&chat), json!({ "role": "assistant", "content": "haha" }));
}

#[test]
fn what_is_attached_to_a_call_goes_back_on_that_call() {
    let function = json!({ "name": "read_file", "arguments": r#"{"path":"."}"# });
    let signature = json!({ "google": { "thought_signature": "c2ln" } });
    let calls = [
        json!({ "index": 0, "id": "a", "function": function }),
        json!({ "index": 1, "id": "b", "function": function, "vendor_mark": "m", "extra_content": null }),
        json!({ "index": 0, "extra_content": signature }),
        json!({ "index": 1, "vendor_mark": "m", "function": { "signature": "f" } }),
    ];
    let mut chat = Chat::new([Deltas(calls.map(|call| json!({ "tool_calls": [call] })).into()), Text("done".into())]);
    assert_eq!(chat.prompt("one").stop_reason(), "end_turn");
    let mut signed_function = function.clone();
    signed_function["signature"] = "f".into();
    let expected = json!([
        { "id": "a", "type": "function", "function": function, "extra_content": signature },
        { "id": "b", "type": "function", "function": signed_function, "vendor_mark": "m" },
    ]);
    assert_eq!(sent_back(&chat)["tool_calls"], expected);
}

#[test]
fn reasoning_goes_back_whole_with_or_without_a_call_and_bookkeeping_does_not() {
    let call = json!({ "id": "a", "type": "function", "function": { "name": "search", "arguments": "{}" } });
    let detail = |text| json!({ "type": "reasoning.text", "index": 0, "text": text });
    let encrypted = json!({ "type": "reasoning.encrypted", "index": 0, "data": "e" });
    let signature = json!({ "google": { "thought_signature": "g" } });
    for ending in [json!({ "content": "so" }), json!({ "content": null, "tool_calls": [call] })] {
        let mut chat = Chat::new([
            Deltas(vec![
                json!({ "reasoning": "a", "reasoning_details": [detail("a")], "channel": "analysis" }),
                json!({ "reasoning": "b", "reasoning_details": [detail("b")], "reasoning_content": "" }),
                json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, "signature": "s" }, encrypted] }),
                json!({ "extra_content": signature, "reasoning_opaque": "o", "reasoning_details": [] }),
                ending.clone(),
            ]),
            Text("done".into()),
        ]);
        assert_eq!(chat.prompt("one").text("agent_thought_chunk"), "ab");
        chat.prompt("two");
        let mut expected = json!({
            "role": "assistant",
            "reasoning": "ab",
            "reasoning_content": "",
            "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": "ab", "signature": "s" }, encrypted],
            "reasoning_opaque": "o",
            "extra_content": signature,
        });
        expected.as_object_mut().unwrap().extend(ending.as_object().unwrap().clone());
        assert_eq!(sent_back(&chat), expected);
    }
}

#[test]
fn a_cancelled_reply_keeps_no_block_that_lacks_its_signature() {
    let delta = json!({ "reasoning_content": "hm", "thinking_blocks": [{ "type": "thinking", "thinking": "hm" }] });
    let mut chat = Chat::new([Stall(vec![delta]), Text("done".into())]);
    chat.client.begin_prompt(&chat.session, "one");
    chat.client.read();
    chat.client.cancel(&chat.session);
    assert_eq!(chat.client.answer().stop_reason(), "cancelled");
    chat.prompt("two");
    assert_eq!(sent_back(&chat), json!({ "role": "assistant", "content": "[interrupted]", "reasoning_content": "hm" }));
}

#[test]
fn an_empty_reply_is_an_error_unless_its_reason_explains_it() {
    for delta in [json!({}), json!({ "content": "\n" }), json!({ "content": [] }), json!({ "reasoning": "hm" })] {
        let mut chat = finishing(&delta, "stop");
        assert!(chat.prompt("one").error().ends_with("sent an empty answer."), "{delta}");
        chat.prompt("two");
        assert_eq!(history(&chat.model), ["user: two"]);
    }
    for (reason, stop) in [("model_length", "max_tokens"), ("content_filter: PROHIBITED_CONTENT", "refusal")] {
        assert_eq!(finishing(&json!({}), reason).prompt("one").stop_reason(), stop);
    }
}

#[test]
fn a_reply_that_finishes_with_a_failure_is_an_error_and_runs_no_tool() {
    let delta = json!({ "content": "half", "tool_calls": [{ "function": { "name": "read_file" } }] });
    for reason in ["error", "insufficient_system_resource", "function_call_filter: MALFORMED_FUNCTION_CALL"] {
        let answer = finishing(&delta, reason).prompt("one");
        assert!(answer.error().contains(reason), "{}", answer.error());
        assert_eq!((&*answer.text("agent_message_chunk"), answer.updates.len()), ("half", 1));
    }
    let choice = json!({ "delta": { "content": "half" }, "finish_reason": "stop", "error": { "message": "gone" } });
    assert!(Chat::new([events(&[json!({ "choices": [choice] })])]).prompt("one").error().ends_with("failed: gone"));
    assert_eq!(finishing(&json!({ "content": "whole" }), "eos").prompt("one").stop_reason(), "end_turn");
}
