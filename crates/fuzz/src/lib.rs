//! What must hold for any input to the parsers.

use std::time::{Duration, SystemTime};

use firstout_acp::{FrameReader, Message, Side, Tap, decode, encode};
use firstout_bench::turn::{DaemonEvents, Tracker, read_acceptance};
use firstout_profile::Profile;
use firstout_report::{self as report, Audience, Terminal};
use firstout_results::Artifact;
use firstout_targets::{Document, LocalUpdate};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

/// Panics on a broken promise. True if the input got past the parser, as each seed must.
pub type Check = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Check); 13] = [
    ("framing", framing),
    ("tap", tap),
    ("tracker", tracker),
    ("profile", profile),
    ("settings-json", |input| settings("settings.json", input)),
    ("settings-toml", |input| settings("config.toml", input)),
    ("result", result),
    ("mcp-conversation", firstout_mcp::fuzzing::conversation),
    ("mcp-values", firstout_mcp::fuzzing::stored_values),
    ("model-request", firstout_provider::fuzzing::request),
    ("opening", firstout_warm::fuzzing::opening),
    ("recording", firstout_bench::fuzzing::recording),
    ("range", firstout_targets::fuzzing::range),
];

/// Lines do not depend on how the bytes are split, and a message survives being relayed.
fn framing(input: &[u8]) -> bool {
    let (first, second) =
        input.split_at(input.iter().map(|&byte| usize::from(byte)).sum::<usize>() % (input.len() + 1));
    let lines = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (mut reader, mut lines) = (FrameReader::new(first.chain(second)), Vec::new());
        while let Some(frame) = reader.next().await.unwrap() {
            lines.push(frame.bytes);
        }
        lines
    });
    assert!(lines.iter().eq(input.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty())));
    lines.iter().filter_map(|line| relay(line)).inspect(|once| assert_eq!(relay(once).as_ref(), Some(once))).count() > 0
}

fn relay(line: &[u8]) -> Option<Vec<u8>> {
    let decoded = decode(line);
    assert!(decoded.message.is_some() || decoded.noise == Some(line));
    Some(match decoded.message? {
        Message::Request { id, method, params } => encode::request(id, &method, params),
        Message::Notification { method, params } => encode::notification(&method, params),
        Message::Response { id, outcome: Ok(payload) | Err(payload) } => encode::result(id, payload),
    })
}

/// What is open does not depend on how the bytes are split, and no input hides a request on the next line.
fn tap(input: &[u8]) -> bool {
    let observe = |size: usize| {
        let mut tap = Tap::default();
        // Each side says the same, so that the agent's responses meet the client's requests.
        for side in [Side::Client, Side::Agent] {
            input.chunks(size).for_each(|piece| tap.observe(side, piece));
        }
        let open = [Side::Client, Side::Agent].map(|side| tap.open_requests(side));
        tap.observe(Side::Client, b"\n{\"id\":1,\"method\":\"m\"}");
        assert_eq!(tap.open_requests(Side::Client), open[0] + 1);
        (open, tap.has_answered(Side::Agent))
    };
    let whole = observe(usize::MAX);
    assert_eq!([observe(1), observe(7)], [whole; 2]);
    whole == ([0, 2], true)
}

