//! Each failure code, provoked. `invalid_configuration` is in `bad_input`, and cleanup's codes are in `cleanup`.

use serde_json::json;
use testkit::{Script, Step, route};

use crate::lab::{ANSWER, Lab, PROMPT, Run, over_both_transports};

fn daemon() -> Script {
    Script::daemon(Script::new())
}

#[track_caller]
fn fails(script: Script, code: &str) -> Run {
    Lab::new().measure(script).failed_with(code)
}

#[track_caller]
fn times_out(script: Script, code: &str) -> Run {
    let lab = Lab::new();
    lab.target("agent", script);
    lab.run_until_deadline("measure agent.toml --runs 1", code)
}

fn turn_fails(steps: impl IntoIterator<Item = Step>, code: &str) -> [Run; 2] {
    over_both_transports(Script::new().instead(PROMPT, steps)).map(|script| fails(script, code))
}

#[test]
fn daemon_boot_timeout() {
    for script in [Script::new().instead("initialize", [Step::NoReply]), daemon().at_start([Step::Hang])] {
        let run = times_out(script, "daemon_boot_timeout").says(&["start-up"]);
        let deadlines = &run.artifact["config"]["timeoutsMs"];
        assert!(deadlines["boot"].as_u64() <= Some(20_000) && deadlines["terminal"] == deadlines["boot"]);
    }
}

#[test]
fn daemon_exited_before_listen_gives_the_exit_code_and_stderr() {
    let dying = [Step::stderr("npm error network ENOTFOUND\n"), Step::Exit(17)];
    for script in [Script::new(), daemon()] {
        let run = fails(script.at_start(dying.clone()), "daemon_exited_before_listen");
        assert!(run.first_failure()["message"].as_str().unwrap().contains("17"), "{}", run.said());
        run.says(&["start-up", "a wrong argument", "npm error network ENOTFOUND"]);
    }
}

#[test]
fn a_death_by_a_signal_is_not_blamed_on_arguments_or_keys() {
    for (script, code) in [
        (Script::new().at_start([Step::Crash]), "daemon_exited_before_listen"),
        (Script::new().before("session/new", [Step::Crash]), "session_create_failed"),
    ] {
        let run = fails(script, code).says(&["the agent crashed or was killed"]);
        assert_eq!(run.first_failure()["signal"], 9);
    }
}

#[test]
fn a_death_is_named_even_if_the_keeper_is_slow_to_report_it() {
    let lab = Lab::new();
    lab.target("agent", Script::new().at_start([Step::InLaunches(2..=2, vec![Step::note("hangs"), Step::Hang])]));
    let running = lab.start(&mut lab.firstout("measure agent.toml --runs 1")).until_noted("hangs");
    testkit::kill_behind_stalled_keeper(lab.log.starts()[1].pid);
    running.finish().failed_with("daemon_exited_before_listen").says(&["SIGKILL"]);
}

#[test]
fn an_exit_is_seen_though_a_child_holds_the_pipes() {
    for script in [Script::new(), daemon()] {
        let dying = [Step::Spawn(Script::idle().holding_pipes()), Step::Exit(1)];
        fails(script.at_start(dying), "daemon_exited_before_listen");
    }
}

#[test]
fn session_create_failed() {
    let refusing = Script::new().instead("session/new", [Step::fail(-32000, "Authentication required")]);
    for script in over_both_transports(refusing) {
        fails(script, "session_create_failed").says(&["session creation", "Authentication required"]);
    }
    for malformed in [json!({}), json!({"sessionId": ""}), json!({"sessionId": 7})] {
        fails(Script::new().instead("session/new", [Step::Reply(malformed.clone())]), "session_create_failed");
        fails(daemon().instead(route::CREATE, [Step::Reply(malformed)]), "session_create_failed");
    }
    fails(Script::new().before("session/new", [Step::Crash]), "session_create_failed");
    times_out(daemon().before(route::CREATE, [Step::Hang]), "session_create_failed");
}

#[test]
fn a_second_session_must_be_a_new_one() {
    let same = Step::Reply(json!({"sessionId": "the-same"}));
    fails(Script::new().instead("session/new", [same]), "session_create_failed");
}

#[test]
fn sse_connect_timeout() {
    times_out(daemon().before(route::EVENTS, [Step::Hang]), "sse_connect_timeout");
}

#[test]
fn sse_stream_ended() {
    fails(daemon().instead(route::PROMPT, []).after(route::PROMPT, [Step::EndStreams]), "sse_stream_ended");
    fails(Script::new().instead(PROMPT, [Step::CloseStdout, Step::Hang]), "sse_stream_ended");
    fails(Script::new().instead(PROMPT, [Step::call_provider(), Step::Crash]), "sse_stream_ended");
}

#[test]
fn prompt_accept_timeout() {
    times_out(daemon().before(route::PROMPT, [Step::Hang]), "prompt_accept_timeout");
}

