//! Event delivery: bursts, slow and stalled readers, reconnects.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Log, Script, Step, wait_until};

use crate::client::Connection;
use crate::daemon::Daemon;
use crate::{PROMPT, on, said, types};

fn assert_counts_to(events: &[Value], count: usize) {
    let numbers = said(events).into_iter().map(|text| text.trim().parse::<usize>().unwrap());
    assert!(numbers.eq(0..count), "{} chunks, ending with {:?}", said(events).len(), events.last());
}

fn stored_bytes(daemon: &Daemon) -> u64 {
    daemon.get("/daemon/status").expect(200)["runtime"]["events"]["bytes"].as_u64().unwrap()
}

#[test]
fn a_burst_far_beyond_the_ring_reaches_a_reader_that_starts_reading_late() {
    let daemon = Daemon::start(&Script::new().instead(PROMPT, [Step::burst(30_000)]));
    let session = daemon.create();
    let (mut prompt, mut late) = (session.events(), session.events_with("?maxQueued=16", &[]));
    session.prompt("go");
    assert_counts_to(&prompt.until("turn_complete"), 30_000);
    let events = late.until("turn_complete");
    assert_counts_to(&events, 30_000);
    assert!(types(&events).contains(&"slow_client_warning"));
    assert!(stored_bytes(&daemon) < 4 << 20, "what has been read is trimmed to the ring");
}

/// A reader stalls under `limit`, which is far smaller than the burst.
fn stall_under(limit: &str) {
    let burst = Step::Burst { count: 10_000, width: 4000 };
    let daemon = Daemon::with(&[limit, "1000000"], &Script::new().before(PROMPT, [on("burst", [burst])]));
    let (session, other) = (daemon.create(), daemon.create());
    let stalled = session.events();
    session.prompt("burst");
    assert_eq!(said(&other.turn("meanwhile")), ["meanwhile"]);
    session.wait_idle();
    assert!(stored_bytes(&daemon) < 1_000_000 + (8 << 20));

    let events: Vec<_> = stalled.collect();
    let notice = events.last().unwrap();
    let ids: Vec<_> = events.iter().filter_map(|event| event["id"].as_u64()).collect();
    assert_eq!((&notice["type"], &notice["data"]["droppedAfter"]), (&json!("client_evicted"), &json!(ids.len())));
    assert!(ids.iter().copied().eq(1..=ids.len() as u64));

    let resumed = session.events_after(&notice["data"]["droppedAfter"]).until("turn_complete");
    assert_eq!([&resumed[0]["type"], &resumed[0]["data"]["reason"]], ["state_resync_required", "ring_evicted"]);
    assert_eq!(resumed[0]["data"]["earliestAvailableId"], resumed[1]["id"]);
}

#[test]
fn a_reader_that_stalls_on_the_sessions_limit_is_told_and_can_resume() {
    stall_under("--max-session-event-bytes");
}

#[test]
fn a_reader_that_stalls_on_the_total_limit_is_told_and_can_resume() {
    stall_under("--max-total-event-bytes");
}

#[test]
fn the_daemons_own_events_meet_the_limit_while_the_agent_is_silent() {
    let script = Script::new().instead("session/new", [Step::Reply(json!({"sessionId": "s"}))]);
    let daemon = Daemon::with(&["--max-total-event-bytes", "20000", "--reader-stall-timeout-ms", "50"], &script);
    let _stalled = daemon.create().events();
    let (mut connection, body) = (Connection::open(&daemon.address), json!({"modelId": "m".repeat(1000)}).to_string());
    for _ in 0..2000 {
        connection.send("POST /session/s/model", &[], &body).expect(501);
    }
    assert!(stored_bytes(&daemon) < 25_000);
}

#[test]
fn a_reader_that_keeps_reading_sets_the_agents_pace() {
    let script = Script::new().instead(PROMPT, [Step::Burst { count: 5000, width: 1000 }]);
    // No pause of a busy machine counts as a stall, and only the reader's progress can let the agent go on.
    let daemon = Daemon::with(&["--max-session-event-bytes", "20000", "--reader-stall-timeout-ms", "3600000"], &script);
    assert_counts_to(&daemon.create().turn("go"), 5000);
}

