//! Whatever the shim does not answer itself passes unchanged.

use std::process::Stdio;

use serde_json::json;
use testkit::mcp::Behavior;
use testkit::wait_until;

use crate::client::Client;
use crate::desk::{Desk, call, call_params, initialize_params, next_message, ordinary};

#[test]
fn any_bytes_pass_both_ways_however_long_the_line() {
    let desk = Desk::new();
    let long = [vec![b'x'; 65 << 20], b"\n".into()].concat();
    let sent = [&b"\xff\xfe no JSON\r\n\n[1]\n{\"id\":1e400,\"method\":7}\n"[..], &long, b"no end"].concat();
    let mut client = Client::start(&mut desk.shim_of(&[], &["cat"]));
    client.write(&sent);
    let ended = client.finish();
    assert!(ended.status.success() && ended.stdout == sent);
}

#[test]
fn calls_wait_in_order_for_a_starting_server_and_keep_their_ids() {
    let desk = Desk::new();
    let mut client = desk.second_launch(&Behavior { gate: Some(desk.path("gate")), ..ordinary() });
    let ids = [json!(1), json!("1"), json!(-7), json!("é\"")];
    let large = "x".repeat(3 << 20);
    for id in &ids {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call_params(&json!(large))});
        client.write(format!("{request}\n").as_bytes());
    }
    wait_until("the server's start", || desk.starts() == 2);
    assert_eq!(client.call("ping", &json!({})), json!({}));
    desk.write("gate", "");
    for id in ids {
        let response = next_message(&mut client);
        assert!(response["id"] == id && response["result"]["content"][0]["text"].as_str().unwrap().contains(&large));
    }
}

#[test]
fn a_request_from_the_server_reaches_the_client_and_a_level_set_early_reaches_the_server() {
    let desk = Desk::new();
    let mut client = desk.second_launch(&ordinary());
    client.call("logging/setLevel", &json!({"level": "debug"}));
    assert_eq!(desk.starts(), 1);
    client.send("tools/call", &call_params(&json!({"ask": "roots/list"})));
    assert_eq!(next_message(&mut client)["method"], "roots/list");
    client.write(b"{\"jsonrpc\":\"2.0\",\"id\":\"asked\",\"result\":\"mine\"}\n");
    assert_eq!(client.result("tools/call")["content"][0]["text"], r#"the server got "mine""#);
    assert!(desk.server_log().contains(r#""level":"debug""#));
    assert_eq!(call(&mut client, &json!(1)), "the server got 1");
}

#[test]
fn requests_from_a_file_are_all_answered_though_the_input_has_ended() {
    let desk = Desk::new();
    let requests = [("initialize", initialize_params()), ("tools/call", call_params(&json!(1)))];
    let lines =
        requests.map(|(method, params)| json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}));
    desk.write("input", &format!("{}\n{}", lines[0], lines[1]));
    for _ in 0..2 {
        let output = desk.shim().stdin(std::fs::File::open(desk.path("input")).unwrap()).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && said.lines().count() == 2 && said.contains("the server got 1"), "{said}");
    }
    assert_eq!(desk.status()["hits"], 1);
}

#[test]
fn a_program_that_cannot_run_is_named_with_a_shells_exit_code() {
    let desk = Desk::new();
    desk.write("bin/broken", "#!/no/such/interpreter\n");
    for program in ["absent", "broken"] {
        let output = desk.shim_of(&[], &[program]).stdin(Stdio::null()).output().unwrap();
        assert_eq!(output.status.code(), Some(127));
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("cannot run {program}")));
    }
}
