use firstout_results::FailureCode;
use firstout_results::turn::OutputKind;
use firstout_targets::{LocalUpdate, PRESETS, Settings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// The marks of the `qwen-serve` preset, and one of another vendor.
static MARKS: std::sync::LazyLock<Vec<LocalUpdate>> = std::sync::LazyLock::new(|| {
    let preset = PRESETS.iter().find(|preset| preset.name == "qwen-serve").unwrap();
    let vendor = "[local_updates.vendor]\nmeta = '/vendor/kind'\nequals = 'notice'";
    let settings: Settings = toml::from_str(&format!("{}{vendor}", preset.text)).unwrap();
    settings.local_updates.into_values().collect()
});

fn chunk(kind: &str, text: &str) -> Value {
    json!({ "sessionUpdate": kind, "content": { "type": "text", "text": text } })
}

fn answer(text: &str) -> Value {
    chunk("agent_message_chunk", text)
}

fn marked(meta: Value) -> Value {
    let mut update = answer("local");
    update["_meta"] = meta;
    update
}

fn update(update: &Value) -> Value {
    json!({ "type": "session_update", "promptId": "p", "data": { "update": update } })
}

fn complete() -> Value {
    json!({ "type": "turn_complete", "promptId": "p", "data": { "stopReason": "end_turn" } })
}

/// Event number n arrives at n ms, and the acceptance comes before event number `accepted_at`.
fn feed(mut tracker: Tracker, envelopes: &[Value], accepted_at: usize) -> Tracker {
    let mut stream = DaemonEvents::default();
    for index in 0..=envelopes.len() {
        if index == accepted_at {
            tracker.handle_acceptance("p".into());
        }
        if let Some(envelope) = envelopes.get(index) {
            tracker.handle_event(stream.handle_data(&envelope.to_string(), index as f64, &MARKS));
        }
    }
    tracker
}

fn track(envelopes: &[Value]) -> Tracker {
    feed(Tracker::new("hi", false), envelopes, 0)
}

fn first(tracker: &Tracker) -> Option<(OutputKind, f64)> {
    tracker.turn().first_output.as_ref().map(|output| (output.kind, output.received_at_ms))
}

fn failure(tracker: &Tracker) -> FailureCode {
    tracker.poll_end().unwrap().unwrap_err().code
}

#[test]
fn white_space_is_an_answer_and_is_not_trimmed() {
    let tracker = track(&[update(&answer(" ")), update(&answer("b")), complete(), update(&answer("late"))]);
    assert_eq!(first(&tracker), Some((OutputKind::AnswerText, 0.0)));
    assert_eq!((tracker.turn().answer.as_str(), tracker.poll_end()), (" b", Some(Ok(()))));
}

#[test]
fn a_thought_or_a_tool_call_may_come_first_and_leave_no_answer() {
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Read" });
    for (opening, kind) in [(chunk("agent_thought_chunk", "hm"), OutputKind::ThoughtText), (tool, OutputKind::ToolCall)]
    {
        let alone = track(&[update(&opening), complete()]);
        assert_eq!((first(&alone), &alone.turn().first_answer), (Some((kind, 0.0)), &None));
        assert_eq!(alone.poll_end(), Some(Ok(())));
        let answered = track(&[update(&opening), update(&answer("a"))]);
        assert_eq!(first(&answered), Some((kind, 0.0)));
        assert_eq!(answered.turn().first_answer.as_ref().map(|output| output.received_at_ms), Some(1.0));
    }
}

#[test]
fn local_replayed_and_malformed_updates_are_no_output() {
    for excluded in [
        answer(""),
        chunk("user_message_chunk", "hi"),
        marked(json!({ "qwenTranscript": {} })),
        marked(json!({ "qwen.session.recordId": "r" })),
        marked(json!({ "qwenDiscreteMessage": true })),
        marked(json!({ "source": "slash_command" })),
        marked(json!({ "source": "background_notification" })),
        marked(json!({ "vendor": { "kind": "notice" } })),
        answer("IMPORTANT: This conversation grew. A compressed context will be sent for future messages."),
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": 7 } }),
        json!({ "sessionUpdate": "agent_message_chunk", "_meta": { "usage": {} } }),
        json!({ "sessionUpdate": "tool_call", "title": "no id" }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "title": "Read" }),
        json!("not an object"),
    ] {
        assert_eq!(
            failure(&track(&[update(&excluded), complete()])),
            FailureCode::TerminalBeforeFirstOutput,
            "{excluded}"
        );
    }
    assert!(first(&track(&[update(&marked(json!({ "vendor": { "kind": "other" } })))])).is_some());
}

