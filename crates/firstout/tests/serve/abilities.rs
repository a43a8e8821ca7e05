//! What depends on the agent: modes, models, restoring, and the startup profile.

use serde_json::{Value, json};
use testkit::{Log, MockProvider, ProviderReply, Script, Step, wait_for};

use crate::daemon::{Daemon, serve};
use crate::{PROMPT, bare_initialize, said};

const AGENT_TAGS: [&str; 4] = ["session_load", "session_resume", "session_approval_mode_control", "session_set_model"];

fn agent_tags(daemon: &Daemon) -> [bool; 4] {
    let features = daemon.get("/capabilities").expect(200)["features"].take();
    AGENT_TAGS.map(|tag| features.as_array().unwrap().contains(&json!(tag)))
}

#[test]
fn mode_and_model_change_in_the_agent_and_in_what_clients_see() {
    let update = json!({"sessionUpdate": "current_mode_update", "currentModeId": "auto"});
    let daemon = Daemon::start(&Script::new().before(PROMPT, [Step::Update(update)]));
    let session = daemon.create();
    assert_eq!(agent_tags(&daemon), [true; 4]);
    let mut stream = session.events();

    let changed = session.post("/approval-mode", &json!({"mode": "plan"})).expect(200);
    assert_eq!(changed, json!({"sessionId": session.id, "mode": "plan", "previous": "default", "persisted": false}));
    assert_eq!(stream.first("approval_mode_changed")["data"]["next"], "plan");
    let refused = session.post("/approval-mode", &json!({"mode": "zz"})).refused(400, "invalid_approval_mode");
    assert_eq!(refused["allowed"], json!(["default", "plan", "auto-edit", "auto", "yolo"]));

    session.post("/model", &json!({"modelId": "large"})).expect(200);
    assert_eq!(stream.first("model_switched")["data"]["modelId"], "large");
    assert_eq!(session.post("/model", &json!({"modelId": "zz"})).expect(500)["code"], -32602);
    assert_eq!(stream.first("model_switch_failed")["data"]["requestedModelId"], "zz");
    session.post("/model", &json!({})).refused(400, "invalid_request");

    session.turn("the agent changes the mode itself");
    let snapshot = session.events_with("?snapshot=1", &[]).first("session_snapshot");
    assert_eq!([&snapshot["data"]["currentApprovalMode"], &snapshot["data"]["currentModelId"]], ["auto", "large"]);
}

#[test]
fn an_agent_with_no_extras_chats_and_the_rest_is_refused_by_name() {
    let log = Log::new();
    let script = Script::new().log(&log).instead("initialize", [bare_initialize()]);
    let daemon = Daemon::start(&script.instead("session/new", [Step::Reply(json!({"sessionId": "{{session}}"}))]));
    let session = daemon.create();
    assert_eq!(agent_tags(&daemon), [false; 4]);
    assert_eq!(said(&session.turn("hi")), ["hi"]);
    session.post("/approval-mode", &json!({"mode": "plan"})).refused(501, "agent_unsupported");
    session.post("/model", &json!({"modelId": "large"})).refused(501, "agent_unsupported");
    assert_eq!(said(session.post("/load", &json!({})).expect(200)["compactedReplay"].as_array().unwrap()), ["hi"]);
    let listed = daemon.get(&daemon.list_path()).expect(200);
    assert_eq!(listed["sessions"][0]["sessionId"], session.id);

    // While this one is open, the agent is not replaced.
    daemon.create();
    session.close().expect(204);
    session.post("/load", &json!({})).refused(501, "agent_unsupported");
    session.post("/resume", &json!({})).refused(501, "agent_unsupported");
    daemon.create();
    let methods: Vec<_> = log.frames().into_iter().map(|(_, mut frame)| frame["method"].take()).collect();
    assert_eq!(methods, ["initialize", "session/new", PROMPT, "session/new", "session/new"]);
}

