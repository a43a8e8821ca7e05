//! Agents that want `authenticate` before a session.

use serde_json::json;
use testkit::{Log, Script, Signal, Step, signal, wait_until};

use crate::daemon::Daemon;

/// It cannot close sessions, and opens none before `authenticate`.
fn agent(log: &Log) -> Script {
    let methods = json!([{"id": "stored-login", "name": "Stored login"}, {"id": "api-key", "name": "Key"}]);
    let refuse = vec![Step::fail(-32000, "Authentication required")];
    let remember = |text: &str| Step::Remember { name: "signed".into(), text: text.into() };
    Script::new()
        .log(log)
        .at_start([remember("out")])
        .instead("initialize", [Step::Reply(json!({"protocolVersion": 1, "authMethods": methods}))])
        .before("authenticate", [Step::Sleep(50), remember("in")])
        .before("session/new", [Step::IfContains { text: "{{var:signed}}".into(), part: "out".into(), steps: refuse }])
}

#[test]
fn each_process_is_authenticated_before_its_first_session() {
    let log = Log::new();
    let daemon = Daemon::with(&["--authenticate", "stored-login"], &agent(&log));
    let mut stream = daemon.create().events();
    signal(daemon.agent_pid(), Signal::KILL);
    stream.until("session_died");
    daemon.create().close().expect(204);
    wait_until("the replacement", || daemon.channel()["starts"] == 3);
    daemon.create();

    let calls = log.received("authenticate");
    assert!(calls.iter().map(|(pid, _)| *pid).eq(log.starts().iter().map(|start| start.pid)));
    assert!(calls.iter().all(|(_, call)| call["params"] == json!({"methodId": "stored-login"})));
}

#[test]
fn without_the_flag_the_error_names_it_and_the_agents_methods() {
    let log = Log::new();
    let error = Daemon::start(&agent(&log)).try_create().expect(500);
    assert_eq!((&error["code"], &error["authMethods"]), (&json!(-32000), &json!(["stored-login", "api-key"])));
    for part in ["Authentication required", "--authenticate METHOD", "stored-login, api-key"] {
        assert!(error["error"].as_str().unwrap().contains(part), "{error}");
    }
}

#[test]
fn a_refused_method_fails_the_start_and_the_error_names_the_others() {
    let log = Log::new();
    let script = agent(&log).instead("authenticate", [Step::fail(-32602, "Unknown method")]);
    let error = Daemon::with(&["--authenticate", "typo"], &script).try_create().refused(503, "agent_start_failed");
    for part in ["--authenticate typo", "Unknown method", "stored-login, api-key"] {
        assert!(error["error"].as_str().unwrap().contains(part), "{error}");
    }
}
