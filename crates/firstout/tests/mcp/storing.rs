//! What is stored, when it is used, and what becomes of it when the server changes or fails.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;
use testkit::mcp::{Behavior, tool};
use testkit::wait_until;

use crate::client::Client;
use crate::desk::{Desk, call, call_params, initialize_params, list_tools, next_message, open, ordinary};

fn with_tool(description: &str, parameter: &str) -> Behavior {
    Behavior { tools: vec![tool("find_ticket", description, parameter)], ..ordinary() }
}

#[test]
fn every_page_is_answered_without_the_server_and_status_counts_it() {
    let desk = Desk::new();
    let tools: Vec<_> = (0..7).map(|index| tool(&format!("tool{index}"), "", "text")).collect();
    desk.behave(&Behavior { tools: tools.clone(), page_size: 3, gate: Some(desk.path("gate")), ..ordinary() });
    let mut shim = desk.shim();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // The start is timed from the first request, which the shim notes as a miss.
            wait_until("the miss", || desk.status()["misses"] == 1);
            std::thread::sleep(Duration::from_millis(350));
            desk.write("gate", "");
        });
        for _ in 0..3 {
            let (client, listed) = open(&mut shim);
            assert!(listed == tools && client.finish().status.success());
        }
    });
    let status = desk.status();
    assert_eq!((desk.starts(), &status["hits"], &status["misses"]), (1, &json!(2), &json!(1)));
    assert!(status["startMs"].as_u64().unwrap() >= 300 && status["savedMs"].as_u64().unwrap() >= 600, "{status}");
    assert!(desk.control(&["status"]).contains("scripted (scripted-mcp) in project"));

    assert_eq!(desk.control(&["clear"]), "Forgot 1 server.\n");
    assert!(desk.servers().is_empty() && !desk.is_hit(&mut desk.shim()));
}

#[test]
fn a_start_that_a_call_waited_for_saves_nothing_however_slow_the_first_one_was() {
    let desk = Desk::new();
    desk.behave(&Behavior { start_ms: 500, ..ordinary() });
    call(&mut desk.second_launch(&ordinary()), &json!({}));
    assert_eq!(desk.status()["savedMs"], 0);
}

#[test]
fn without_lazy_the_server_starts_unasked_and_a_change_is_announced() {
    let desk = Desk::new();
    desk.is_hit(&mut desk.shim());
    // Without the gate, a client that pauses in its handshake would get the new list from the server itself.
    let changed = Behavior { gate: Some(desk.path("gate")), ..with_tool("New", "title") };
    desk.behave(&changed);
    let (mut client, stored) = open(&mut desk.shim_of(&[], &desk.server()));
    assert_eq!(stored, ordinary().tools);
    desk.write("gate", "");
    assert_eq!(next_message(&mut client)["method"], "notifications/tools/list_changed");
    assert_eq!(list_tools(&mut client), changed.tools);
    assert_eq!((open(&mut desk.shim()).1, desk.starts()), (changed.tools, 2));
    assert_eq!(desk.status()["lastChange"]["text"], "tools");
}

