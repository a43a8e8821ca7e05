//! Prompts, their queue, and cancelling.

use serde_json::json;
use testkit::{Log, MockProvider, Script, Step};

use crate::daemon::{Daemon, prompt_body, serve};
use crate::{PROMPT, on, said, types};

#[test]
fn a_turn_can_be_replayed_from_its_acceptance() {
    let daemon = Daemon::start(&Script::new());
    let session = daemon.create();
    session.turn("earlier");
    let accepted = session.post("/prompt", &prompt_body("héllo\n")).expect(202);
    session.wait_idle();

    let mut stream = session.events_after(&accepted["lastEventId"]);
    assert_eq!(accepted["eventEpoch"], stream.epoch);
    let events = stream.until("turn_complete");
    assert_eq!(types(&events), ["session_update", "session_update", "turn_complete"]);
    for (event, id) in events.iter().zip(4..) {
        assert_eq!((&event["id"], &event["v"], &event["promptId"]), (&json!(id), &json!(1), &accepted["promptId"]));
        assert_eq!([&event["originatorClientId"], &event["data"]["sessionId"]], [&session.client, &session.id]);
    }
    let echo = &events[0]["data"]["update"];
    assert_eq!([&echo["sessionUpdate"], &echo["_meta"]["source"]], ["user_message_chunk", "bridge-echo"]);
    assert_eq!(said(&events), ["héllo\n"]);
    assert_eq!(events[2]["data"]["stopReason"], "end_turn");
    assert_eq!(stream.next().unwrap()["data"], json!({"lastReplayedEventId": 6, "lastEventId": 6, "replayedCount": 3}));
    assert_eq!(daemon.get("/daemon/status").expect(200)["runtime"]["perf"]["promptQueueWait"]["count"], 2);
}

#[test]
fn the_default_agent_is_the_built_in_one() {
    let provider = MockProvider::answering("an answer");
    let daemon = Daemon::spawn(serve(&[]).env("OPENAI_BASE_URL", provider.base_url()));
    assert_eq!(said(&daemon.create().turn("hi")), ["an answer"]);
    assert_eq!(daemon.channel()["startupProfile"]["complete"], true);
}

#[test]
fn prompts_queue_for_each_session_and_cancel_stops_only_the_running_one() {
    let log = Log::new();
    let script = Script::new().log(&log).before(PROMPT, [on("wait", [Step::WaitForCancel])]);
    let daemon = Daemon::with(&["--max-pending-prompts-per-session", "2"], &script);
    let session = daemon.create();
    session.post("/cancel", &json!({})).expect(204);
    let mut stream = session.events();
    let (first, second) = (session.prompt("wait"), session.prompt("next"));
    let full = session.post("/prompt", &prompt_body("more")).refused(503, "prompt_queue_full");
    assert_eq!([&full["limit"], &full["pendingCount"]], [2, 2]);
    assert_eq!(said(&daemon.create().turn("elsewhere")), ["elsewhere"]);
    assert_eq!((log.received(PROMPT).len(), log.received("session/cancel").len()), (2, 0));

    session.post("/cancel", &json!({})).expect(204);
    let mut events = stream.until("pending_prompt_completed");
    events.retain(|event| event["type"] != "session_update");
    let outline: Vec<_> =
        events.iter().map(|event| json!([event["type"], event["promptId"], event["data"]["stopReason"]])).collect();
    let expected = [
        json!(["pending_prompt_added", second, null]),
        json!(["prompt_cancelled", first, null]),
        json!(["turn_complete", first, "cancelled"]),
        json!(["pending_prompt_started", second, null]),
        json!(["turn_complete", second, "end_turn"]),
        json!(["pending_prompt_completed", second, null]),
    ];
    assert_eq!(outline, expected);
}

#[test]
fn an_agents_error_ends_the_turn_and_not_the_session() {
    let error = json!({"code": -32000, "message": "no key", "data": {"hint": 1}});
    let steps = [on("fail", [Step::Fail(error)]), on("odd", [Step::Reply(json!(7))])];
    let daemon = Daemon::start(&Script::new().before(PROMPT, steps));
    let session = daemon.create();
    let mut stream = session.events();
    let id = session.prompt("fail");
    let expected =
        json!({"promptId": id, "message": "no key", "code": "-32000", "data": {"hint": 1}, "sessionId": session.id});
    assert_eq!(stream.first("turn_error")["data"], expected);
    session.prompt("odd");
    assert_eq!(stream.first("turn_error")["data"]["code"], "invalid_agent_response");
    assert_eq!(said(&session.turn("fine")), ["fine"]);
}
