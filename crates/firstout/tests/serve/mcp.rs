//! The MCP servers that a request names.

use serde_json::json;
use testkit::{Log, Script, Step};

use crate::daemon::Daemon;

const ROUTES: [(&str, &str); 3] =
    [("/session", "session/new"), ("/session/a/load", "session/load"), ("/session/b/resume", "session/resume")];

#[test]
fn servers_are_refused_unless_the_operator_allowed_them() {
    let daemon = Daemon::start(&Script::new());
    for (route, _) in ROUTES {
        let body = json!({"mcpServers": [{"name": "files", "command": "/bin/true"}]});
        let error = daemon.post(route, &body).refused(403, "mcp_servers_not_allowed");
        assert!(error["error"].as_str().unwrap().contains("--allow-mcp-servers"));
        assert_eq!(daemon.post(route, &json!({"mcpServers": []})).expect(200)["attached"], false);
    }
}

#[test]
fn allowed_servers_reach_the_agent_or_the_request_fails() {
    let log = Log::new();
    let offers = json!({"loadSession": true, "sessionCapabilities": {"resume": {}}, "mcpCapabilities": {"http": true}});
    let initialize = Step::Reply(json!({"protocolVersion": 1, "agentCapabilities": offers}));
    let daemon = Daemon::with(&["--allow-mcp-servers"], &Script::new().log(&log).instead("initialize", [initialize]));
    let remote =
        |kind| json!({"type": kind, "name": "web", "url": "http://mcp.test", "headers": [], "_meta": {"a": 1}});
    let asked = json!({"mcpServers": [{"type": "stdio", "name": "files", "command": "/bin/true"}, remote("http")]});
    let complete = json!([{"name": "files", "command": "/bin/true", "args": [], "env": []}, remote("http")]);

    for (route, method) in ROUTES {
        let wrong_env = json!([{"name": "files", "command": "/bin/true", "env": {"A": "b"}}]);
        for list in
            [json!({"files": {"command": "/bin/true"}}), json!([{"name": "x"}]), wrong_env, json!([remote("ws")])]
        {
            daemon.post(route, &json!({"mcpServers": list})).refused(400, "invalid_mcp_servers");
        }
        daemon.post(route, &json!({"mcpServers": [remote("sse")]})).refused(501, "agent_unsupported");
        daemon.post(route, &asked).expect(200);
        assert_eq!(log.received(method)[0].1["params"]["mcpServers"], complete);

        for same in [&asked, &json!({})] {
            assert_eq!(daemon.post(route, same).expect(200)["attached"], true);
        }
        daemon.post(route, &json!({"mcpServers": [remote("http")]})).refused(409, "mcp_servers_mismatch");
    }
}
