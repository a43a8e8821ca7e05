//! Sessions between a scripted client and a model of a server, with no process and no clock.

mod peers;
mod properties;

use std::time::Duration;

use firstout_process::Exit;
use serde_json::{Value, json};

use self::peers::{ModelServer, Rig, call, initialize, modern, notification, request, tool};
use super::{Effect, Ending, Finding};

const SECOND: Duration = Duration::from_secs(1);

fn opening() -> Vec<Value> {
    vec![initialize(), notification("notifications/initialized"), request("list", "tools/list", json!({}))]
}

fn modern_opening() -> Vec<Value> {
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let requests = [("discover", "server/discover", json!({})), ("listen", "subscriptions/listen", filter)];
    let requests = requests.into_iter().chain([("list", "tools/list", json!({}))]);
    requests.map(|(id, method, params)| modern(request(id, method, params))).collect()
}

/// A second launch that has been given the stored answers to `opening`, by a server that `change` has since changed.
fn second_launch(opening: &[Value], change: impl FnOnce(&mut ModelServer)) -> Rig {
    let mut server = ModelServer::new();
    let stored = Rig::first_launch(&server, opening);
    change(&mut server);
    let mut rig = Rig::new(server, Some(stored));
    rig.send_all(opening);
    assert!(rig.session.is_standing_in());
    rig
}

fn finding(rig: &Rig) -> &Finding {
    let found = rig.effects.iter().find_map(|effect| match effect {
        Effect::Checked { finding, .. } => Some(finding),
        _ => None,
    });
    found.expect("a check")
}

fn has_failed(rig: &Rig) -> bool {
    rig.effects.iter().any(|effect| matches!(effect, Effect::Failed(_)))
}

#[test]
fn what_was_said_before_the_start_reaches_the_server_in_order() {
    let mut rig = second_launch(&opening(), |_| {});
    rig.send_all(&[
        request("level", "logging/setLevel", json!({"level": "debug"})),
        request("ping", "ping", json!({})),
    ]);
    assert!(rig.session.is_standing_in() && rig.response("level")["result"] == json!({}));
    rig.send_all(&[call("first", "a"), request("second", "unknown/method", json!({}))]);
    rig.settle();
    let expected =
        "initialize notifications/initialized tools/list tools/list logging/setLevel tools/call unknown/method";
    assert_eq!(rig.server.methods(), expected);
    assert_eq!((rig.response("second")["error"]["code"].as_i64(), finding(&rig)), (Some(-32601), &Finding::default()));
}

#[test]
fn a_call_that_is_cancelled_while_it_waits_never_runs() {
    let mut rig = second_launch(&opening(), |_| {});
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "gone"}});
    rig.send_all(&[call("gone", "a"), cancel, call("kept", "b")]);
    rig.settle();
    assert_eq!(rig.server.calls(), ["b"]);
}

