//! What is timed as first output, and what never is.

use serde_json::{Value, json};
use testkit::{Script, Step, route};

use crate::lab::{ANSWER, Lab, PROMPT, Run, daemon_saying_first, items, number, over_both_transports, say_first};

/// The real answer comes this long after whatever could be mistaken for it.
const GAP_MS: u32 = 60;

fn chunk(text: &str, meta: &Value) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}, "_meta": meta})
}

/// A turn that sends `decoys` once the Provider has answered, and its answer only later.
fn turn_with(decoys: impl IntoIterator<Item = Step>) -> Vec<Step> {
    let answer = [Step::Sleep(GAP_MS.into()), Step::say("{{answer}}")];
    [Step::side_request(json!({}))].into_iter().chain(decoys).chain(answer).collect()
}

#[track_caller]
fn assert_only_the_answer_was_timed(run: &Run) {
    for session in items(&run.sample()["sessions"]) {
        assert_eq!(session["firstOutput"]["text"], ANSWER);
        assert!(number(&session["timings"]["providerReadyToFirstModelOutputMs"]) >= GAP_MS.into(), "{session}");
    }
}

#[test]
fn text_from_before_the_provider_has_answered_is_local() {
    const WARNING: &str = "Warning: unknown model";
    let agent = Script::new().instead(PROMPT, turn_with([]));
    for script in [agent.clone().before(PROMPT, say_first(WARNING)), daemon_saying_first(WARNING, agent)] {
        let run = Lab::new().measure(script).valid();
        assert_only_the_answer_was_timed(&run);
        assert_eq!(run.sample()["sessions"][0]["diagnostics"]["firstLocalText"], "[redacted]");
        run.says(&[WARNING]);
    }
}

#[test]
fn marked_empty_and_malformed_updates_do_not_count() {
    let compression = "IMPORTANT: This conversation grew. A compressed context will be sent for future messages.";
    let decoys = [
        chunk("", &json!({"usage": {"totalTokens": 3}})),
        chunk("old", &json!({"qwenTranscript": {}})),
        chunk("old", &json!({"qwen.session.recordId": "r1"})),
        chunk("help", &json!({"source": "slash_command"})),
        chunk("done", &json!({"qwenDiscreteMessage": true})),
        chunk(compression, &json!(null)),
        json!({"sessionUpdate": "user_message_chunk", "content": {"type": "text", "text": "me"}}),
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": 7}}),
        json!({"sessionUpdate": "agent_message_chunk"}),
        json!({"sessionUpdate": "tool_call"}),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "call-1", "title": "Look"}),
        json!({"sessionUpdate": "available_commands_update", "availableCommands": []}),
        json!("no object"),
    ];
    for script in over_both_transports(Script::new().instead(PROMPT, turn_with(decoys.map(Step::Update)))) {
        let lab = Lab::new();
        lab.target_with("marked", script, include_str!("../../../firstout-targets/presets/qwen-marks.toml"));
        assert_only_the_answer_was_timed(&lab.run("measure marked.toml --runs 1").valid());
    }
}

#[test]
fn a_target_can_declare_its_own_mark_for_local_text() {
    let lab = Lab::new();
    let notice = Step::Update(chunk("Billing notice", &json!({"vendor": {"kind": "notice"}})));
    let script = Script::new().instead(PROMPT, turn_with([notice]));
    lab.measure(script.clone()).failed_with("wrong_final_text").says(&["local_updates"]);
    lab.target_with("marked", script, "[local_updates.notice]\nmeta = '/vendor/kind'\nequals = 'notice'");
    assert_only_the_answer_was_timed(&lab.run("measure marked.toml --runs 1").valid());
}

#[test]
fn updates_of_another_session_or_from_before_the_prompt_do_not_count() {
    let params = json!({"sessionId": "another", "update": chunk("not yours", &json!(null))});
    let foreign = Step::Send(json!({"jsonrpc": "2.0", "method": "session/update", "params": params}));
    let script = Script::new().before("session/new", [Step::burst(3)]).instead(PROMPT, turn_with([foreign]));
    assert_only_the_answer_was_timed(&Lab::new().measure(script).valid());
}

#[test]
fn replayed_and_unrelated_events_do_not_count() {
    let event =
        |kind: &str, prompt: Value, data: Value| Step::Send(json!({"type": kind, "promptId": prompt, "data": data}));
    let old = json!({"update": chunk("an old answer", &json!(null))});
    let decoys = [
        event("session_update", json!(null), old.clone()),
        event("session_update", json!("another"), old.clone()),
        event("turn_error", json!("another"), json!({"promptId": "{{id}}", "message": "not yours"})),
        // After a restart, a daemon that counts its prompts reuses their ids.
        event("state_resync_required", json!(null), json!({"reason": "epoch_reset"})),
        event("session_update", json!("{{id}}"), old),
        event("turn_complete", json!("{{id}}"), json!({"promptId": "{{id}}", "stopReason": "end_turn"})),
        event("replay_complete", json!(null), json!({"replayedCount": 2})),
    ];
    let end = event("turn_complete", json!("{{id}}"), json!({"promptId": "{{id}}", "stopReason": "end_turn"}));
    let turn = turn_with(decoys).into_iter().chain([end]);
    let script = Script::daemon(Script::new()).instead(route::PROMPT, []).after(route::PROMPT, turn);
    assert_only_the_answer_was_timed(&Lab::new().measure(script).valid());
}

#[test]
fn the_first_piece_of_an_answer_is_timed() {
    let (first, rest) = ANSWER.split_at(1);
    let turn = [Step::side_request(json!({})), Step::say(first), Step::Sleep(GAP_MS.into()), Step::say(rest)];
    let run = Lab::new().measure(Script::new().instead(PROMPT, turn)).valid();
    let session = &run.sample()["sessions"][0];
    assert_eq!((&session["firstOutput"]["text"], &session["finalAnswerText"]), (&json!(first), &json!(ANSWER)));
}
