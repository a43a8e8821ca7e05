//! What must hold for any input to the parsers.

use std::time::{Duration, SystemTime};

use firstout_acp::{FrameReader, Message, Side, Tap, decode, encode};
use firstout_bench::turn::{DaemonEvents, Tracker, read_acceptance};
use firstout_profile::Profile;
use firstout_targets::LocalUpdate;
use tokio::io::AsyncReadExt;

/// Panics on a broken promise. True if the input got past the parser, as each seed must.
pub type Check = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Check); 4] =
    [("framing", framing), ("tap", tap), ("tracker", tracker), ("profile", profile)];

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

#[test]
fn each_seed_gets_past_its_parser_and_its_prefixes_break_no_promise() {
    for (name, check) in TARGETS {
        let seed = std::fs::read(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(check(&seed), "{name}");
        assert!(!(0..seed.len()).map(|end| check(&seed[..end])).fold(true, |all, passed| all & passed));
    }
}