#[test]
fn a_changed_schema_is_announced_and_refused_until_the_client_has_seen_it() {
    let mut rig = second_launch(&opening(), |server| server.tools = vec![tool("a", "new", "x"), tool("b", "old", "y")]);
    rig.send_all(&[call("described", "a"), call("changed", "b")]);
    rig.settle();
    assert_eq!(rig.notifications(), ["notifications/tools/list_changed"]);
    let refusal = &rig.response("changed")["result"];
    assert!(
        refusal["isError"] == true && refusal["content"][0]["text"].as_str().unwrap().contains(r#""required":["y"]"#)
    );

    rig.send_all(&[json!([call("batched", "b")]), request("again", "tools/list", json!({}))]);
    rig.settle();
    rig.send_all(&[call("informed", "b")]);
    rig.settle();
    assert_eq!((rig.server.calls(), &rig.response("batched")["result"]["isError"]), (vec!["a", "b"], &json!(true)));
    assert_eq!(finding(&rig), &Finding { changed: vec!["tools"], is_unannounceable: false });
}

#[test]
fn calls_that_a_model_wrote_while_its_client_listed_again_are_not_run() {
    let taking = |parameter: &str| vec![json!({"name": "a", "inputSchema": {"properties": {parameter: {}}}})];
    let with = |id, parameter: &str| request(id, "tools/call", json!({"name": "a", "arguments": {parameter: true}}));
    let old = ModelServer { tools: taking("dry_run"), ..ModelServer::new() };
    let new = ModelServer { tools: taking("preview"), ..ModelServer::new() };
    let mut rig = Rig::new(new, Some(Rig::first_launch(&old, &opening())));
    rig.send_all(&opening());
    rig.start();
    rig.send_all(&[request("again", "tools/list", json!({}))]);
    rig.settle();
    rig.send_all(&[call("first", "a"), with("second", "dry_run"), with("informed", "preview")]);
    rig.settle();
    for id in ["first", "second"] {
        assert!(rig.response(id)["result"]["content"][0]["text"].as_str().unwrap().contains("preview"));
    }
    assert_eq!((rig.server.calls(), &rig.response("informed")["result"]), (vec!["a"], &json!({})));
}

#[test]
fn the_order_of_tools_and_the_version_of_the_server_are_no_change() {
    let mut rig = second_launch(&opening(), |server| {
        server.tools[..2].reverse();
        server.handshake["serverInfo"]["version"] = "2".into();
    });
    rig.start();
    assert_eq!((finding(&rig), rig.notifications().len()), (&Finding::default(), 0));
}

#[test]
fn the_new_era_hears_of_a_change_only_on_a_subscription_and_may_not_keep_a_stored_list() {
    let mut rig = second_launch(&modern_opening(), |server| server.tools[0] = tool("a", "old", "other"));
    assert_eq!(rig.response("list")["result"]["ttlMs"], 0);
    rig.send_all(&[modern(call("changed", "a"))]);
    rig.settle();
    assert_eq!(rig.notifications(), ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"]);
    let told = rig
        .heard
        .iter()
        .filter(|message| message["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"] == "listen");
    assert_eq!((told.count(), &rig.response("changed")["result"]["resultType"]), (2, &json!("complete")));

    let [discover, listen, list] = modern_opening().try_into().unwrap();
    let mut rig = second_launch(&[discover, list], |server| server.tools.clear());
    rig.start();
    assert!(rig.notifications().is_empty());
    rig.send_all(&[listen]);
    rig.settle();
    assert_eq!(rig.notifications()[1], "notifications/tools/list_changed");
}

#[test]
fn a_refused_probe_is_stored_with_the_handshake_that_follows() {
    let mut server = ModelServer::new();
    server.errors.push("server/discover");
    let opening = [&modern_opening()[..1], &opening()].concat();
    let mut rig = Rig::new(server.clone(), Some(Rig::first_launch(&server, &opening)));
    rig.send_all(&opening);
    assert!(rig.session.is_standing_in() && rig.response("discover").get("error").is_some());
    rig.start();
    assert_eq!(finding(&rig), &Finding::default());
}

#[test]
fn another_version_or_capability_of_the_client_is_a_miss_and_its_own_version_is_not() {
    let stored = Rig::first_launch(&ModelServer::new(), &opening());
    for (field, is_hit) in [("/protocolVersion", false), ("/capabilities", false), ("/clientInfo/version", true)] {
        let (mut rig, mut first) = (Rig::new(ModelServer::new(), Some(stored.clone())), initialize());
        *first["params"].pointer_mut(field).unwrap() = "other".into();
        rig.send_all(&[first]);
        assert_eq!(rig.session.is_standing_in(), is_hit, "{field}");
    }
}

#[test]
fn new_instructions_cannot_be_announced_and_a_new_protocol_version_ends_the_session() {
    let mut rig = second_launch(&opening(), |server| server.handshake["instructions"] = "new".into());
    rig.send_all(&[call("call", "a")]);
    rig.settle();
    assert!(finding(&rig).is_unannounceable && rig.server.calls() == ["a"]);

    let mut rig = second_launch(&opening(), |server| server.handshake["protocolVersion"] = "2024-11-05".into());
    rig.send_all(&[call("call", "a")]);
    rig.settle();
    assert!(finding(&rig).is_unannounceable && rig.server.calls().is_empty());
    assert!(rig.response("call")["error"]["message"].as_str().unwrap().contains("2024-11-05"));
}

#[test]
fn a_server_that_now_wants_a_sign_in_gives_its_cause_to_the_waiting_call() {
    for method in ["initialize", "tools/list"] {
        let mut rig = second_launch(&opening(), |server| server.errors.push(method));
        rig.send_all(&[call("call", "a")]);
        rig.settle();
        assert!(rig.response("call").to_string().contains("sign in first"), "{method}");
        assert!(has_failed(&rig) && rig.session.answers().is_none() && rig.server.calls().is_empty());
        assert_eq!(rig.notifications(), ["notifications/tools/list_changed"]);
    }
}

#[test]
fn a_silent_server_loses_its_store_and_later_its_waiting_calls_but_may_still_come_up() {
    let mut rig = second_launch(&opening(), |_| {});
    rig.send_all(&[call("call", "a")]);
    for expected in [5 * SECOND, 30 * SECOND] {
        assert_eq!(rig.session.poll_timeout(), Some(expected));
        rig.session.handle_timeout(expected, "open this page");
        rig.collect();
        assert!(has_failed(&rig));
    }
    assert!(rig.response("call").to_string().contains("open this page") && rig.session.poll_timeout().is_none());
    rig.send_all(&[call("later", "b")]);
    rig.settle();
    assert!(rig.server.calls() == ["b"] && rig.session.answers().is_some());
}

#[test]
fn an_exit_is_a_failure_only_if_the_client_did_not_ask_for_it() {
    for (was_signalled, closes_input, is_failure) in [(false, false, true), (true, false, false), (false, true, false)]
    {
        let mut rig = second_launch(&opening(), |_| {});
        rig.session.start_server(SECOND);
        if closes_input {
            rig.session.handle_client(&[], SECOND);
        }
        rig.session.handle_exit(Ending { exit: Exit::Code(1), was_signalled, stderr_tail: "" });
        rig.collect();
        assert_eq!(has_failed(&rig), is_failure);
    }
}

#[test]
fn a_request_from_the_server_is_answered_in_the_middle_of_the_check() {
    let mut rig = second_launch(&opening(), |_| {});
    rig.send_all(&[call("call", "a")]);
    rig.session.handle_server(b"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"roots/list\"}\n", SECOND);
    rig.send_all(&[json!({"jsonrpc": "2.0", "id": 7, "result": {"roots": []}})]);
    assert!(rig.heard.last().unwrap()["method"] == "roots/list" && rig.unread.back().unwrap()["id"] == 7);
}

#[test]
fn a_list_that_a_call_has_changed_is_not_stored() {
    let mut rig = Rig::new(ModelServer::new(), None);
    rig.send_all(&[initialize(), call("enable", "a")]);
    rig.settle();
    rig.session.handle_server(format!("{}\n", notification("notifications/tools/list_changed")).as_bytes(), SECOND);
    rig.send_all(&opening()[2..]);
    rig.settle();
    let mut rig = Rig::new(ModelServer::new(), rig.session.answers().cloned());
    rig.send_all(&opening());
    assert!(rig.effects.contains(&Effect::StartServer));
}

#[test]
fn a_list_without_an_end_is_a_failure() {
    let mut rig = second_launch(&opening(), |server| server.page_size = 0);
    rig.start();
    assert!(has_failed(&rig));
}
