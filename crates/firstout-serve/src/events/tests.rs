//! Rings and their store, on a clock of the test's own.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::ring::Ring;
use super::store::Store;
use super::{Event, Events, Origin, Start, Waiting};
use crate::DaemonLimits;

const STALL: Duration = Duration::from_secs(1);
const LIMITS: DaemonLimits = DaemonLimits {
    sessions: None,
    pending_prompts: None,
    connections: None,
    ring_events: 4,
    history_bytes: 2000,
    session_bytes: 10_000,
    total_bytes: 20_000,
    stall_timeout: STALL,
    request_timeout: Duration::ZERO,
    restore_timeout: Duration::ZERO,
    permission_timeout: None,
    idle_timeout: None,
    reap_interval: None,
};

fn event(size: usize) -> Event {
    Event::new("test", &Origin::default(), "x".repeat(size))
}

fn from(cursor: u64) -> Start {
    Start { last_event_id: Some(cursor), ..Start::default() }
}

fn ring_with(count: usize, limits: DaemonLimits, now: Instant) -> Ring {
    let mut ring = Ring::new("epoch".into(), limits, now);
    (0..count).for_each(|_| ring.push(event(1), now));
    ring
}

/// One batch of envelopes, or `None` at the end of the stream.
fn read(ring: &mut Ring, reader: u64, now: Instant) -> Option<Vec<Value>> {
    let mut out = VecDeque::new();
    ring.read(reader, &mut out, Waker::noop(), now).then(|| {
        let text = String::from_utf8(out.into_iter().flatten().collect()).unwrap();
        text.lines().filter_map(|line| line.strip_prefix("data: ")).map(|data| data.parse().unwrap()).collect()
    })
}

/// An event's id, a resync's reason, or another notice's type.
fn outline(ring: &mut Ring, start: Start, now: Instant) -> Value {
    ring.subscribe(1, start, now);
    let events = read(ring, 1, now).unwrap();
    ring.unsubscribe(1, now);
    events
        .iter()
        .map(|event| event.get("id").or(event["data"].get("reason")).unwrap_or(&event["type"]).clone())
        .collect()
}

#[test]
fn a_cursor_gets_what_follows_it_or_the_reason_why_not() {
    let now = Instant::now();
    let ring = &mut ring_with(6, LIMITS, now);
    assert_eq!(outline(ring, Start::default(), now), json!([]));
    assert_eq!(outline(ring, from(6), now), json!(["replay_complete"]));
    assert_eq!(outline(ring, from(2), now), json!([3, 4, 5, 6, "replay_complete"]));
    assert_eq!(outline(ring, from(1), now), json!(["ring_evicted", 3, 4, 5, 6, "replay_complete"]));
    assert_eq!(outline(ring, from(u64::MAX), now), json!(["epoch_reset", 3, 4, 5, 6, "replay_complete"]));
    let other_epoch = Start { epoch: Some("other".into()), ..from(5) };
    assert_eq!(outline(ring, other_epoch, now), json!(["epoch_reset", 3, 4, 5, 6, "replay_complete"]));
    ring.seed(true);
    assert_eq!(outline(ring, from(0), now), json!(["seeded_replay_not_in_ring", "replay_complete"]));
    assert_eq!(outline(ring, from(6), now), json!(["replay_complete"]));
}

#[test]
fn a_burst_waits_for_the_client_that_prompted_before_subscribing() {
    let now = Instant::now();
    let limits = DaemonLimits { ring_events: DaemonLimits::DEFAULT_RING_EVENTS, session_bytes: 1 << 20, ..LIMITS };
    for (wait, first) in [(Duration::ZERO, json!(1)), (Duration::from_mins(1), json!("ring_evicted"))] {
        let mut ring = ring_with(0, limits, now);
        ring.reserve(now);
        (0..9000).for_each(|_| ring.push(event(1), now));
        ring.trim(now + wait);
        assert_eq!(outline(&mut ring, from(0), now + wait)[0], first);
    }
}

#[test]
fn only_a_reader_that_takes_nothing_for_the_whole_stall_time_is_evicted() {
    let idle = Instant::now();
    let mut ring = ring_with(0, LIMITS, idle);
    ring.subscribe(1, Start::default(), idle);
    ring.subscribe(2, Start::default(), idle);
    let now = idle + Duration::from_mins(1);
    (0..20).for_each(|_| ring.push(event(1000), now));
    assert_eq!(ring.evict_slowest(now, None), Some(now + STALL), "time with nothing to read is no stall");
    assert_eq!(read(&mut ring, 2, now).unwrap().last().unwrap()["id"], 20);
    assert!(ring.is_full());

    ring.evict_slowest(now + STALL, None);
    assert!(!ring.is_full());
    let told = read(&mut ring, 1, now).unwrap();
    assert_eq!([&told[0]["type"], &told[1]["type"]], ["slow_client_warning", "client_evicted"]);
    assert_eq!(told[1]["data"]["droppedAfter"], 0);
    assert_eq!((read(&mut ring, 1, now), read(&mut ring, 2, now)), (None, Some(vec![])));
}

/// Floods a session whose `readers` each take a batch every eighth of the stall time, but for reader 0, which
/// takes all there is if `one_keeps_up`. Returns how long the agent was held up, and how many readers are left.
fn flood(limits: DaemonLimits, readers: u64, one_keeps_up: bool, waiting: Waiting) -> (Duration, usize) {
    let start = Instant::now();
    let (mut store, mut now) = (Store::new(limits), start);
    let key = store.open(now);
    (0..readers).for_each(|reader| store.with(key, |ring| ring.subscribe(reader, Start::default(), now)));
    for _ in 0..100 {
        store.with(key, |ring| ring.push(event(70_000), now));
        if one_keeps_up {
            store.with(key, |ring| read(ring, 0, now));
        }
        while let Some(later) = store.relieve(now, waiting) {
            if later > now {
                now += STALL / 8;
                (0..readers).for_each(|reader| drop(store.with(key, |ring| read(ring, reader, now))));
            }
        }
    }
    (now - start, store.with(key, |ring| ring.reader_count()))
}

