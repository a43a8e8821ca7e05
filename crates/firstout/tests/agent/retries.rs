//! Asking a busy or failing Provider again.

use std::time::{Duration, Instant};

use serde_json::json;
use testkit::ProviderReply::{Deltas, Status, Text};
use testkit::wait_until;

use crate::client::{Chat, events, history, refusal};

#[test]
fn a_passing_fault_is_retried_with_the_same_request_and_leaves_no_trace() {
    let begun = json!({ "choices": [{ "delta": { "tool_calls": [{ "function": { "name": "search" } }] } }] });
    for fault in [
        Status(429, "{}".into()),
        refusal(503, "retry-after: soon", "<html>"),
        events(&[begun, json!({ "error": { "code": 502, "message": "upstream" } })]),
    ] {
        let mut chat = Chat::new([fault, Text("done".into())]);
        let answer = chat.prompt("one");
        assert_eq!((answer.stop_reason(), answer.updates.len()), ("end_turn", 1));
        let [first, second] = &chat.model.requests()[..] else { panic!("not two requests") };
        assert_eq!(first.bytes, second.bytes);
    }
}

#[test]
fn a_retry_in_mid_turn_runs_no_tool_twice() {
    let call = json!({ "tool_calls": [{ "function": { "name": "read_file", "arguments": r#"{"path":"."}"# } }] });
    let mut chat = Chat::new([Deltas(vec![call]), refusal(500, "retry-after: 0", ""), Text("done".into())]);
    let answer = chat.prompt("one");
    let calls = answer.updates.iter().filter(|update| update["sessionUpdate"] == "tool_call").count();
    assert_eq!((answer.stop_reason(), calls), ("end_turn", 1));
}

#[test]
fn retries_end_after_five_tries() {
    let mut chat = Chat::new([refusal(529, "retry-after: 0", "overloaded")]);
    let answer = chat.prompt("one");
    assert!(answer.error().starts_with("Gave up after 5 tries."), "{}", answer.error());
    assert_eq!(chat.model.requests().len(), 5);
}

#[test]
fn retry_after_is_waited_for_in_both_forms() {
    let dated = "date: Sun, 06 Nov 1994 08:49:36 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:37 GMT";
    for headers in ["retry-after: 1", dated] {
        let mut chat = Chat::new([refusal(429, headers, ""), Text("done".into())]);
        let start = Instant::now();
        assert_eq!(chat.prompt("one").stop_reason(), "end_turn");
        assert!(start.elapsed() >= Duration::from_secs(1), "{headers}");
    }
}

#[test]
fn what_no_short_wait_can_mend_fails_at_once() {
    let output = json!({ "choices": [{ "delta": { "reasoning": "hm" } }] });
    for (fault, expected) in [
        (refusal(429, "retry-after: 3600", ""), "Try again in 3600 s."),
        (refusal(400, "retry-after: 0", ""), "HTTP 400"),
        (Status(429, r#"{"error":{"message":"pay","code":"insufficient_quota"}}"#.into()), "(HTTP 429): pay"),
        (events(&[output, json!({ "error": { "code": 502, "message": "after output" } })]), "after output"),
    ] {
        let mut chat = Chat::new([fault, Text("done".into())]);
        let answer = chat.prompt("one");
        assert!(answer.error().contains(expected), "{}", answer.error());
        assert_eq!(chat.model.requests().len(), 1);
    }
}

#[test]
fn a_cancel_ends_the_wait() {
    let mut chat = Chat::new([refusal(429, "retry-after: 60", ""), Text("done".into())]);
    chat.client.begin_prompt(&chat.session, "one");
    wait_until("the agent to wait", || chat.client.stderr().contains("Trying again in 60.0 s."));
    chat.client.cancel(&chat.session);
    assert_eq!(chat.client.answer().stop_reason(), "cancelled");
    assert_eq!(chat.model.requests().len(), 1);
    chat.prompt("two");
    assert_eq!(history(&chat.model), ["user: one", "assistant: [interrupted]", "user: two"]);
}