#[test]
fn a_slow_reader_is_evicted_once_it_keeps_another_session_waiting() {
    // The other session's answer comes after the burst, as it does from an agent that buffers its output.
    let log = Log::new();
    let done = log.folder().join("done").to_str().unwrap().to_owned();
    let burst =
        [Step::Burst { count: 2000, width: 20_000 }, Step::WriteFile { path: done.clone(), text: String::new() }];
    let script = Script::new().before(PROMPT, [on("burst", burst), on("meanwhile", [Step::WaitForFile(done)])]);
    let daemon = Daemon::with(&["--max-session-event-bytes", "1000000"], &script);
    let (session, other) = (daemon.create(), daemon.create());
    let (slow, mut waiting) = (session.events(), other.events());
    other.prompt("meanwhile");
    session.prompt("burst");

    let pause = |_: &Value| std::thread::sleep(Duration::from_millis(15));
    let last = slow.inspect(pause).find(|event| event["type"] == "client_evicted" || event["type"] == "turn_complete");
    assert_eq!(last.unwrap()["type"], "client_evicted");
    assert_eq!(said(&waiting.until("turn_complete")), ["meanwhile"]);
}

#[test]
fn loads_share_the_sessions_events_and_show_it_as_it_was_when_they_began() {
    let daemon =
        Daemon::start(&Script::new().before(PROMPT, [on("burst", [Step::Burst { count: 1000, width: 16_000 }])]));
    let session = daemon.create();
    session.turn("burst");
    let held_bytes = || firstout_process::Memory::of([daemon.pid()]).unwrap().rss_bytes;
    let before = held_bytes();
    let loads = [(); 6].map(|()| {
        let mut connection = Connection::open(&daemon.address);
        (connection.begin(&format!("POST /session/{}/load", session.id), &[], ""), connection)
    });
    assert!(held_bytes() < before + 2 * stored_bytes(&daemon), "six unread loads hold copies of the session");

    session.turn("later");
    session.close().expect(204);
    let [(head, mut connection), ..] = loads;
    let loaded = connection.finish(head).expect(200);
    let text = said(loaded["compactedReplay"].as_array().unwrap()).concat();
    let numbers = (0..1000).map(|number| number.to_string());
    assert!(text.strip_suffix("burst").unwrap().split_whitespace().eq(numbers));
}

#[test]
fn a_cursor_from_before_a_restart_gets_a_resync_and_the_transcript_is_never_live() {
    let script = Script::new().instead("session/load", [Step::say("an old "), Step::say("answer")]);
    let daemon = Daemon::start(&script);
    let before = daemon.create();
    let old_epoch = before.events().epoch;
    before.close().expect(204);

    let loaded = before.post("/load", &json!({})).expect(200);
    assert_eq!(said(loaded["compactedReplay"].as_array().unwrap()), ["an old answer"]);
    assert_ne!(loaded["eventEpoch"], old_epoch);
    let session = daemon.session(&loaded);
    let old = [("last-event-id", "2"), ("x-qwen-event-epoch", &old_epoch), ("x-qwen-client-id", &before.client)];
    for (headers, reason) in [
        (&old[..], "epoch_reset"),
        (&[("last-event-id", "99999999999999999999999")], "epoch_reset"),
        (&[("last-event-id", "0")], "seeded_replay_not_in_ring"),
    ] {
        let events = session.events_with("", headers).until("replay_complete");
        assert_eq!((events.len(), &events[0]["data"]["reason"]), (2, &json!(reason)));
    }
    let mut stream = session.events_after(&loaded["lastEventId"]);
    session.prompt("new");
    assert_eq!(said(&stream.until("turn_complete")), ["new"]);
}

#[test]
fn streams_are_limited_and_one_that_leaves_frees_its_place() {
    let daemon = Daemon::start(&Script::new());
    let session = daemon.create();
    session.get("/events?maxQueued=15").refused(400, "invalid_max_queued");
    let mut streams: Vec<_> = (0..64).map(|_| session.events()).collect();
    session.get("/events").refused(429, "subscriber_limit_exceeded");
    streams.pop();
    wait_until("the stream to be gone", || session.get("/status").expect(200)["subscriberCount"] == 63);
    session.turn("hi");
    assert!(streams.iter_mut().all(|stream| said(&stream.until("turn_complete")) == ["hi"]));
}