#[test]
fn slow_readers_keep_others_waiting_for_a_quarter_of_the_stall_time_in_all() {
    for (session_bytes, total_bytes) in [(500_000, usize::MAX), (usize::MAX / 2, 500_000)] {
        let limits = DaemonLimits { session_bytes, total_bytes, ..LIMITS };
        assert_eq!(flood(limits, 3, false, Waiting::Others), (STALL / 4, 0));
        assert_eq!(flood(limits, 3, false, Waiting::Turn(2)), (STALL / 4, 0));
        assert_eq!(flood(limits, 3, true, Waiting::Turn(1)), (STALL / 4, 1));
        let (held_up, left) = flood(limits, 3, false, Waiting::Turn(1));
        assert!(held_up > 10 * STALL && left == 3, "readers that delay only their own turn set its pace");
    }
}

#[test]
fn loads_are_refused_past_their_limit_until_one_ends() {
    let journal = Events::new(LIMITS).journal();
    journal.publish(event(9000));
    let mut loads: Vec<_> = std::iter::from_fn(|| journal.transcript(None)).take(9).collect();
    assert_eq!(loads.len(), 4);
    loads.pop();
    assert!(journal.transcript(None).is_some());
}

#[test]
fn line_breaks_in_the_agents_json_do_not_split_a_frame() {
    let now = Instant::now();
    let mut ring = ring_with(0, LIMITS, now);
    ring.subscribe(1, Start::default(), now);
    ring.push(Event::relayed("test", &Origin::default(), "{\r\n\"a\":\r1}"), now);
    assert_eq!(read(&mut ring, 1, now).unwrap()[0]["data"], json!({"a": 1}));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_transcript_is_json_with_every_text_in_its_turn(
        sizes in prop::collection::vec(prop_oneof![4 => 0..50_usize, 1 => 60_000..140_000_usize], 0..12),
        running_after in 0..14_usize,
    ) {
        let journal = Events::new(DaemonLimits { history_bytes: usize::MAX, session_bytes: 1 << 30, ..LIMITS }).journal();
        let mut expected = [String::new(), String::new()];
        for (index, size) in sizes.into_iter().enumerate() {
            let (turn, text) = (usize::from(index >= running_after), format!("{index}\"{}", "x".repeat(size)));
            let update = json!({"sessionUpdate": "agent_message_chunk", "content": {"text": text}});
            let origin = Origin::new(Some(&turn.to_string()), None);
            journal.publish(Event::new("session_update", &origin, json!({"update": update})));
            expected[turn] += &text;
        }
        let pieces: Vec<_> = journal.transcript(Some(running_after as u64)).unwrap().collect();
        let answer: Value = serde_json::from_slice(&[b"{".to_vec(), pieces.concat()].concat()).unwrap();
        let texts = ["compactedReplay", "liveJournal"].map(|name| {
            let events = answer[name].as_array().unwrap().iter();
            events.map(|event| event["data"]["update"]["content"]["text"].as_str().unwrap()).collect::<String>()
        });
        prop_assert!(texts == expected);
    }

    /// Three sessions with two readers each, which read at random moments and reconnect when evicted.
    #[test]
    fn memory_is_bounded_and_every_gap_is_announced(
        steps in prop::collection::vec((0..6_usize, prop::option::weighted(0.8, 0..4000_usize)), 0..200),
        waiting in prop::sample::select(vec![Waiting::Nobody, Waiting::Turn(1), Waiting::Others]),
    ) {
        let mut now = Instant::now();
        let mut store = Store::new(LIMITS);
        let rings = [(); 3].map(|()| store.open(now));
        let mut cursors = [0; 6];
        for reader in 0..6 {
            store.with(rings[reader / 2], |ring| ring.subscribe(reader as u64, from(0), now));
        }
        let final_reads = (0..18).map(|step| (step % 6, None));
        for (reader, size) in steps.into_iter().chain(final_reads) {
            let (key, cursor) = (rings[reader / 2], &mut cursors[reader]);
            if let Some(size) = size {
                store.with(key, |ring| ring.push(event(size), now));
                while let Some(later) = store.relieve(now, waiting) {
                    prop_assert!(later <= now + STALL);
                    now = later.max(now);
                }
                prop_assert!(store.bytes() <= LIMITS.total_bytes && !store.is_crowded());
            } else if let Some(events) = store.with(key, |ring| read(ring, reader as u64, now)) {
                for event in events {
                    match event["type"].as_str().unwrap() {
                        "test" => {
                            *cursor += 1;
                            prop_assert_eq!(&event["id"], *cursor);
                        }
                        "state_resync_required" => *cursor = event["data"]["earliestAvailableId"].as_u64().unwrap() - 1,
                        "client_evicted" => prop_assert_eq!(&event["data"]["droppedAfter"], *cursor),
                        _ => {}
                    }
                }
            } else {
                store.with(key, |ring| ring.unsubscribe(reader as u64, now));
                store.with(key, |ring| ring.subscribe(reader as u64, from(*cursor), now));
            }
        }
        for (reader, cursor) in cursors.into_iter().enumerate() {
            prop_assert_eq!(store.with(rings[reader / 2], |ring| ring.last_id), cursor);
            store.with(rings[reader / 2], |ring| ring.unsubscribe(reader as u64, now));
        }
        for key in rings {
            store.with(key, Ring::end);
        }
        prop_assert_eq!(store.bytes(), 0);
    }
}