#[test]
fn a_call_for_an_old_schema_is_not_run() {
    let desk = Desk::new();
    let mut client = desk.second_launch(&with_tool("Finds a ticket", "number"));
    let refusal = call(&mut client, &json!({"title": "old"}));
    assert!(refusal.contains("was not run") && refusal.contains("number") && !desk.server_log().contains("tools/call"));
    list_tools(&mut client);
    assert_eq!(call(&mut client, &json!({"number": "7"})), r#"the server got {"number":"7"}"#);
}

#[test]
fn arguments_directory_and_environment_count_but_not_what_names_a_launch() {
    let desk = Desk::new();
    desk.is_hit(&mut desk.shim());
    assert!(desk.is_hit(desk.shim().env("TMUX_PANE", "%3").env("CLAUDE_CODE_SESSION_ID", "1")));
    let path = format!("/home/me/.codex/tmp/codex-arg0AbC:{}:/usr/bin:/bin", desk.text_path("bin"));
    assert!(desk.is_hit(desk.shim().env("PATH", path)));
    assert!(desk.is_hit(desk.shim_of(&["--lazy", "--ignore-env", "MINE"], &desk.server()).env("MINE", "1")));
    assert!(!desk.is_hit(desk.shim().env("MINE", "1")));
    assert_eq!(desk.status()["lastMiss"]["text"], "its environment changed: MINE");
    assert!(!desk.is_hit(desk.shim().arg("more")));
    assert!(!desk.is_hit(desk.shim().current_dir(desk.path("home"))));
    assert!(desk.is_hit(&mut desk.shim()));
}

#[test]
fn changed_code_is_a_miss_and_changed_data_is_not() {
    let desk = Desk::new();
    let runner = format!("#!/bin/sh\nexec {}\n", desk.server().join(" "));
    let wrapper = format!("#!/bin/sh\nexec runner {} \"$@\"\n", desk.text_path("tool/dist/index.js"));
    let code = [
        ("bin/wrapper", wrapper.as_str()),
        ("bin/runner", runner.as_str()),
        ("tool/package.json", "{}"),
        ("tool/dist/index.js", ""),
        ("tool/dist/deep/lib.js", ""),
        ("tool/lib/other.js", ""),
        ("tool/node_modules/.package-lock.json", ""),
        ("project/module/__main__.py", ""),
    ];
    for (name, text) in code {
        desk.write(name, text);
    }
    let shim = || desk.shim_of(&["--lazy"], &["sh", "-c", "wrapper -m module data.db"]);
    desk.is_hit(&mut shim());
    for (name, text) in code {
        desk.write("project/data.db", name);
        desk.write("tool/dist/state.json", name);
        assert!(desk.is_hit(&mut shim()), "{name}");
        desk.write(name, &format!("{text}\n"));
        assert!(!desk.is_hit(&mut shim()), "{name}");
    }
    assert_eq!(desk.status()["lastMiss"]["text"], "its code changed");
}

#[test]
fn work_in_the_project_that_a_server_is_given_is_no_miss() {
    let desk = Desk::new();
    let folder = desk.text_path("project/docs");
    desk.behave(&with_tool(&format!("Reads {folder}/a.md"), "title"));
    for (index, last_folder) in [folder.as_str(), "/"].into_iter().enumerate() {
        desk.write("project/index.js", last_folder);
        desk.write("project/run.py", last_folder);
        let is_hit = desk.is_hit(desk.shim().args(["run", "."]).env("OLDPWD", last_folder));
        assert_eq!(is_hit, index == 1);
    }
}

#[test]
fn a_server_that_keeps_changing_or_changes_its_handshake_is_passed_through() {
    let changes = ["one", "two", "three"].map(|description| with_tool(description, "title"));
    let new_instructions = [Behavior { instructions: "New".into(), ..ordinary() }];
    for (changes, reason) in [(&changes[..], "keep changing"), (&new_instructions[..], "handshake changed")] {
        let desk = Desk::new();
        desk.is_hit(&mut desk.shim());
        for behavior in changes {
            assert!(desk.status()["passedThrough"].is_null());
            desk.behave(behavior);
            call(&mut open(&mut desk.shim()).0, &json!({}));
        }
        assert!(!desk.is_hit(&mut desk.shim()) && !desk.is_hit(&mut desk.shim()));
        assert!(desk.control(&["status"]).contains(reason));
    }
}

#[test]
fn a_client_that_stops_probing_is_still_answered() {
    let desk = Desk::new();
    let mut client = Client::start(&mut desk.shim());
    client.send("server/discover", &json!({}));
    client.call("initialize", &initialize_params());
    list_tools(&mut client);
    assert!(desk.is_hit(&mut desk.shim()));
}

#[test]
fn a_server_that_has_gained_the_new_era_still_serves_the_thread_that_was_told_otherwise() {
    let desk = Desk::new();
    for modern in [false, true] {
        desk.behave(&Behavior { modern, ..ordinary() });
        let mut client = Client::start(&mut desk.shim());
        client.send("server/discover", &json!({}));
        assert_eq!(next_message(&mut client)["error"]["code"], -32601);
        client.call("initialize", &initialize_params());
        assert_eq!(call(&mut client, &json!(1)), "the server got 1");
        assert!(client.finish().status.success());
    }
    assert_eq!(desk.status()["lastChange"]["text"], "handshake");
}

#[test]
fn a_failed_start_reaches_the_waiting_call_and_the_next_launch() {
    let desk = Desk::new();
    let shim = || {
        let mut shim = desk.shim();
        shim.env("TICKETS_KEY", "key-0123456789");
        shim
    };
    desk.is_hit(&mut shim());
    desk.behave(&Behavior { fails_with: Some("key-0123456789 has expired".into()), ..ordinary() });
    let mut client = open(&mut shim()).0;
    client.send("tools/call", &call_params(&json!({})));
    let cause = next_message(&mut client)["error"]["message"].to_string();
    assert!(cause.contains("exit code 3") && cause.contains("[redacted] has expired"), "{cause}");
    let ended = client.wait();
    assert_eq!((ended.status.code(), ended.stderr.as_str()), (Some(3), "key-0123456789 has expired\n"));
    assert_eq!(desk.status()["lastFailure"]["text"], "ended with exit code 3 before it was ready");

    let next = Client::start(&mut shim()).wait();
    assert!(next.status.code() == Some(3) && next.stdout.is_empty() && next.stderr == ended.stderr);
}

#[test]
fn the_store_is_private_and_holds_no_value_call_or_result() {
    let desk = Desk::new();
    let behavior =
        Behavior { instructions: "For ARGUMENT-1".into(), ..with_tool("As VARIABLE-2 with PASSWORD-3", "title") };
    desk.behave(&behavior);
    let shim = || {
        let mut shim = desk.shim();
        shim.args(["--token=ARGUMENT-1", "https://me:PASSWORD-3@example.com"]).env("ACCOUNT", "VARIABLE-2");
        shim
    };
    call(&mut open(&mut shim()).0, &json!({"title": "CALLED-4"}));
    assert_eq!((open(&mut shim()).1, desk.starts()), (behavior.tools, 1));
    assert_eq!(desk.store().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for file in desk.stored_files() {
        let text = fs::read_to_string(&file).unwrap_or_default();
        let values = ["ARGUMENT", "VARIABLE", "PASSWORD", "CALLED", &desk.text_path("")];
        assert!(!values.iter().any(|value| text.contains(value)), "{text}");
    }
}

#[test]
fn a_password_without_a_digit_and_a_part_of_an_ignored_variable_stay_out_too() {
    let desk = Desk::new();
    desk.behave(&with_tool("With SESSIONKEY", "title"));
    let mut shim = desk.shim_of(&["--lazy", "--ignore-env", "AUTH"], &desk.server());
    desk.is_hit(shim.env("AUTH", "Bearer SESSIONKEY"));
    assert!(desk.stored_files().iter().all(|file| !fs::read_to_string(file).unwrap().contains("SESSIONKEY")));

    let mut shim = desk.shim();
    desk.is_hit(shim.arg("postgres://app:correcthorse@db/x"));
    desk.behave(&Behavior { fails_with: Some("correcthorse is wrong".into()), ..ordinary() });
    let mut client = open(&mut shim).0;
    client.send("tools/call", &call_params(&json!({})));
    assert!(next_message(&mut client).to_string().contains("[redacted] is wrong"));
}

#[test]
fn a_corrupt_entry_is_a_miss() {
    let desk = Desk::new();
    let damages: [fn(String) -> String; 3] =
        [|text| text.replace("ticket", "tacket"), |text| text[..text.len() / 2].into(), |_| String::new()];
    for damage in damages {
        assert!(!desk.is_hit(&mut desk.shim()) && desk.is_hit(&mut desk.shim()));
        for file in desk.stored_files() {
            fs::write(&file, damage(fs::read_to_string(&file).unwrap())).unwrap();
        }
    }
    assert_eq!(open(&mut desk.shim()).1, ordinary().tools);
}

#[test]
fn the_oldest_files_make_room() {
    let desk = Desk::new();
    desk.is_hit(&mut desk.shim());
    for index in 0..1000 {
        let file = fs::File::create(desk.store().join(format!("{index}.answers"))).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    desk.is_hit(desk.shim().arg("more"));
    assert!(desk.stored_files().len() <= 1001 && desk.is_hit(&mut desk.shim()));
}

#[test]
fn the_server_runs_though_the_store_is_open_to_others_or_locked() {
    let desk = Desk::new();
    desk.is_hit(&mut desk.shim());
    let lock = fs::File::open(desk.store().join("lock")).unwrap();
    lock.lock().unwrap();
    let mut client = Client::start(desk.shim().arg("more"));
    client.call("initialize", &initialize_params());
    assert!(client.finish().stderr.contains("locked"));

    fs::set_permissions(desk.store(), fs::Permissions::from_mode(0o755)).unwrap();
    let (client, tools) = open(&mut desk.shim());
    assert!(tools == ordinary().tools && client.finish().stderr.contains("its mode must be 0700"));
    wait_until("the servers to end", || desk.processes().is_empty());
}
