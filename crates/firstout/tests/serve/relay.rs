//! What passes between the agent and the clients, and what must not.

use serde_json::{Value, json};
use testkit::{Bytes, Log, Script, Step, wait_until};

use crate::daemon::{Daemon, serve};
use crate::{PROMPT, on, said, types};

#[test]
fn unknown_fields_and_kinds_pass_untouched_in_both_directions() {
    let log = Log::new();
    let params = r#"{"sessionId":"{{session}}","update":{"sessionUpdate":"hologram","n":1.50,"big":123456789012345678901234567890},"x":[]}"#;
    let line = format!("{{\"jsonrpc\":\"2.0\",\"method\":\"session/update\",\"params\":{params}}}\r\n");
    let extension = json!({"jsonrpc": "2.0", "method": "_vendor/news", "params": {"sessionId": "{{session}}", "a": 1}});
    let steps = [Step::stdout(&line), Step::Send(extension), Step::Reply(json!({"stopReason": "novel", "usage": 3}))];
    let daemon = Daemon::start(&Script::new().log(&log).instead(PROMPT, steps));
    let session = daemon.create();
    let mut stream = session.events();
    let mut body = json!({"prompt": [{"type": "zz"}], "_meta": {"a": 1}, "sessionId": "another"});
    session.send("POST", "/prompt", &format!("\u{FEFF}{body:#}\r\n")).expect(202);

    stream.next();
    assert!(stream.next_text().unwrap().contains(&params.replace("{{session}}", &session.id)));
    assert_eq!(stream.first("agent_notification")["data"]["method"], "_vendor/news");
    let end = stream.first("turn_complete");
    assert_eq!((&end["data"]["stopReason"], &end["data"]["usage"]), (&json!("novel"), &json!(3)));
    body["sessionId"] = json!(session.id);
    assert_eq!(log.received(PROMPT)[0].1["params"], body);
}

#[test]
fn noise_on_stdout_is_reported_and_never_relayed() {
    let script = Script::new().at_start([Step::stdout("npm warn \x1b[31mold\n{\"level\":1}\n")]);
    let daemon = Daemon::start(&script.before(PROMPT, [Step::Stdout(Bytes::Raw(b"\xFF\xFE\n".into()))]));
    let session = daemon.create();
    session.turn("hi");
    let events = session.events_after(&json!(0)).until("turn_complete");
    assert_eq!((events.len(), said(&events)), (3, vec!["hi"]));
    assert_eq!(daemon.channel()["noiseLines"], 3);
    wait_until("the noise in the log", || daemon.stderr().contains("npm warn \\u{1b}[31mold"));
}

#[test]
fn updates_before_the_new_sessions_answer_arrive_once_in_order_and_in_no_turn() {
    let early = ["a", "b", "c"].map(|text| Step::say(&format!("{text} {{{{session}}}}")));
    let script = Script::new().before("session/new", early).before("session/new", [Step::Sleep(30)]);
    let daemon = Daemon::start(&script);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let session = daemon.create();
                session.prompt("hi");
                let events = session.events_after(&json!(0)).until("turn_complete");
                let [a, b, c] = ["a", "b", "c"].map(|text| format!("{text} {}", session.id));
                assert_eq!(said(&events), [&a, &b, &c, "hi"]);
                assert!(events[..3].iter().all(|event| event.get("promptId").is_none()));
            });
        }
    });
}

#[test]
fn the_agents_request_ids_return_with_their_type_and_never_meet_ours() {
    // The daemon's own open request, the prompt, is its third.
    let ours = firstout_acp::client::FIRST_ID + 2;
    let as_text = ours.to_string();
    let ids =
        [json!(0), json!(1), json!("1"), json!(ours), json!(as_text), json!("0c6e1f1e-7f0b-4c57-9d55-1b0f7a3c2e11")];
    let ask = |id: &Value| Step::Ask { id: id.clone(), method: "fs/read_text_file".into(), params: json!({}) };
    let stray = Step::Send(json!({"jsonrpc": "2.0", "id": as_text, "result": {"stopReason": "refusal"}}));
    let steps = ids.iter().flat_map(|id| [ask(id), Step::say("{{answer}}")]).chain([stray, Step::say("{{id}}")]);
    let daemon = Daemon::start(&Script::new().instead(PROMPT, steps));
    let events = daemon.create().turn("go");
    let answers: Vec<Value> = said(&events).into_iter().map(|text| text.parse().unwrap()).collect();
    assert_eq!((&answers[6], &events.last().unwrap()["data"]["stopReason"]), (&json!(ours), &json!("end_turn")));
    for (answer, id) in answers.iter().zip(&ids) {
        assert_eq!((&answer["id"], &answer["error"]["code"]), (id, &json!(-32601)));
    }
}

