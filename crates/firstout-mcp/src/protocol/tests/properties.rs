//! What must hold however the client, the server and the start interleave.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::peers::{ModelServer, Rig, call, request, tool};
use super::{modern_opening, opening};
use crate::protocol::{Lookup, Session, seeded};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Debug, Clone)]
enum Move {
    Ask(&'static str),
    SecondPage,
    Call(&'static str),
    Start,
    ServerReads,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let one = prop_oneof![
        2 => select(&["tools/list", "prompts/list", "ping", "unknown"][..]).prop_map(Move::Ask),
        1 => Just(Move::SecondPage),
        2 => select(&NAMES[..]).prop_map(Move::Call),
        1 => Just(Move::Start),
        5 => Just(Move::ServerReads),
    ];
    prop::collection::vec(one, 0..30)
}

fn tools() -> impl Strategy<Value = Vec<Value>> {
    let definitions = prop::collection::vec(prop::option::weighted(0.8, ("[pq]", "[xy]")), NAMES.len());
    definitions.prop_map(|all| {
        NAMES.iter().zip(all).filter_map(|(name, one)| one.map(|(about, field)| tool(name, &about, &field))).collect()
    })
}

fn message(id: usize, one: &Move) -> Option<Value> {
    // The ids 2 and "2" must stay apart.
    let id = if id.is_multiple_of(2) { Value::from(id / 2) } else { (id / 2).to_string().into() };
    match one {
        Move::Ask(method) => Some(request(id, method, json!({}))),
        Move::SecondPage => Some(request(id, "tools/list", json!({"cursor": "2"}))),
        Move::Call(name) => Some(call(id, name)),
        Move::Start | Move::ServerReads => None,
    }
}

fn full_opening() -> Vec<Value> {
    let more = [request("page", "tools/list", json!({"cursor": "2"})), request("prompts", "prompts/list", json!({}))];
    [opening(), more.into()].concat()
}

/// Plays a second launch to its end, calling `after_move` on the way. Returns what the client sent.
fn play(rig: &mut Rig, moves: &[Move], mut after_move: impl FnMut(&Rig)) -> Vec<Value> {
    let mut sent = full_opening();
    rig.send_all(&sent);
    for (id, one) in moves.iter().chain([&Move::Start]).enumerate() {
        match one {
            Move::Start => rig.session.start_server(Duration::ZERO),
            Move::ServerReads => drop(rig.step()),
            _ => {}
        }
        rig.send_all(message(id, one).as_slice());
        sent.extend(message(id, one));
        after_move(rig);
    }
    while rig.step() {
        after_move(rig);
    }
    sent
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_unchanged_server_answers_as_it_does_directly(moves in moves()) {
        let mut direct = ModelServer::new();
        let mut rig = Rig::new(direct.clone(), Some(Rig::first_launch(&direct, &full_opening())));
        let sent = play(&mut rig, &moves, |_| {});
        let replies: Vec<_> = sent.iter().filter_map(|message| direct.reply(message)).collect();
        for reply in &replies {
            prop_assert_eq!(rig.response(reply["id"].clone()), reply);
        }
        prop_assert_eq!((rig.heard.len(), rig.server.calls()), (replies.len(), direct.calls()));
    }

    #[test]
    fn no_call_runs_against_a_schema_that_the_client_has_not_seen(old in tools(), new in tools(), moves in moves()) {
        let server = |tools: &[Value]| ModelServer { tools: tools.into(), ..ModelServer::new() };
        let mut rig = Rig::new(server(&new), Some(Rig::first_launch(&server(&old), &full_opening())));
        let sent = play(&mut rig, &moves, |rig| {
            let listed = rig.heard.iter().filter_map(|message| message["result"]["tools"].as_array()).flatten();
            let seen: BTreeMap<_, _> = listed.map(|tool| (tool["name"].as_str(), &tool["inputSchema"])).collect();
            for name in rig.unread.iter().filter_map(|message| message["params"]["name"].as_str()) {
                if let (Some(seen), Some(current)) = (seen.get(&Some(name)), new.iter().find(|tool| tool["name"] == name)) {
                    assert_eq!(**seen, current["inputSchema"]);
                }
            }
        });
        for id in sent.iter().filter_map(|message| message.get("id")) {
            rig.response(id.clone());
        }
        prop_assert!(old == new || rig.notifications() == ["notifications/tools/list_changed"]);

        let mut next = Rig::new(server(&[]), rig.session.answers().cloned());
        next.send_all(&opening());
        prop_assert_eq!(&next.response("list")["result"]["tools"], &json!(new[..new.len().min(2)]));
    }

    /// Each value of each message in turn may be replaced by one of another type.
    #[test]
    fn malformed_messages_from_either_side_cause_no_panic(
        is_modern: bool,
        damage in prop::collection::vec((any::<Index>(), any::<Index>(), select(&["null", "1", "\"a\"", "[]", "[1]", "{}"][..])), 1..4),
    ) {
        let opening = if is_modern { modern_opening() } else { opening() };
        let mut server = ModelServer::new();
        let stored = Rig::first_launch(&server, &opening);
        let mut script: Vec<_> = opening.iter().chain([&call("call", "a")]).map(|sent| (true, sent.clone())).collect();
        script.extend(opening.iter().filter_map(|sent| Some((false, server.reply(sent)?))));
        let mut own_answer = script.last().unwrap().clone();
        own_answer.1["id"] = "firstout-check-1".into();
        script.push(own_answer);
        for (which, place, value) in damage {
            let message = &mut which.get_mut(&mut script).1;
            let pointer = place.get(&pointers(message, "")).clone();
            *message.pointer_mut(&pointer).unwrap() = serde_json::from_str(value).unwrap();
        }
        let mut stored = Some(stored);
        for is_first in [false, true, false] {
            let answers = stored.take().filter(|_| !is_first);
            let mut session = Session::new(answers.map(|all| Box::new(move |_: &str| Some(all.clone())) as Lookup));
            for (is_clients, message) in &script {
                let handle = if *is_clients { Session::handle_client } else { Session::handle_server };
                handle(&mut session, format!("{message}\n").as_bytes(), Duration::ZERO);
            }
            stored = session.answers().cloned();
            prop_assert!(session.to_client.unwritten().ends_with(b"\n"));
        }
    }
}

/// The JSON pointers of `value` and of all that it holds.
fn pointers(value: &Value, own: &str) -> Vec<String> {
    let inner: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.replace('/', "~1"), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().flat_map(|(name, value)| pointers(value, &format!("{own}/{name}"))).chain([own.into()]).collect()
}