#[test]
fn prompt_rejected() {
    for (status, body) in [
        (503, r#"{"error":"Busy","code":"prompt_queue_full"}"#),
        (202, "not JSON"),
        (202, r#"{"promptId":"","lastEventId":0}"#),
        (202, r#"{"promptId":"p"}"#),
        (202, r#"{"promptId":"p","lastEventId":-1}"#),
        (202, r#"{"promptId":"p","lastEventId":0.5}"#),
    ] {
        fails(daemon().instead(route::PROMPT, [Step::Http(status, body.into())]), "prompt_rejected");
    }
}

#[test]
fn legacy_prompt_response() {
    let synchronous = [Step::RunTurn, Step::Reply(json!({"stopReason": "end_turn"}))];
    fails(daemon().instead(route::PROMPT, synchronous), "legacy_prompt_response");
}

#[test]
fn event_buffer_overflow() {
    fails(daemon().before(route::PROMPT, [Step::burst(257), Step::Hang]), "event_buffer_overflow");
}

#[test]
fn provider_request_count_mismatch_when_extra_or_concurrent() {
    let again = Step::side_request(json!({}));
    turn_fails([Step::call_provider(), again.clone()], "provider_request_count_mismatch");
    // The turn never ends, so it cannot do so before the later request is sent.
    let overlapping = [Step::Background(vec![again]), Step::call_provider(), Step::NoReply];
    turn_fails(overlapping, "provider_request_count_mismatch");
}

#[test]
fn provider_request_count_mismatch_when_missing() {
    turn_fails([Step::say(ANSWER)], "provider_request_count_mismatch");
}

#[test]
fn provider_request_count_mismatch_when_early() {
    for script in over_both_transports(Script::new().before("session/new", [Step::side_request(json!({}))])) {
        fails(script, "provider_request_count_mismatch");
    }
}

#[test]
fn provider_request_count_mismatch_when_sent_during_shutdown() {
    let last_words = [Step::side_request(json!({})), Step::Exit(0)];
    let script = Script::new().at_eof([Step::Hang]).at_sigterm(last_words);
    fails(script, "provider_request_count_mismatch");
}

#[test]
fn unexpected_output_kind() {
    let tool = Step::Update(json!({"sessionUpdate": "tool_call", "toolCallId": "call-1", "title": "Look"}));
    for (first, kind) in [(Step::think("hm"), "thought_text"), (tool, "tool_call")] {
        for run in turn_fails([Step::side_request(json!({})), first, Step::say(ANSWER)], "unexpected_output_kind") {
            assert_eq!(run.processes()[0]["sessions"][0]["firstOutput"]["kind"], kind);
        }
    }
}

#[test]
fn first_output_timeout() {
    for script in over_both_transports(Script::new().instead(PROMPT, [Step::side_request(json!({})), Step::Hang])) {
        times_out(script, "first_output_timeout");
    }
}

#[test]
fn terminal_before_first_output() {
    turn_fails([Step::side_request(json!({})), Step::say("")], "terminal_before_first_output");
}

#[test]
fn turn_error_with_or_without_output() {
    let error = Step::fail(-32603, "the quota is used up");
    for run in turn_fails([error.clone()], "turn_error") {
        run.says(&["the quota is used up"]);
    }
    turn_fails([Step::call_provider(), error], "turn_error");
}

#[test]
fn terminal_timeout() {
    for script in over_both_transports(Script::new().instead(PROMPT, [Step::call_provider(), Step::Hang])) {
        times_out(script, "terminal_timeout");
    }
}

#[test]
fn wrong_final_text() {
    for run in turn_fails([Step::call_provider(), Step::say(" ")], "wrong_final_text") {
        run.says(&[&format!("and got \"{ANSWER} \"")]);
    }
}

#[test]
fn harness_error_names_the_limit_that_an_endless_line_meets() {
    let run =
        fails(Script::new().instead("initialize", [Step::endless_line()]), "harness_error").says(&["frame limit"]);
    assert!(run.artifact.to_string().len() < 100_000);
}

#[test]
fn a_failure_in_the_warm_session_fails_the_process() {
    let run = fails(Script::new().instead(PROMPT, [Step::fail(-1, "only once")]).only(2), "turn_error");
    let sessions = &run.processes()[0]["sessions"];
    assert_eq!((&sessions[0]["failure"], &sessions[1]["failure"]["code"]), (&json!(null), &json!("turn_error")));
}

#[test]
fn only_the_end_of_a_long_stderr_is_kept() {
    let script = Script::new().at_start([Step::stderr_flood(1 << 20), Step::stderr("last words"), Step::Exit(1)]);
    let lab = Lab::new();
    let run = lab.measure(script).failed_with("daemon_exited_before_listen").says(&["last words"]);
    let log = run.file("diagnostics.log");
    assert!(log.contains("last words") && (4096..6000).contains(&log.len()), "{log}");
}

#[test]
fn an_agent_that_speaks_only_acp_2_is_named_as_such() {
    let refusal = json!({"code": -32022, "message": "Unsupported protocol version", "data": {"supported": [2]}});
    for answer in [Step::Fail(refusal), Step::Reply(json!({"protocolVersion": 2}))] {
        let run = fails(Script::new().instead("initialize", [answer]), "harness_error");
        assert!(run.artifact.to_string().contains("speaks only ACP version 2") && !run.said().contains("Likely cause"));
    }
}

#[test]
fn an_agent_that_wants_a_sign_in_has_its_methods_named() {
    let methods = json!({"protocolVersion": 1, "authMethods": [{"id": "stored_login", "name": "Stored"}]});
    let script =
        Script::new().instead("initialize", [Step::Reply(methods)]).instead("session/new", [Step::fail(-32000, "no")]);
    fails(script, "session_create_failed").says(&["set `authenticate`", "stored_login"]);
}