#[test]
fn a_30_mb_frame_arrives_whole_and_an_endless_one_meets_a_named_limit() {
    let frame = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"{{session}}","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":""#;
    let large =
        [Step::stdout(frame), Step::Stdout(Bytes::Repeated("abc".into(), 10_000_000)), Step::stdout("\"}}}}\n")];
    let daemon =
        Daemon::start(&Script::new().instead(PROMPT, [on("large", large), on("endless", [Step::endless_line()])]));
    let session = daemon.create();
    assert!(said(&session.turn("large")) == ["abc".repeat(10_000_000)]);

    let stream = session.events();
    session.prompt("endless");
    let events: Vec<_> = stream.collect();
    assert_eq!(types(&events), ["session_update", "turn_error", "session_died"]);
    assert!(events[1]["data"]["message"].as_str().unwrap().contains("frame limit of 67108864 bytes"));
    daemon.create().turn("a new agent");
}

#[test]
fn a_flood_of_stderr_stalls_nothing_and_leaves_a_bounded_tail() {
    let flood = [Step::stderr_flood(1 << 20), Step::stderr("the end")];
    let daemon = Daemon::start(&Script::new().at_start(flood.clone()).before(PROMPT, flood));
    assert_eq!(said(&daemon.create().turn("hi")), ["hi"]);
    let tail = || daemon.get("/daemon/status?detail=full").expect(200)["full"]["agentStderrTail"].take();
    wait_until("the tail", || tail().as_str().unwrap().ends_with("the end"));
    assert_eq!(tail().as_str().unwrap().len(), 8192);
}

#[test]
fn a_proxy_is_passed_to_the_agent_and_not_used() {
    let (log, proxy) = (Log::new(), testkit::MockProvider::answering("proxied"));
    let collector = testkit::MockProvider::answering("");
    let mut command = serve(&[]);
    command.env("http_proxy", proxy.origin()).env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin());
    let daemon = Daemon::spawn(command.arg("--").args(Script::new().log(&log).command()));
    daemon.create().turn("hi");
    wait_until("the span", || collector.requests().len() == 1);
    assert_eq!((&log.starts()[0].env()["http_proxy"], proxy.connections()), (&proxy.origin(), 0));
}

/// JavaScript agents cut titles and messages by length, and may split an emoji.
#[test]
fn half_a_surrogate_pair_costs_one_character_and_not_the_message() {
    let frame = |rest: &str| Step::stdout(&format!("{{\"jsonrpc\":\"2.0\",{rest}}}\n"));
    let list = r#""id":{{id}},"result":{"sessions":[{"sessionId":"old","cwd":"{{cwd}}","title":"cut \ud83d"}]}"#;
    let ask = r#""id":1,"method":"session/request_permission","params":{"sessionId":"{{session}}","options":[{"optionId":"allow","name":"cut \ud83d"}]}"#;
    let error = r#""id":{{id}},"error":{"code":-32000,"message":"cut \ud83d"}"#;
    let script = Script::new().instead("session/list", [frame(list), Step::NoReply]);
    let daemon = Daemon::start(&script.instead(PROMPT, [frame(ask), frame(error), Step::NoReply]));
    assert_eq!(daemon.get(&daemon.list_path()).expect(200)["sessions"][0]["displayName"], "cut \u{FFFD}");

    let session = daemon.create();
    let mut stream = session.events();
    session.prompt("go");
    stream.next();
    assert!(stream.next_text().unwrap().contains("permission_request"));
    assert_eq!(stream.first("turn_error")["data"]["message"], "cut \u{FFFD}");
}
