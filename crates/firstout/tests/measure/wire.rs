//! Whatever agents and their wrappers put on the wire, the measurement stands.

use firstout_acp::client::FIRST_ID;
use serde_json::{Value, json};
use testkit::{Bytes, Script, Step, route};

use crate::lab::{ANSWER, Lab, PROMPT, items, number};

#[test]
fn noise_on_stdout_is_reported_and_never_timed() {
    let noise = [
        Step::stdout("npm warn deprecated something\r\n\n42\n{\"level\":\"info\"}\n{\"jsonrpc\": broken\n"),
        Step::Stdout(Bytes::Raw(b"\xff\xfe\x00 not UTF-8\n".into())),
    ];
    let in_turn = [Step::side_request(json!({})), Step::stdout("thinking...\n"), Step::Sleep(100), Step::say(ANSWER)];
    let run = Lab::new().measure(Script::new().at_start(noise).instead(PROMPT, in_turn)).valid();
    assert_eq!(run.sample()["diagnostics"]["stdoutNoiseLines"], 7);
    assert!(number(&run.sample()["sessions"][0]["timings"]["providerReadyToFirstModelOutputMs"]) >= 100.0);
    run.says(&["npm warn deprecated something"]);
}

#[test]
fn a_frame_that_the_cleanup_cuts_short_is_no_noise() {
    let last_words = [Step::stdout(r#"{"jsonrpc":"2.0","method":"session/upd"#), Step::Exit(0)];
    let run = Lab::new().measure(Script::new().at_eof([Step::Hang]).at_sigterm(last_words)).valid();
    assert_eq!(run.sample()["diagnostics"]["stdoutNoiseLines"], 0);
}

#[test]
fn our_answer_in_the_agent_s_log_is_not_its_answer_to_us() {
    let logged =
        Step::stdout("received {\"jsonrpc\":\"2.0\",\"id\":1,\"error\":{\"code\":-32601,\"message\":\"no\"}}\n");
    Lab::new().measure(Script::new().before("initialize", [logged])).valid();
}

#[test]
fn noise_before_the_listening_line_is_reported() {
    let banner = Step::stdout("Update available: see http://127.0.0.1:1/notes\n");
    let run = Lab::new().measure(Script::daemon(Script::new()).at_start([banner])).valid();
    assert_eq!(run.sample()["diagnostics"]["stdoutNoiseLines"], 1);
}

#[test]
fn a_frame_survives_a_prefix_without_a_newline() {
    for prefix in ["\u{feff}", "\x1b]0;a title\x07", "loading... "] {
        Lab::new().measure(Script::new().before("initialize", [Step::stdout(prefix)])).valid();
    }
}

#[test]
fn a_frame_split_into_bytes_is_stamped_at_its_end() {
    let update =
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": ANSWER}, "é": "字"});
    let frame =
        json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "{{session}}", "update": update}});
    let line = format!("{frame}\r\n");
    let pieces = Step::StdoutInPieces { bytes: line.as_str().into(), size: 2 };
    let run = Lab::new().measure(Script::new().instead(PROMPT, [Step::side_request(json!({})), pieces])).valid();
    let delivery = number(&run.sample()["sessions"][0]["timings"]["providerReadyToFirstModelOutputMs"]);
    assert!(delivery >= (line.len() / 2 - 1) as f64, "{delivery}");
}

#[test]
fn the_agent_s_own_requests_are_answered_under_their_ids_and_never_granted() {
    let ids = [json!(0), json!(1), json!("1"), json!(FIRST_ID), json!("0b9e6f0c-6a55-4a1e-8d2f-3c1f6a7e9b10")];
    let ask = |id: &Value| Step::Ask { id: id.clone(), method: "_vendor/ask".into(), params: json!({}) };
    let lab = Lab::new();
    let script = ["initialize", "session/new", PROMPT]
        .into_iter()
        .fold(Script::new(), |script, method| script.before(method, ids.iter().map(ask)).only(1))
        .before(PROMPT, [Step::ask_permission(json!(3))])
        .only(2);
    let run = lab.measure(script).valid();

    let of_sample = lab.log.frames().into_iter().filter(|(pid, _)| run.sample()["pid"] == *pid);
    let mut responses: Vec<_> = of_sample.map(|(_, frame)| frame).filter(|frame| frame["method"].is_null()).collect();
    assert_eq!(responses.pop().unwrap()["result"], json!({"outcome": {"outcome": "cancelled"}}));
    assert!(responses.iter().map(|response| &response["id"]).eq(ids.iter().cycle().take(15)));
    assert!(responses.iter().all(|response| response["error"]["code"] == -32601));
}

#[test]
fn a_response_with_the_id_as_a_string_is_not_ours() {
    let decoy = Step::stdout("{\"jsonrpc\":\"2.0\",\"id\":\"{{id}}\",\"error\":{\"code\":1,\"message\":\"decoy\"}}\n");
    let script = Script::new().before("session/new", [decoy.clone()]).before(PROMPT, [decoy]);
    Lab::new().measure(script).valid();
}

#[test]
fn a_30_mb_frame_arrives_whole() {
    let frame = [
        Step::stdout(r#"{"jsonrpc":"2.0","id":{{id}},"result":{"padding":""#),
        Step::Stdout(Bytes::Repeated("0123456789".into(), 3_000_000)),
        Step::stdout("\",\"sessionId\":\"at-the-end\"}}\n"),
        Step::NoReply,
    ];
    let script = Script::new().instead("session/new", frame).only(1);
    let lab = Lab::new();
    lab.measure(script).valid();
    assert_eq!(lab.log.received(PROMPT)[0].1["params"]["sessionId"], "at-the-end");
}

#[test]
fn floods_of_output_stall_nothing() {
    let flood = [Step::stderr_flood(1 << 20), Step::Stdout(Bytes::Repeated(format!("{:1023}\n", "log"), 1024))];
    let agent = Script::new().at_start(flood.clone()).before(PROMPT, flood.clone());
    let daemon = Script::daemon(Script::new()).at_start(flood.clone()).before(route::PROMPT, flood.clone());
    for script in [agent, daemon] {
        let last_words = flood.iter().cloned().chain([Step::Exit(0)]);
        let run = Lab::new().measure(script.at_eof([Step::Hang]).at_sigterm(last_words)).valid();
        assert_eq!((&run.sample()["stderr"], &run.sample()["cleanup"]["escalated"]), (&json!(null), &json!(false)));
    }
}

#[test]
fn crlf_and_split_data_lines_give_the_same_events() {
    let daemon = Script::daemon(Script::new());
    let [plain, awkward] = [daemon.clone(), daemon.awkward_sse()].map(|script| {
        let run = Lab::new().measure(script).valid();
        let seen = |session: &Value| {
            let ids = [&session["firstOutput"]["eventId"], &session["terminal"]["eventId"]];
            json!([ids, session["finalAnswerText"], session["timestamps"]["userEcho"].is_number()])
        };
        items(&run.sample()["sessions"]).iter().map(seen).collect::<Vec<_>>()
    });
    assert_eq!(plain, vec![json!([[2, 5], ANSWER, true]); 2]);
    assert_eq!(awkward, plain);
}

#[test]
fn a_whole_turn_may_precede_the_202() {
    let script = Script::daemon(Script::new()).before(route::PROMPT, [Step::RunTurn, Step::Sleep(50)]);
    let run = Lab::new().measure(script).valid();
    let session = &run.sample()["sessions"][0];
    assert!(number(&session["timings"]["acceptanceToProviderRequestArrivalMs"]) <= -100.0);
    assert_eq!(session["finalAnswerText"], ANSWER);
}
