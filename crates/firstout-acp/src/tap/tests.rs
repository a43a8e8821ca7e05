use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::*;

fn open_after(client: &str, agent: &str) -> [usize; 2] {
    let mut tap = Tap::default();
    tap.observe(Side::Client, client.as_bytes());
    tap.observe(Side::Agent, agent.as_bytes());
    [Side::Client, Side::Agent].map(|side| tap.open_requests(side))
}

fn request(id: impl std::fmt::Display) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"m\"}}\n")
}

fn response(id: impl std::fmt::Display) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":null}}\n")
}

#[test]
fn ids_match_by_value_and_not_by_spelling() {
    let equal = [("1.0", "1"), ("-0", "0"), (r#""é/""#, r#""\u00e9\/""#), ("9007199254740993", "9007199254740992")];
    for (asked, answered) in equal {
        assert_eq!(open_after(&request(asked), &response(answered)), [0, 0], "{asked}");
    }
    for (asked, answered) in [("1", r#""1""#), ("null", "0"), (r#""a b""#, r#""ab""#)] {
        assert_eq!(open_after(&request(asked), &response(answered)), [1, 0], "{asked}");
    }
}

#[test]
fn each_side_has_ids_of_its_own() {
    assert_eq!(open_after(&request(1), &request(1)), [1, 1]);
    assert_eq!(open_after(&(request(1) + &response(1)), ""), [1, 0]);
}

#[test]
fn a_log_line_answers_nothing_but_invisible_output_hides_no_answer() {
    for log in
        [format!("debug: got {}", response(1)), format!("[info] {}", response(1)), r#"{"level":3,"id":1}"#.into()]
    {
        assert_eq!(open_after(&request(1), &log), [1, 0], "{log}");
    }
    for prefix in ["\u{FEFF}", "\x1b[?25l", "\x1b]0;title\x07", "50%\r\x1b[K", "{\"cut\":\"short\n"] {
        assert_eq!(open_after(&request(1), &(prefix.to_owned() + &response(1))), [0, 0], "{prefix:?}");
    }
}

#[test]
fn a_response_may_lack_its_result_or_have_a_null_method() {
    for answer in [r#"{"jsonrpc":"2.0","id":1}"#, r#"{"id":1,"method":null,"error":{}}"#, r#"{"\u0069d":1,"result":1}"#]
    {
        assert_eq!(open_after(&request(1), answer), [0, 0], "{answer}");
    }
}

#[test]
fn a_frame_of_any_size_and_depth_is_followed_in_bounded_memory() {
    let mut tap = Tap::default();
    tap.observe(Side::Client, br#"{"params":"#);
    let pieces = [("[", 1 << 18), ("\"", 1), ("x", 80 << 20), ("\"", 1), ("]", 1 << 18)];
    for (piece, count) in pieces {
        tap.observe(Side::Client, piece.repeat(count).as_bytes());
        assert!(tap.is_within_message(Side::Client) && format!("{tap:?}").len() < 8 << 10);
    }
    let id = json!("i".repeat(1 << 20));
    tap.observe(Side::Client, format!(r#","method":"m","id":{id}}}"#).as_bytes());
    assert_eq!((tap.open_requests(Side::Client), tap.is_within_message(Side::Client)), (1, false));
    tap.observe(Side::Agent, response(id).as_bytes());
    assert_eq!((tap.open_requests(Side::Client), tap.has_answered(Side::Agent)), (0, true));
}

#[test]
fn requests_beyond_the_limit_are_still_counted() {
    let (mut tap, ids) = (Tap::default(), 0..ID_LIMIT + 3);
    ids.clone().for_each(|id| tap.observe(Side::Client, format!(r#"{{"id":{id},"method":""}}"#).as_bytes()));
    assert_eq!((tap.open_requests(Side::Client), tap.client.requests.by_id.len()), (ID_LIMIT + 3, ID_LIMIT));
    ids.rev().for_each(|id| tap.observe(Side::Agent, format!(r#"{{"id":{id},"error":0}}"#).as_bytes()));
    assert_eq!(tap.open_requests(Side::Client), 0);
}

/// Few enough to meet again.
fn ids() -> impl Strategy<Value = Value> {
    select(vec![json!(0), json!(1), json!(-2.5), json!("1"), json!("}\"\\,é"), json!(null), json!([1, {"a": 2}])])
}

/// Full of what looks like a message's own members and end.
fn payloads() -> impl Strategy<Value = Value> {
    let leaves = prop_oneof![ids(), r#"[\]\[{}",:\\\n a-zé]{0,12}"#.prop_map(Value::from)];
    leaves.prop_recursive(3, 12, 3, |inner| {
        let members = prop::collection::vec((select(vec!["id", "method", "result", "\"id"]), inner.clone()), 0..4);
        prop_oneof![members.prop_map(Value::from_iter), prop::collection::vec(inner, 0..3).prop_map(Value::from)]
    })
}

/// With its members in any order, and with or without spaces.
fn messages() -> impl Strategy<Value = String> {
    let members = (0..4, ids(), payloads()).prop_map(|(kind, id, payload)| match kind {
        0 => vec![("id", id), ("method", json!("m")), ("params", payload)],
        1 => vec![("jsonrpc", json!("2.0")), ("method", json!("m")), ("params", payload)],
        2 => vec![("jsonrpc", json!("2.0")), ("id", id), ("result", payload)],
        _ => vec![("id", id), ("error", payload)],
    });
    (members.prop_shuffle(), select(vec!["", " ", "\t "])).prop_map(|(members, gap)| {
        let members: Vec<_> =
            members.iter().map(|(key, value)| format!("{gap}\"{key}\"{gap}:{gap}{value}{gap}")).collect();
        format!("{{{}}}", members.join(","))
    })
}

fn lines() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => messages(),
        1 => prop::collection::vec(messages(), 0..4).prop_map(|batch| format!("[ {}]\r", batch.join(", "))),
        1 => messages().prop_map(|message| format!("log: {message}")),
        1 => (messages(), any::<Index>()).prop_map(|(message, cut)| {
            message.chars().take(cut.index(message.chars().count())).collect()
        }),
    ]
}

/// What a reader with a whole parser and no limits knows: the ids that each side has open.
fn parse_line(open: &mut [Vec<Value>; 2], sender: usize, line: &str) {
    let batch = match serde_json::from_str(line) {
        Ok(Value::Array(batch)) => batch,
        single => single.into_iter().collect(),
    };
    for message in batch {
        let Some(id) = message.get("id") else { continue };
        if message.get("method").is_some() {
            open[sender].push(id.clone());
        } else if let Some(place) = open[1 - sender].iter().position(|asked| asked == id) {
            open[1 - sender].remove(place);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_tap_agrees_with_a_parser_however_the_bytes_are_split(
        conversation in prop::collection::vec((0..2_usize, lines()), 0..30),
        sizes in prop::collection::vec(1..40_usize, 1..8),
    ) {
        const SIDES: [Side; 2] = [Side::Client, Side::Agent];
        let (mut tap, mut open, mut sizes) = (Tap::default(), [vec![], vec![]], sizes.iter().cycle());
        for (sender, line) in conversation {
            let line = line + "\n";
            let mut rest = line.as_bytes();
            while !rest.is_empty() {
                let size = rest.len().min(*sizes.next().unwrap());
                tap.observe(SIDES[sender], rest.split_off(..size).unwrap());
            }
            parse_line(&mut open, sender, &line);
            prop_assert_eq!(SIDES.map(|side| tap.open_requests(side)), open.each_ref().map(Vec::len), "{}", line);
        }
    }

    #[test]
    fn no_bytes_hide_the_next_line(noise in prop::collection::vec(any::<u8>(), 0..200)) {
        let mut tap = Tap::default();
        tap.observe(Side::Client, &noise);
        tap.observe(Side::Client, format!("\n{}", request(1)).as_bytes());
        prop_assert_eq!(tap.open_requests(Side::Client), 1);
    }
}
