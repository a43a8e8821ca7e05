//! The official SDKs' clients get the same from the reference servers through the shim as directly.

use serde_json::{Value, json};
use testkit::real;

use crate::desk::{Desk, FIRSTOUT};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/sdk");

fn python() -> String {
    real::folder("mcp-python").join("bin/python").display().to_string()
}

/// Each server's command, the calls to make, and what their results must hold.
fn servers(desk: &Desk) -> Vec<(Vec<String>, Value, &'static str)> {
    let call = |name: &str, arguments: Value| json!({"name": name, "arguments": arguments});
    let command = |name: &str, arguments: &[&str]| {
        let program = real::mcp_server(name).display().to_string();
        [program].into_iter().chain(arguments.iter().map(|&word| word.into())).collect()
    };
    let project = desk.text_path("project");
    let everything = json!([
        call("echo", json!({"message": "héllo \"there\""})),
        call("get-sum", json!({"a": 1, "b": "no number"})),
        call("get-tiny-image", json!({})),
        call("get-structured-content", json!({"location": "Chicago"})),
        call("trigger-long-running-operation", json!({"duration": 0.4, "steps": 2})),
        call("trigger-sampling-request", json!({"prompt": "Say it"})),
        call("trigger-elicitation-request", json!({})),
        call("get-roots-list", json!({})),
        call("no-such-tool", json!({})),
    ]);
    let python_server = vec![python(), format!("{SCRIPTS}/server.py")];
    vec![
        (command("everything", &[]), everything, "Echo: héllo"),
        (command("filesystem", &[&project]), json!([call("read_text_file", json!({"path": "note"}))]), "the note"),
        (command("memory", &[]), json!([call("search_nodes", json!({"query": "none"}))]), "relations"),
        (command("git", &[]), json!([call("git_status", json!({"repo_path": project}))]), "No commits yet"),
        (python_server, json!([call("add", json!({"a": 40, "b": 2}))]), "42"),
    ]
}

/// Returns what the client saw of each server.
fn compare(client: &[String]) -> Vec<Value> {
    let desk = Desk::new();
    desk.write("project/note", "the note");
    assert!(desk.command("git").arg("init").output().unwrap().status.success());
    let compare_one = |(server, calls, mark): (Vec<String>, Value, &str)| {
        let run = |prefix: &[&str]| {
            let mut command = desk.command(&client[0]);
            command.args(&client[1..]).arg(calls.to_string()).args(prefix).args(&server).env("PATH", real::path());
            let output = command.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            serde_json::from_slice::<Value>(&output.stdout).unwrap()
        };
        let direct = run(&[]);
        assert!(direct["calls"].to_string().contains(mark), "{}", direct["calls"]);
        assert_eq!(run(&[FIRSTOUT, "mcp", "--"]), direct);

        // The one difference: a stored handshake says that the lists may change.
        let mut expected = direct.clone();
        for list in ["tools", "prompts", "resources"] {
            if let Some(capability) =
                expected["capabilities"].get_mut(list).filter(|_| direct["version"] != "2026-07-28")
            {
                capability["listChanged"] = true.into();
            }
        }
        assert_eq!(run(&[FIRSTOUT, "mcp", "--"]), expected);
        let status = desk.status();
        assert!(status["hits"] == 1 && status["lastChange"].is_null() && status["lastFailure"].is_null(), "{status}");
        direct
    };
    servers(&desk).into_iter().map(compare_one).collect()
}

#[test]
#[ignore = "needs the MCP SDKs and servers"]
fn the_typescript_client_sees_no_difference() {
    let sdk = real::folder("mcp").join("node_modules/@modelcontextprotocol/sdk");
    let seen =
        compare(&[real::node().display().to_string(), format!("{SCRIPTS}/client.mjs"), sdk.display().to_string()]);
    let calls = seen[0]["calls"].to_string();
    assert!(["sampled", "decline", "file://", "\"total\":2"].iter().all(|mark| calls.contains(mark)), "{calls}");
}

#[test]
#[ignore = "needs the MCP SDKs and servers"]
fn the_python_client_sees_no_difference_in_either_era() {
    let seen = compare(&[python(), format!("{SCRIPTS}/client.py")]);
    assert_eq!((&seen[0]["version"], &seen[3]["version"]), (&json!("2025-11-25"), &json!("2026-07-28")));
    assert_eq!(seen[4]["honored"]["toolsListChanged"], true);
}
