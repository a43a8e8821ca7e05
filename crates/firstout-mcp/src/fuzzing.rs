//! What must hold for anything that a client, a server or the store says.

use std::time::Duration;

use firstout_process::Exit;

use crate::protocol::{Answers, Ending, Lookup, Session};
use crate::store::values::{cut_out, restore};

/// Each line starts with who says the rest: `>` the client, `<` the server. `x` is the server's exit, and any other
/// lets time pass. An empty store changes no byte of the client's, and what it has learnt can be stored and served.
pub fn conversation(input: &[u8]) -> bool {
    let lines = || input.split_inclusive(|&byte| byte == b'\n').filter_map(<[u8]>::split_first);
    let play = |lookup: Lookup| {
        let (mut session, mut now) = (Session::new(Some(lookup)), Duration::ZERO);
        for (speaker, line) in lines().filter(|(_, line)| !line.is_empty()) {
            match speaker {
                b'>' => session.handle_client(line, now),
                b'<' => session.handle_server(line, now),
                b'x' => session.handle_exit(Ending { exit: Exit::Code(1), was_signalled: false, stderr_tail: "" }),
                _ => {
                    now = session.poll_timeout().unwrap_or_default().max(now);
                    session.handle_timeout(now, "");
                }
            }
            while session.poll_effect().is_some() {}
        }
        session
    };
    let first = play(Box::new(|_| None));
    if lines().all(|(speaker, line)| *speaker == b'>' && line.ends_with(b"\n")) {
        let said: Vec<_> = lines().flat_map(|(_, line)| line).copied().collect();
        assert_eq!(first.to_server.unwritten(), said);
    }
    let Some(stored) = first.answers().map(|answers| serde_json::to_string(answers).unwrap()) else { return false };
    !play(Box::new(move |_| serde_json::from_str::<Answers>(&stored).ok())).client_kinds().is_empty()
}

/// The first line is a stored answer, and each other an argument. What is cut out of it can be put back.
pub fn stored_values(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let values: Vec<_> = text.lines().skip(1).map(String::from).collect();
    restore(&text, &values);
    let json = text.lines().next().unwrap_or_default();
    let Ok(meaning) = serde_json::from_str::<serde_json::Value>(json) else { return false };
    let Some(stored) = cut_out(json, &values, &[]) else { return false };
    assert_eq!(serde_json::from_str(&restore(&stored, &values).unwrap()).ok(), Some(meaning));
    !stored.ends_with(json)
}
