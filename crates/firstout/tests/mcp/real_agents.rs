//! Real agents, with a scripted server behind the shim.

use serde_json::{Value, json};
use testkit::mcp::{Behavior, tool};
use testkit::{MockProvider, ProviderReply, real, wait_until};

use crate::desk::ordinary;
use crate::user::{Servers, User, behind_the_shim};
use testkit::{ANSWER, FakeProvider};

/// A user whose store holds the scripted server's answers to this agent, and whose server next waits for `gate`.
fn user_after_a_first_launch(preset: &str, provider_url: &str) -> User {
    let user = User::of(preset, provider_url);
    user.configure(&Servers::from([("tickets", behind_the_shim(user.desk.server()))]), None);
    let mut agent = user.launch();
    agent.new_thread().prompt();
    wait_until("the tools to be stored", || {
        user.desk
            .stored_files()
            .iter()
            .any(|file| std::fs::read_to_string(file).is_ok_and(|it| it.contains("find_ticket")))
    });
    drop(agent);
    user
}

fn gated(user: &User, tools: Vec<Value>) -> Behavior {
    let _ = std::fs::remove_file(user.desk.path("gate"));
    Behavior { tools, gate: Some(user.desk.path("gate")), ..ordinary() }
}

#[test]
#[ignore = "needs real agents"]
fn each_agent_is_answered_from_the_store_and_passes_the_check() {
    for preset in real::PRESETS {
        let provider = FakeProvider::start();
        let user = user_after_a_first_launch(preset, &provider.url);
        let (misses, log) = (user.desk.status()["misses"].clone(), user.desk.server_log());
        user.desk.behave(&gated(&user, ordinary().tools));
        let mut agent = user.launch();
        agent.new_thread().prompt();
        // qwen leaves it to the model to search for a server's tools.
        let request = provider.requests.lock().unwrap().pop().unwrap();
        assert!(preset == "qwen" || request.contains("find_ticket"), "{preset}: {}", user.desk.status());

        user.desk.write("gate", "");
        wait_until("the check", || user.desk.server_log()[log.len()..].contains("firstout-check"));
        let status = user.desk.status();
        assert!(
            status["misses"] == misses && status["hits"] != 0 && status["lastChange"].is_null(),
            "{preset}: {status}"
        );
    }
}

#[test]
#[ignore = "needs real agents"]
fn an_agent_calls_a_tool_while_the_server_is_still_starting() {
    let provider = MockProvider::start(|request| {
        let function = json!({"name": "tickets_find_ticket", "arguments": r#"{"title":"early"}"#});
        let text = String::from_utf8_lossy(&request.bytes);
        if text.contains("tickets_find_ticket") && !text.contains("tool_call_id") {
            ProviderReply::Deltas(vec![
                json!({"tool_calls": [{"index": 0, "id": "1", "type": "function", "function": function}]}),
            ])
        } else {
            ProviderReply::Text(ANSWER.into())
        }
    });
    let user = user_after_a_first_launch("opencode", &provider.origin());
    user.desk.behave(&gated(&user, ordinary().tools));
    // The shim starts a lazy server only for the call, so the gate opens only after that has come.
    let mut lazy = behind_the_shim(user.desk.server());
    lazy.insert(2, "--lazy".into());
    user.configure(&Servers::from([("tickets", lazy)]), None);
    let (starts, requests) = (user.desk.starts(), provider.requests().len());
    std::thread::scope(|scope| {
        let turn = scope.spawn(|| user.launch().new_thread().prompt());
        wait_until("the call to start the server", || user.desk.starts() > starts);
        assert!(provider.requests().len() > requests && !turn.is_finished());
        user.desk.write("gate", "");
    });
    let results = provider.requests().split_off(requests);
    assert!(results.iter().any(|request| request.body.to_string().contains(r#"the server got {\"title\":\"early\"}"#)));
}

/// Each change is made behind the shim's back. The thread that follows starts on the old list, and then gets the new.
fn changes_reach_the_next_request(preset: &str, changes: &[(&str, Vec<Value>)]) {
    let provider = FakeProvider::start();
    let user = user_after_a_first_launch(preset, &provider.url);
    for (mark, tools) in changes {
        user.desk.behave(&gated(&user, tools.clone()));
        let mut agent = user.launch();
        let last_request = || provider.requests.lock().unwrap().pop().unwrap();
        agent.new_thread().prompt();
        let request = last_request();
        assert!(request.contains("find_ticket") && !request.contains(mark), "{preset}: {mark}");

        let log = user.desk.server_log();
        user.desk.write("gate", "");
        wait_until("each of the agent's connections to ask again", || {
            let log = &user.desk.server_log()[log.len()..];
            let asked = log.matches("tools/list").count() - log.matches("firstout-check").count();
            asked >= user.desk.processes().iter().filter(|it| it.name == "scripted-mcp").count().max(1)
        });
        // gemini asks once more, half a second later, if its first answer seemed to change nothing.
        std::thread::sleep(std::time::Duration::from_secs(2));
        agent.prompt();
        assert!(last_request().contains(mark), "{preset}: {mark}");
    }
}

#[test]
#[ignore = "needs real agents"]
fn a_changed_description_schema_and_tool_set_each_reach_the_next_request() {
    let described = tool("find_ticket", "NEW_DESCRIPTION", "title");
    let reshaped = tool("find_ticket", "NEW_DESCRIPTION", "new_parameter");
    let changes = [
        ("NEW_DESCRIPTION", vec![described]),
        ("new_parameter", vec![reshaped.clone()]),
        ("new_tool", vec![reshaped, tool("new_tool", "Closes a ticket", "title")]),
    ];
    for preset in ["gemini", "opencode"] {
        changes_reach_the_next_request(preset, &changes);
    }
    // claude gives the model only the tools' names.
    changes_reach_the_next_request("claude", &changes[2..]);
}
