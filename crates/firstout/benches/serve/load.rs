//! The daemon under load from the scripted agent. Every event is checked for its place in the order.

use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use testkit::{Script, Signal, Step};

use crate::client::{Connection, Stream};
use crate::daemon::{Daemon, prompt_body};
use crate::{Distribution, ms, pss_mib, spread};

const PROMPT: &str = "session/prompt";
const BURST: u64 = 200_000;
const SESSIONS: usize = 1000;
const CHUNKS_A_SESSION: u64 = 100;
const CYCLES: usize = 10_000;

pub(crate) fn run() {
    let hard = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).unwrap();
    println!("\nWith the scripted agent.\n\n| Load | Result |\n| --- | --- |");
    burst();
    many_sessions();
    cycles();
    stalled_reader();
}

/// Reads one turn, which must hold exactly the chunks that count from 0 to `count`.
fn read_turn(stream: &mut Stream, count: u64) {
    let mut next = 0;
    loop {
        let event = stream.next_text().expect("the turn's end");
        if event.contains("\"turn_complete\"") {
            return assert_eq!(next, count);
        }
        if event.contains("\"agent_message_chunk\"") {
            let text = event.rsplit_once("\"text\":\"").and_then(|(_, rest)| rest.split(['"', ' ']).next());
            assert_eq!(text.and_then(|text| text.parse().ok()), Some(next));
            next += 1;
        }
    }
}

fn burst() {
    let daemon = Daemon::start(&Script::new().instead(PROMPT, [Step::burst(BURST)]));
    let rates = [(); 5].map(|()| {
        let session = daemon.create();
        let mut stream = session.events();
        let start = Instant::now();
        session.prompt("Go.");
        read_turn(&mut stream, BURST);
        let rate = BURST as f64 / start.elapsed().as_secs_f64();
        session.close().expect(204);
        rate
    });
    let (Distribution { p50: middle, min: slowest, .. }, memory) = (spread(rates), pss_mib([daemon.pid()]));
    println!(
        "| A burst of {BURST} chunks, 5 times | median {middle:.0} events/s, slowest {slowest:.0}; then {memory:.1} MiB PSS |"
    );
}

fn many_sessions() {
    // No turn ends before it is cancelled, so all of them are open at once.
    let steps = [Step::Repeat(CHUNKS_A_SESSION, vec![Step::say("{{n}}"), Step::Sleep(20)]), Step::WaitForCancel];
    let daemon = Daemon::with(&["--max-sessions", "0"], &Script::new().instead(PROMPT, steps));
    let sessions: Vec<_> = (0..SESSIONS).map(|_| daemon.create()).collect();
    let streams: Vec<_> = sessions.iter().map(crate::daemon::Session::events).collect();
    let (took, memory) = thread::scope(|scope| {
        for mut stream in streams {
            scope.spawn(move || read_turn(&mut stream, CHUNKS_A_SESSION));
        }
        let start = Instant::now();
        for session in &sessions {
            session.prompt("Go.");
        }
        for session in &sessions {
            testkit::wait_until("every chunk", || session.get("/status").body["lastEventId"] == CHUNKS_A_SESSION + 1);
        }
        let result = (start.elapsed(), pss_mib([daemon.pid()]));
        assert_eq!(daemon.get("/health?deep=1").body["activePrompts"], SESSIONS);
        for session in &sessions {
            session.send("POST", "/cancel", "").expect(204);
        }
        result
    });
    println!(
        "| {SESSIONS} sessions at once, {CHUNKS_A_SESSION} chunks each, 20 ms apart | whole in {took:.1?}; {memory:.1} MiB PSS |"
    );

    let streams: Vec<_> = sessions.iter().map(crate::daemon::Session::events).collect();
    for session in &sessions {
        session.prompt("Again.");
    }
    let (agent, start) = (daemon.agent_pid(), Instant::now());
    testkit::signal(agent, Signal::KILL);
    for mut stream in streams {
        while !stream.next_text().expect("the news").contains("\"session_died\"") {}
    }
    println!("| The agent is killed under {SESSIONS} open turns | all told within {:.0} ms |", ms(start.elapsed()));
}

fn cycles() {
    let daemon = Daemon::start(&Script::new());
    let (mut connection, prompt) = (Connection::open(&daemon.address), prompt_body("0").to_string());
    let (start, mut memory) = (Instant::now(), Vec::new());
    for cycle in 1..=CYCLES {
        let session =
            daemon.session(&connection.send("POST /session", &[], r#"{"sessionScope":"thread"}"#).expect(200));
        let mut stream = session.events();
        connection.send(&format!("POST /session/{}/prompt", session.id), &[], &prompt).expect(202);
        read_turn(&mut stream, 1);
        connection.send(&format!("DELETE /session/{}", session.id), &[], "").expect(204);
        stream.until("session_closed");
        if [100, 1000, CYCLES / 2, CYCLES].contains(&cycle) {
            memory.push(format!("{:.2} after {cycle}", pss_mib([daemon.pid()])));
        }
    }
    let each = ms(start.elapsed()) / CYCLES as f64;
    println!("| {CYCLES} create-prompt-close cycles | {each:.2} ms each; MiB PSS: {} |", memory.join(", "));
}

fn stalled_reader() {
    let flood = Step::Burst { count: BURST, width: 1000 };
    let flood = Step::IfContains { text: "{{prompt}}".into(), part: "flood".into(), steps: vec![flood] };
    let daemon = Daemon::start(&Script::new().before(PROMPT, [flood]));
    let (flooded, other) = (daemon.create(), daemon.create());
    let mut stalled = flooded.events();
    flooded.prompt("flood");
    let (mut longest, mut memory) = (Duration::ZERO, 0.0_f64);
    while flooded.get("/status").body["hasActivePrompt"] == true {
        let start = Instant::now();
        other.turn("Hello.");
        (longest, memory) = (longest.max(start.elapsed()), memory.max(pss_mib([daemon.pid()])));
    }
    stalled.until("client_evicted");
    println!(
        "| A reader stalls under {BURST} chunks of 1 kB | it is told; another session waits at most {:.0} ms; at most {memory:.0} MiB PSS |",
        ms(longest)
    );
}
