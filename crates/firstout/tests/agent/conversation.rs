//! Sessions, history, cancel, close and the startup profile.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use firstout_profile::{Field, Profile};
use serde_json::json;
use testkit::{MockProvider, wait_for};

use crate::client::{Client, Tree, command, history, model};

#[test]
fn a_prompt_is_one_streaming_request_and_its_answer_is_relayed() {
    let (model, tree) = (model(), Tree::new(&[]));
    let proxy = MockProvider::answering("from the proxy");
    let mut agent = command(&format!("{}/\r", model.base_url()));
    let mut client = Client::start(agent.env("OPENAI_API_KEY", "k").env("http_proxy", proxy.origin()));
    let session = client.new_session(&tree.path("work"));
    let answer = client.prompt(&session, "naïve 🦀");
    assert_eq!(answer.stop_reason(), "end_turn");
    assert_eq!(
        (answer.text("agent_thought_chunk"), answer.text("agent_message_chunk")),
        ("hm".into(), "heard: naïve 🦀".into())
    );
    let [request] = &model.requests()[..] else { panic!("not one request") };
    assert_eq!((&*request.path, &*request.headers["authorization"]), ("/v1/chat/completions", "Bearer k"));
    assert_eq!((&request.body["model"], &request.body["stream"]), (&json!("test-model"), &json!(true)));
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn each_session_keeps_its_own_history_and_runs_beside_the_others() {
    let (model, tree) = (model(), Tree::new(&[]));
    let mut client = Client::of(&model);
    let [first, second] = [(); 2].map(|()| client.new_session(&tree.path("work")));
    client.prompt(&first, "one");
    client.begin_prompt(&second, "stall");
    assert_eq!(client.read()["params"]["sessionId"], *second);
    client.prompt(&first, "two");
    assert_eq!(history(&model), ["user: one", "assistant: heard: one", "user: two"]);
}

#[test]
fn a_cancel_ends_the_turn_but_not_a_prompt_sent_right_behind_it() {
    let (model, tree) = (model(), Tree::new(&[]));
    let mut client = Client::of(&model);
    let session = client.new_session(&tree.path("work"));
    client.begin_prompt(&session, "stall");
    client.read();
    client.cancel(&session);
    client.begin_prompt(&session, "next");
    assert_eq!([client.answer().stop_reason(), client.answer().stop_reason()], ["cancelled", "end_turn"]);
    assert_eq!(history(&model), ["user: stall", "assistant: so far", "user: next"]);
}

#[test]
fn close_cancels_the_turn_and_forgets_the_session() {
    let (model, tree) = (model(), Tree::new(&[]));
    let mut client = Client::of(&model);
    let session = client.new_session(&tree.path("work"));
    client.begin_prompt(&session, "stall");
    client.read();
    assert_eq!(client.call("session/close", &json!({ "sessionId": session })).stop_reason(), "cancelled");
    assert_eq!(client.answer().response["result"], json!({}));
    assert_eq!(client.prompt(&session, "again").response["error"]["code"], -32002);
}

#[test]
fn the_end_of_input_ends_the_agent_in_mid_turn() {
    let (model, tree) = (model(), Tree::new(&[]));
    let mut client = Client::of(&model);
    let session = client.new_session(&tree.path("work"));
    client.begin_prompt(&session, "stall");
    client.read();
    client.child.stdin = None;
    assert!(wait_for("the exit", || client.child.try_wait().unwrap()).success());
}

#[test]
fn links_and_embedded_files_reach_the_model_as_text() {
    let (model, tree) = (model(), Tree::new(&[]));
    let mut client = Client::of(&model);
    let session = client.new_session(&tree.path("work"));
    let prompt = json!([
        { "type": "resource_link", "name": "a", "uri": "file:///a" },
        { "type": "resource", "resource": { "uri": "file:///b", "text": "bee" } },
    ]);
    client.call("session/prompt", &json!({ "sessionId": session, "prompt": prompt }));
    assert_eq!(history(&model), ["user: [a](file:///a)\nContents of file:///b:\nbee"]);
}

#[test]
fn instructions_are_read_from_the_top_down_and_only_from_trusted_places() {
    let tree = Tree::new(&[
        ("AGENTS.md", "\u{FEFF}outer\r\nrule\r\n"),
        ("secret", "the secret"),
        ("shared/AGENTS.md", "a stranger's"),
        ("shared/repo/rules.md", "inner rule"),
        ("shared/repo/sub/other", ""),
    ]);
    tree.link("shared/repo/AGENTS.md", "rules.md");
    tree.link("shared/repo/sub/AGENTS.md", "../../../secret");
    std::fs::set_permissions(tree.path("shared"), Permissions::from_mode(0o1777)).unwrap();
    let model = model();
    let mut client = Client::of(&model);
    let session = client.new_session(&tree.path("shared/repo/sub"));
    client.prompt(&session, "hi");
    let system = model.requests()[0].body["messages"][0]["content"].as_str().unwrap().to_owned();
    assert!(system.find(":\nouter\nrule").unwrap() < system.find("inner rule").unwrap(), "{system}");
    assert!(!system.contains("the secret") && !system.contains("stranger"), "{system}");
}

#[test]
fn the_profile_is_complete_and_sent_only_on_request() {
    let model = model();
    let unasked = Client::of(&model).call("initialize", &json!({ "protocolVersion": 1 })).response;
    assert_eq!(unasked["result"].get("_meta"), None);

    let params = json!({ "protocolVersion": 1, "_meta": firstout_profile::request_meta() });
    let result = Client::of(&model).call("initialize", &params).response["result"].to_string();
    let profile = Profile::from_initialize_result(&result).unwrap();
    assert!(profile.is_complete(), "{result}");
    for real in [Field::ProcessToProfilerReady, Field::ArgsParse, Field::AppInitialization, Field::TransportSetup] {
        assert!(profile.get(real) > Some(0.0), "{result}");
    }
    assert_eq!((profile.get(Field::ModuleImport), profile.get(Field::Skills)), (Some(0.0), Some(0.0)));
}
