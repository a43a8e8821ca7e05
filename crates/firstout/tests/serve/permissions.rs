//! Votes on the agent's permission requests.

use serde_json::{Value, json};
use testkit::{Script, Step};

use crate::daemon::Daemon;
use crate::{PROMPT, said, types};

/// An agent that asks, and then says what it was answered.
fn asking() -> Script {
    Script::new().instead(PROMPT, [Step::ask_permission(json!("{{session}}")), Step::say("{{answer}}")])
}

fn choose(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

fn answer_in(events: &[Value]) -> Value {
    said(events)[0].parse::<Value>().unwrap()["result"].take()
}

fn vote_path(request: &Value) -> String {
    format!("/permission/{}", request["data"]["requestId"].as_str().unwrap())
}

#[test]
fn the_first_valid_vote_decides_on_either_route() {
    let daemon = Daemon::start(&asking());
    let (session, other) = (daemon.create(), daemon.create());
    let mut stream = session.events();
    let prompt = session.prompt("go");
    let request = stream.first("permission_request");
    assert_eq!((&request["promptId"], &request["data"]["toolCall"]["title"]), (&prompt, &json!("Run a command")));
    assert_eq!(session.get("/status").expect(200)["isWaitingForPermission"], true);

    let path = vote_path(&request);
    daemon.post(&path, &json!({})).refused(400, "invalid_request");
    daemon.post(&path, &json!({"outcome": {"outcome": "selected"}})).refused(400, "invalid_option_id");
    daemon.post(&path, &choose("always")).refused(400, "invalid_option_id");
    other.post(&path, &choose("allow")).refused(404, "permission_not_found");
    let foreign = [("x-qwen-client-id", &*other.client)];
    daemon.send(&format!("POST {path}"), &foreign, &choose("allow").to_string()).refused(400, "invalid_client_id");
    session.post(&path, &choose("reject")).expect(200);
    let events = stream.until("turn_complete");
    assert_eq!((&events[0]["data"]["voterClientId"], answer_in(&events)), (&json!(session.client), choose("reject")));
    daemon.post(&path, &choose("allow")).refused(404, "permission_not_found");
    assert_eq!(stream.first("permission_already_resolved")["data"]["outcome"], choose("reject")["outcome"]);

    session.prompt("again");
    let mut vote = choose("allow");
    vote["answers"] = json!({"0": "blue"});
    daemon.post(&vote_path(&stream.first("permission_request")), &vote).expect(200);
    assert_eq!(answer_in(&stream.until("turn_complete")), vote);
}

#[test]
fn without_a_vote_the_answer_is_cancelled() {
    let cancelled = json!({"outcome": {"outcome": "cancelled"}});
    let daemon = Daemon::start(&asking());
    let session = daemon.create();
    let mut stream = session.events();
    session.prompt("go");
    let path = vote_path(&stream.first("permission_request"));
    session.post("/cancel", &json!({})).expect(204);
    assert_eq!(answer_in(&stream.until("turn_complete")), cancelled);
    daemon.post(&path, &choose("allow")).refused(404, "permission_not_found");

    let impatient = Daemon::with(&["--permission-response-timeout-ms", "20"], &asking());
    assert_eq!(answer_in(&impatient.create().turn("go")), cancelled);

    let early =
        Daemon::start(&Script::new().before("session/new", [Step::ask_permission(json!(1)), Step::say("{{answer}}")]));
    assert_eq!(answer_in(&early.create().events_after(&json!(0)).until("replay_complete")), cancelled);
}

#[test]
fn the_agent_can_withdraw_its_request() {
    let options = json!({"sessionId": "{{session}}", "toolCall": {}, "options": []});
    let ask = json!({"jsonrpc": "2.0", "id": 9, "method": "session/request_permission", "params": options});
    let withdraw = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 9}});
    let daemon = Daemon::start(&Script::new().instead(PROMPT, [Step::Send(ask), Step::Send(withdraw), Step::Hang]));
    let session = daemon.create();
    let mut stream = session.events();
    session.prompt("go");
    assert_eq!(stream.first("permission_resolved")["data"]["outcome"]["outcome"], "cancelled");
}

#[test]
fn a_request_that_crosses_a_cancel_does_not_keep_the_turn_waiting() {
    let daemon = Daemon::start(&asking().before(PROMPT, [Step::WaitForCancel]));
    let session = daemon.create();
    let mut stream = session.events();
    session.prompt("go");
    session.post("/cancel", &json!({})).expect(204);
    let events: Vec<_> = stream.by_ref().take(3).collect();
    assert_eq!(types(&events), ["session_update", "prompt_cancelled", "session_update"]);
    assert_eq!(answer_in(&events), json!({"outcome": {"outcome": "cancelled"}}));
    stream.until("turn_complete");
}

#[test]
fn a_cancel_answers_a_request_that_belongs_to_no_turn() {
    let daemon = Daemon::start(&Script::new().after(PROMPT, [Step::ask_permission(json!(1))]));
    let session = daemon.create();
    let mut stream = session.events();
    session.prompt("go");
    stream.until("permission_request");
    session.post("/cancel", &json!({})).expect(204);
    assert_eq!(session.get("/status").expect(200)["isWaitingForPermission"], false);
}
