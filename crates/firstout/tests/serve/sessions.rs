//! How sessions begin and end.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Log, Script, Step, wait_for, wait_until};

use crate::client::Connection;
use crate::daemon::{Daemon, Session, prompt_body};
use crate::{PROMPT, on, said, types};

#[test]
fn the_agent_starts_at_boot_and_concurrent_callers_share_it_and_the_single_session() {
    let log = Log::new();
    let gate = log.folder().join("gate");
    let script = Script::new().log(&log).before("initialize", [Step::WaitForFile(gate.to_str().unwrap().into())]);
    let daemon = Daemon::start(&script.before("session/new", [Step::Sleep(50)]));
    wait_until("initialize, with no request made", || log.received("initialize").len() == 1);
    assert_eq!(daemon.get("/health?deep=1").expect(200)["channelAlive"], false);

    let answers = thread::scope(|scope| {
        let callers = [(); 8].map(|()| scope.spawn(|| daemon.post("/session", &json!({})).expect(200)));
        std::fs::write(gate, "").unwrap();
        callers.map(|caller| caller.join().unwrap())
    });
    assert!(answers.iter().all(|answer| answer["sessionId"] == answers[0]["sessionId"]));
    assert!(answers[1..].iter().all(|answer| answer["clientId"] != answers[0]["clientId"]));
    assert_eq!(answers.iter().filter(|answer| answer["attached"] == false).count(), 1);
    assert_eq!((log.starts().len(), log.received("session/new").len()), (1, 1));
    assert_eq!(log.received("session/new")[0].1["params"]["cwd"], daemon.workspace());
    assert_ne!(daemon.create().id, answers[0]["sessionId"]);
}

#[test]
fn create_checks_its_fields() {
    let daemon = Daemon::start(&Script::new());
    let create = |body: Value| daemon.post("/session", &body);
    create(json!({"cwd": "relative"})).refused(400, "invalid_cwd");
    create(json!({"cwd": "/x".repeat(2049)})).refused(400, "invalid_cwd");
    assert_eq!(create(json!({"cwd": "/"})).refused(400, "workspace_mismatch")["boundWorkspace"], daemon.workspace());
    create(json!({"sessionScope": "other"})).refused(400, "invalid_session_scope");
    create(json!({"worktree": {}})).refused(400, "unsupported_field");
    create(json!({"approvalMode": "strictest"})).refused(400, "invalid_approval_mode");
    assert_eq!(daemon.get("/health?deep=1").expect(200)["sessions"], 0);

    let body = json!({"cwd": daemon.workspace() + "/./", "approvalMode": "plan", "modelServiceId": "large"});
    let state = daemon.session(&create(body).expect(200)).get("/context").expect(200)["state"].take();
    assert_eq!([&state["modes"]["currentModeId"], &state["models"]["currentModelId"]], ["plan", "large"]);
}