#[test]
fn a_replay_after_a_resync_notice_is_no_output() {
    let [notice, end] = ["state_resync_required", "replay_complete"].map(|kind| json!({ "type": kind }));
    let tracker = track(&[notice, update(&answer("old")), complete(), end, update(&answer("new"))]);
    assert_eq!((first(&tracker), tracker.poll_end()), (Some((OutputKind::AnswerText, 4.0)), None));
}

#[test]
fn only_the_exact_top_level_id_matches() {
    let nested = json!({ "type": "session_update", "data": { "promptId": "p", "update": answer("x") } });
    let mut other = update(&answer("x"));
    other["promptId"] = json!("p2");
    let tracker = track(&[nested, other, update(&chunk("user_message_chunk", "hi")), update(&answer("a"))]);
    assert_eq!((first(&tracker), tracker.turn().user_echo_ms), (Some((OutputKind::AnswerText, 3.0)), Some(2.0)));
    assert_eq!((tracker.turn().correlation.unrelated, tracker.turn().correlation.matched), (2, 2));
}

#[test]
fn text_from_before_the_provider_answered_is_local() {
    let mut tracker = Tracker::new("hi", true);
    tracker.handle_provider_ready(0.5);
    let tracker = feed(tracker, &[update(&answer("warning")), update(&answer("a"))], 2);
    assert_eq!(first(&tracker), Some((OutputKind::AnswerText, 1.0)));
    assert_eq!((tracker.turn().answer.as_str(), tracker.turn().first_local_text.as_deref()), ("a", Some("warning")));
    assert_eq!(first(&feed(Tracker::new("hi", true), &[update(&answer("a"))], 0)), None);
}

#[test]
fn the_event_after_a_full_buffer_latches_the_failure() {
    let burst = |count| {
        let envelopes = [vec![update(&answer("a")); count], vec![complete()]].concat();
        feed(Tracker::new("hi", false), &envelopes, count)
    };
    assert_eq!(burst(256).poll_end(), Some(Ok(())));
    assert_eq!(failure(&burst(257)), FailureCode::EventBufferOverflow);
    assert_eq!(burst(300).turn().correlation.buffered_before_acceptance, 256);
}

#[test]
fn an_error_fails_the_turn_even_after_output() {
    let error = json!({ "type": "turn_error", "promptId": "p", "data": { "code": -32603, "message": "boom" } });
    let failed = track(&[update(&answer("a")), error]).poll_end().unwrap().unwrap_err();
    assert_eq!(failed, FailureCode::TurnError.because("the turn ended in an error (code -32603): [redacted]"));
    assert!(failed.message.whole().ends_with("boom"));
}

#[test]
fn an_acceptance_needs_an_id_and_a_cursor() {
    let code = |status, body: &str| read_acceptance(status, body.as_bytes()).unwrap_err().code;
    assert_eq!(read_acceptance(202, br#"{"promptId":"p","lastEventId":0}"#), Ok("p".into()));
    assert_eq!(code(200, r#"{"stopReason":"end_turn"}"#), FailureCode::LegacyPromptResponse);
    for body in
        [r#"{"promptId":"","lastEventId":0}"#, r#"{"promptId":"p","lastEventId":-1}"#, r#"{"promptId":"p"}"#, "<"]
    {
        assert_eq!(code(202, body), FailureCode::PromptRejected);
    }
    assert_eq!(code(503, r#"{"promptId":"p","lastEventId":0}"#), FailureCode::PromptRejected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_moment_of_acceptance_changes_nothing(picks in prop::collection::vec(0..5_usize, 0..12), moment in 0..12_usize) {
        let choices = [update(&answer("a")), update(&chunk("agent_thought_chunk", "t")), update(&answer("")), json!({}), complete()];
        let envelopes: Vec<_> = picks.iter().map(|&pick| choices[pick].clone()).collect();
        let mut late = feed(Tracker::new("hi", false), &envelopes, moment.min(envelopes.len())).turn().clone();
        late.correlation.buffered_before_acceptance = 0;
        prop_assert_eq!(late, track(&envelopes).turn().clone());
    }
}