#[test]
fn a_model_is_set_through_its_config_option_unless_only_the_older_list_has_it() {
    let log = Log::new();
    let choices = json!([{"value": "small"}, {"value": "medium"}]);
    let opened = json!({
        "sessionId": "s",
        "models": {"currentModelId": "small", "availableModels": [{"modelId": "medium"}, {"modelId": "large"}]},
        "configOptions": [{"id": "engine", "category": "model", "currentValue": "small", "options": choices}],
    });
    let script = Script::new().log(&log).instead("session/new", [Step::Reply(opened)]);
    let daemon = Daemon::start(&script.instead("session/set_config_option", [Step::Reply(json!({}))]));
    let session = daemon.session(&daemon.post("/session", &json!({"modelServiceId": "medium"})).expect(200));
    assert_eq!(session.get("/context").expect(200)["state"]["models"]["currentModelId"], "medium");
    session.post("/model", &json!({"modelId": "large"})).expect(200);

    let params =
        |method| log.received(method).into_iter().map(|(_, mut frame)| frame["params"].take()).collect::<Value>();
    assert_eq!(
        params("session/set_config_option"),
        json!([{"sessionId": "s", "configId": "engine", "value": "medium"}])
    );
    assert_eq!(params("session/set_model"), json!([{"sessionId": "s", "modelId": "large"}]));
}

#[test]
fn a_prompt_block_goes_only_to_an_agent_that_offered_to_take_it() {
    let kinds = [("image", "image"), ("audio", "audio"), ("resource", "embeddedContext")];
    for (offered, capability) in kinds {
        let log = Log::new();
        let promises = json!({"protocolVersion": 1, "agentCapabilities": {"promptCapabilities": {capability: true}}});
        let daemon = Daemon::start(&Script::new().log(&log).instead("initialize", [Step::Reply(promises)]));
        let session = daemon.create();
        let blocks = |kind| json!([{"type": "text", "text": "look"}, {"type": "resource_link"}, {"type": kind}]);
        for (kind, _) in kinds {
            let reply = session.post("/prompt", &json!({"prompt": blocks(kind)}));
            if kind == offered {
                reply.expect(202);
            } else {
                assert!(reply.refused(501, "agent_unsupported")["error"].as_str().unwrap().contains(kind));
            }
        }
        session
            .send("POST", "/prompt", r#"{"prompt":[{"type":"text","type":"image"}]}"#)
            .refused(400, "invalid_prompt");
        session.wait_idle();
        let sent: Vec<_> =
            log.received(PROMPT).into_iter().map(|(_, mut frame)| frame["params"]["prompt"].take()).collect();
        assert_eq!(sent, [blocks(offered)]);
    }
}

#[test]
fn a_reused_session_id_does_not_join_two_conversations() {
    let daemon = Daemon::start(&Script::new().instead("session/new", [Step::Reply(json!({"sessionId": "same"}))]));
    let session = daemon.create();
    daemon.try_create().refused(502, "invalid_agent_response");
    assert_eq!(said(&session.turn("hi")), ["hi"]);
}

fn with_profile(profile: &Value) -> Script {
    let result = json!({"protocolVersion": 1, "_meta": {"qwen.daemon.channelStartupProfile": profile}});
    Script::new().instead("initialize", [Step::Reply(result)])
}

#[test]
fn the_startup_profile_reaches_status_and_a_collector_that_never_answers() {
    let (log, collector) = (Log::new(), MockProvider::start(|_| ProviderReply::Stall(vec![])));
    let script = with_profile(&json!({"v": 1, "phases": {"argsParseMs": 12.5, "acpImportMs": -1}})).log(&log);
    let mut command = serve(&[]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin()).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    let daemon = Daemon::spawn(command.arg("--").args(script.command()));
    assert_eq!(said(&daemon.create().turn("hi")), ["hi"]);

    let (pid, initialize) = &log.received("initialize")[0];
    assert_eq!(initialize["params"]["_meta"], json!({"qwen.daemon.channelStartupProfile": {"v": 1}}));
    let channel = daemon.channel();
    assert_eq!((&channel["pid"], &channel["startupProfile"]["phases"]), (&json!(pid), &json!({"argsParseMs": 12.5})));
    let export = wait_for("the span", || collector.requests().pop());
    let span = &export.body["resourceSpans"][0]["scopeSpans"][0]["spans"][0];
    assert_eq!(span["name"], "channel.initialize");
    let attribute = json!({"key": "qwen-code.daemon.acp_startup.phase.args_parse_ms", "value": {"doubleValue": 12.5}});
    assert!(span["attributes"].as_array().unwrap().contains(&attribute), "{span}");
}

#[test]
fn a_malformed_profile_changes_nothing() {
    for profile in [json!("text"), json!({"v": 2})] {
        let daemon = Daemon::start(&with_profile(&profile));
        daemon.create();
        assert_eq!(daemon.channel()["startupProfile"], Value::Null);
    }
}