#[test]
fn the_session_limit_holds_for_concurrent_creates_and_spares_an_attach() {
    let daemon = Daemon::with(&["--max-sessions", "3"], &Script::new().before("session/new", [Step::Sleep(50)]));
    let shared = daemon.session(&daemon.post("/session", &json!({})).expect(200));
    let mut statuses = thread::scope(|scope| {
        [(); 5].map(|()| scope.spawn(|| daemon.try_create().status)).map(|caller| caller.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 503, 503, 503]);
    assert_eq!(daemon.try_create().refused(503, "session_limit_exceeded")["limit"], 3);
    assert_eq!(daemon.post("/session", &json!({})).expect(200)["attached"], true);
    shared.close().expect(204);
    assert_eq!(daemon.post("/session", &json!({})).expect(200)["attached"], false);
}

#[test]
fn close_ends_every_prompt_and_then_the_streams() {
    let log = Log::new();
    let daemon = Daemon::start(&Script::new().log(&log).instead(PROMPT, [Step::WaitForCancel]));
    let session = daemon.create();
    let prompts = [session.prompt("one"), session.prompt("two")];
    let stream = session.events();
    session.close().expect(204);

    let events: Vec<_> = stream.collect();
    assert_eq!(types(&events), ["turn_error", "turn_error", "session_closed"]);
    assert_eq!([0, 1].map(|at| events[at]["data"]["promptId"].clone()), prompts);
    assert_eq!(events[2]["data"]["closedBy"], session.client);
    // The daemon answers a close without the agent if that is slow.
    wait_until_closed(&log, &session);
    assert_eq!([PROMPT, "session/cancel", "session/close"].map(|method| log.received(method).len()), [1; 3]);
    session.close().refused(404, "session_not_found");
    wait_until("the events to be freed", || daemon.get("/daemon/status").body["runtime"]["events"]["bytes"] == 0);
}

#[test]
fn a_session_ends_when_its_last_client_detaches_unless_it_is_working() {
    let daemon = Daemon::start(&Script::new().instead(PROMPT, [Step::WaitForCancel]));
    let [first, second] = [(); 2].map(|()| daemon.session(&daemon.post("/session", &json!({})).expect(200)));
    first.post("/detach", &json!({})).expect(204);
    first.post("/heartbeat", &json!({})).refused(400, "invalid_client_id");
    assert_eq!(second.post("/heartbeat", &json!({})).expect(200)["clientId"], second.client);
    second.post("/detach", &json!({})).expect(204);
    second.get("/status").refused(404, "session_not_found");

    let busy = daemon.create();
    busy.prompt("work");
    busy.post("/detach", &json!({})).expect(204);
    assert_eq!(daemon.get(&format!("/session/{}/status", busy.id)).expect(200)["clientCount"], 0);
}

/// Opens a session and puts it to `work`. On a busy machine the reaper may come in between, so this tries again.
fn open_and<T>(daemon: &Daemon, work: impl Fn(&Session) -> Option<T>) -> (Session<'_>, T) {
    wait_for("a session that lasts until it is used", || {
        let session = daemon.session(&Some(daemon.try_create()).filter(|reply| reply.status != 404)?.expect(200));
        work(&session).map(|outcome| (session, outcome))
    })
}

fn prompting(text: &str) -> impl Fn(&Session) -> Option<()> {
    move |session| (session.post("/prompt", &prompt_body(text)).status == 202).then_some(())
}

fn wait_until_closed(log: &Log, session: &Session) {
    let is_it = |(_, frame): &(_, Value)| frame["params"]["sessionId"] == session.id;
    wait_until("the session to be closed", || log.received("session/close").iter().any(is_it));
}

#[test]
fn only_sessions_with_no_reader_and_no_work_are_reaped() {
    let log = Log::new();
    let steps = [on("ask", [Step::ask_permission(json!(1))]), Step::WaitForCancel];
    let daemon = Daemon::with(&["--session-idle-timeout-ms", "300"], &Script::new().log(&log).instead(PROMPT, steps));
    let (watched, reader) = open_and(&daemon, |session| {
        let mut reader = Connection::open(&daemon.address);
        (reader.begin(&format!("GET /session/{}/events", session.id), &[], "").status == 200).then_some(reader)
    });
    let (working, ()) = open_and(&daemon, prompting("work"));
    let (asking, ()) = open_and(&daemon, prompting("ask"));
    let (idle, ()) = open_and(&daemon, |_| Some(()));

    wait_until_closed(&log, &asking);
    wait_until_closed(&log, &idle);
    assert_eq!([&watched, &working, &asking, &idle].map(|session| session.get("/status").status), [200, 200, 404, 404]);
    drop(reader);
    wait_until_closed(&log, &watched);
}

#[test]
fn a_request_at_the_end_of_long_work_gets_the_whole_idle_time_for_its_vote() {
    let log = Log::new();
    let script = Script::new().log(&log).instead(PROMPT, [Step::Sleep(500), Step::ask_permission(json!(1))]);
    let flags = ["--session-idle-timeout-ms", "500", "--session-reap-interval-ms", "10"];
    let daemon = Daemon::with(&flags, &script);
    let (session, start) =
        open_and(&daemon, |session| Some(Instant::now()).filter(|_| prompting("go")(session).is_some()));
    wait_until_closed(&log, &session);
    assert!(start.elapsed() >= Duration::from_secs(1), "the work, and then the idle time");
}

#[test]
fn a_session_that_arrives_after_its_deadline_is_closed_again() {
    let log = Log::new();
    let gate = log.folder().join("gate");
    let script = Script::new().log(&log).before("session/new", [Step::WaitForFile(gate.to_str().unwrap().into())]);
    let daemon = Daemon::with(&["--initialize-timeout-ms", "2000", "--max-sessions", "1"], &script);
    daemon.agent_pid();
    let error = daemon.try_create().refused(504, "agent_timeout");
    assert!(error["error"].as_str().unwrap().contains("session/new"));
    std::fs::write(gate, "").unwrap();
    wait_until("the late session to be closed", || log.received("session/close").len() == 1);
    // Its place is free again. On a busy machine this create can miss the deadline too.
    wait_for("an answer in time", || Some(daemon.try_create()).filter(|reply| reply.status != 504)).expect(200);
}

#[test]
fn load_of_an_open_session_returns_what_the_ring_has_lost() {
    let script = Script::new().instead(PROMPT, [Step::burst(100), on("wait", [Step::say("!"), Step::WaitForCancel])]);
    let daemon = Daemon::with(&["--event-ring-size", "16"], &script);
    let session = daemon.create();
    session.turn("first");
    let stream = session.events();
    session.prompt("wait");
    let last = stream.take(102).last().unwrap();

    let loaded = session.post("/load", &json!({})).expect(200);
    let whole: String = (0..100).map(|number| number.to_string()).collect();
    let [finished, running] = ["compactedReplay", "liveJournal"].map(|name| loaded[name].as_array().unwrap());
    assert_eq!(types(finished), ["session_update", "session_update", "turn_complete"]);
    assert_eq!((said(finished), said(running)), (vec![&*whole], vec![&*format!("{whole}!")]));
    assert_eq!((&loaded["lastEventId"], &loaded["hasActivePrompt"]), (&last["id"], &json!(true)));
    assert_eq!((&loaded["clientId"], &loaded["partial"]), (&json!(session.client), &Value::Null));
    assert_eq!(session.post("/resume", &json!({})).expect(200).get("compactedReplay"), None);
}

#[test]
fn a_history_that_lost_its_start_says_so() {
    let flags = ["--event-ring-size", "2", "--compacted-replay-max-bytes", "2000"];
    let daemon = Daemon::with(&flags, &Script::new().instead(PROMPT, [Step::Burst { count: 50, width: 100 }]));
    let session = daemon.create();
    session.turn("go");
    assert_eq!(session.post("/load", &json!({})).expect(200)["partial"], true);
}

#[test]
fn a_resumed_session_does_not_pass_its_history_off_as_whole() {
    let daemon = Daemon::start(&Script::new());
    daemon.post("/session/resumed/resume", &json!({})).expect(200);
    assert_eq!(daemon.post("/session/resumed/load", &json!({})).expect(200)["partial"], true);
    assert_eq!(daemon.post("/session/loaded/load", &json!({})).expect(200).get("partial"), None);
}

#[test]
fn an_agent_that_dies_while_the_mode_is_set_is_named_as_the_cause() {
    let daemon = Daemon::start(&Script::new().before("session/set_mode", [Step::Crash]));
    daemon.post("/session", &json!({"approvalMode": "plan"})).refused(503, "channel_closed");
}

#[test]
fn concurrent_loads_share_one_and_an_unknown_session_is_not_found() {
    let log = Log::new();
    let missing = [Step::fail(-32002, "Resource not found")];
    let script = Script::new().log(&log).before("session/load", [Step::Sleep(50)]).instead("session/resume", missing);
    let daemon = Daemon::start(&script);
    let mut attached = thread::scope(|scope| {
        let load = || daemon.post("/session/stored/load", &json!({})).expect(200)["attached"] == true;
        [(); 3].map(|()| scope.spawn(load)).map(|caller| caller.join().unwrap())
    });
    attached.sort_unstable();
    assert_eq!((attached, log.received("session/load").len()), ([false, true, true], 1));
    daemon.post("/session/other/resume", &json!({})).refused(404, "session_not_found");
}

#[test]
fn the_list_has_open_and_stored_sessions_in_pages() {
    let stored = |id, cwd| json!({"sessionId": id, "cwd": cwd, "title": "An old one"});
    let page =
        json!({"sessions": [stored("old", "{{cwd}}"), stored("foreign", "/"), stored("session-{{pid}}-1", "{{cwd}}")]});
    let daemon = Daemon::start(&Script::new().instead("session/list", [Step::Reply(page)]));
    let session = daemon.create();
    let path = daemon.list_path();

    let first = daemon.get(&format!("{path}?size=1")).expect(200);
    assert_eq!(first["sessions"], json!([session.get("/status").expect(200)]));
    let rest = daemon.get(&format!("{path}?cursor={}", first["nextCursor"].as_str().unwrap())).expect(200);
    assert_eq!((rest["sessions"].as_array().unwrap().len(), rest.get("nextCursor")), (1, None));
    assert_eq!([&rest["sessions"][0]["sessionId"], &rest["sessions"][0]["displayName"]], ["old", "An old one"]);
    daemon.get("/workspace/%2F/sessions").refused(400, "workspace_mismatch");
}