/// Each line is an event, or the acceptance. Output is never empty, early, or later than the terminal.
fn tracker(input: &[u8]) -> bool {
    const PROVIDER_READY_MS: f64 = 2.0;
    let marks = [LocalUpdate { meta: Some("/local".into()), ..LocalUpdate::default() }];
    let (mut stream, mut tracker) = (DaemonEvents::default(), Tracker::new("hi", true));
    tracker.handle_provider_ready(PROVIDER_READY_MS);
    for (at_ms, line) in (0_u32..).map(f64::from).zip(String::from_utf8_lossy(input).lines()) {
        match read_acceptance(202, line.as_bytes()) {
            Ok(id) if tracker.turn().prompt_id.is_none() => tracker.handle_acceptance(id),
            _ => tracker.handle_event(stream.handle_data(line, at_ms, &marks)),
        }
    }
    let turn = tracker.turn();
    let end_ms = turn.terminal.as_ref().map_or(f64::INFINITY, |terminal| terminal.received_at_ms);
    for output in turn.first_output.iter().chain(&turn.first_answer) {
        assert!((PROVIDER_READY_MS..end_ms).contains(&output.received_at_ms));
        assert!(output.text.iter().chain(&output.tool_call_id).any(|content| !content.whole().is_empty()));
    }
    assert_eq!(turn.answer.is_empty(), turn.first_answer.is_none());
    let succeeded = tracker.poll_end() == Some(Ok(()));
    assert!(!succeeded || turn.first_output.is_some());
    succeeded
}

/// Whatever passes validation is in range, and passes again unchanged.
fn profile(input: &[u8]) -> bool {
    let Some(profile) = Profile::from_initialize_result(&String::from_utf8_lossy(input)) else { return false };
    assert!(profile.durations().all(|(_, ms)| (0.0..=600_000.0).contains(&ms)));
    assert!(!profile.is_complete() || profile.durations().count() == 21);
    let received = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
    assert!(profile.transport_ms(received, Duration::from_secs(10)).is_none_or(|ms| (0.0..=10_000.0).contains(&ms)));
    assert_eq!(
        Profile::from_json(&profile.to_json().to_string()).map(|again| again.to_json()),
        Some(profile.to_json())
    );
    profile.is_complete()
}

/// An edit of a user's settings is refused, or changes that one key and no other.
fn settings(file: &str, input: &[u8]) -> bool {
    let Ok(original) = Document::parse(file.as_ref(), &String::from_utf8_lossy(input)) else { return false };
    let mut keys = vec![vec![]];
    let mut edits = 0;
    while let Some(key) = keys.pop().filter(|_| edits < 20) {
        let Some(Value::Object(table)) = original.get(&key) else { continue };
        for name in table.keys().map(String::as_str).chain(["added"]) {
            let inner = [&key[..], &[name]].concat();
            for value in [Some(json!(["x"])), None] {
                let (mut edited, mut expected) = (original.clone(), original.value().clone());
                let table = key.iter().fold(&mut expected, |table, name| &mut table[*name]).as_object_mut().unwrap();
                let edit = if let Some(value) = value {
                    table.insert(name.into(), value.clone());
                    edited.set(&inner, &value)
                } else {
                    table.remove(name);
                    edited.remove(&inner)
                };
                // TOML has no table that is only implied, once its last entry is gone.
                let is_emptied = table.is_empty();
                assert!(edit.is_err() || is_emptied || *edited.value() == expected, "{inner:?}: {}", edited.text());
                // An edit parses only a part again, and must leave the same tree.
                let reread = Document::parse(file.as_ref(), edited.text()).unwrap();
                assert_eq!(format!("{reread:?}"), format!("{edited:?}"));
                edits += usize::from(edit.is_ok());
            }
            keys.push(inner);
        }
    }
    edits > 10
}

/// Whatever opens can be reported, and steers no terminal.
fn result(input: &[u8]) -> bool {
    let Ok(artifact) = Artifact::from_json(&String::from_utf8_lossy(input)) else { return false };
    let reports = [
        report::text(&artifact, Terminal::PLAIN, Audience::Owner),
        report::markdown(&artifact),
        report::html(&artifact),
    ];
    assert!(reports.iter().all(|report| !report.contains('\x1b')));
    true
}

#[test]
fn each_seed_gets_past_its_parser_and_its_prefixes_break_no_promise() {
    for (name, check) in TARGETS {
        let seed = std::fs::read(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(check(&seed), "{name}");
        let refused = (0..seed.len()).step_by(seed.len().div_ceil(500)).filter(|&end| !check(&seed[..end]));
        assert!(refused.count() > 0, "{name}");
    }
}
