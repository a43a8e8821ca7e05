//! What `firstout warm` saves, and what its shim costs.
//!
//! `cargo bench --bench warm -- [ROUNDS] [shim | PRESET]...`; without names, all of them. Real agents need a
//! network with loopback only. Each round has one launch of each kind, in an order that rotates.

// The tests' user, client and Provider: none of the code that is measured.
#![allow(dead_code)]

#[path = "../tests/warm/client.rs"]
mod client;
#[path = "../tests/warm/scene.rs"]
mod scene;
#[path = "../tests/warm/real/user.rs"]
mod user;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use testkit::{Script, real};

use crate::client::Client;
use crate::scene::Scene;
use crate::user::{Turn, User};

/// The shim's rounds are short and its figures small, so it gets more of them.
const SHIM_ROUNDS_EACH: usize = 10;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let rounds = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(5);
    let mut names: Vec<_> =
        arguments.iter().map(String::as_str).filter(|name| name.parse::<usize>().is_err()).collect();
    if names.is_empty() {
        names = ["shim"].into_iter().chain(real::PRESETS).collect();
    }
    if names.contains(&"shim") {
        shim(rounds * SHIM_ROUNDS_EACH);
    }
    names.retain(|name| *name != "shim");
    if !names.is_empty() {
        println!("Medians of {rounds} launches each, in ms.\n");
        println!("| Agent | Initialize, cold | hit | Factor | First output, cold | hit | Factor | Hits | Spare, MiB |");
        println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    }
    for name in names {
        agent(name, rounds);
    }
}

fn median(times: impl Iterator<Item = Duration>) -> f64 {
    firstout_results::stats::median(times.map(|time| time.as_secs_f64() * 1000.0)).expect("a launch")
}

fn agent(preset: &str, rounds: usize) {
    // Two users, so that neither the port nor the files of one agent are in the other's way.
    let (cold_user, warm_user) = (User::of(preset), User::of(preset));
    let cold_turn = || {
        let mut command = cold_user.command(&cold_user.agent[0]);
        let (client, turn) = cold_user.converse(command.args(&cold_user.agent[1..]).process_group(0));
        cold_user.end_group(client);
        turn
    };
    // Each agent's first run, which sets up its home, is not counted. It is also the miss that leaves a spare.
    cold_turn();
    warm_user.warm_turn();
    let (mut cold, mut hit) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        for is_cold in [round % 2 == 0, round % 2 == 1] {
            if is_cold { cold.push(cold_turn()) } else { hit.push(warm_user.warm_turn()) }
        }
    }
    let cells = |figure: fn(&Turn) -> Duration| {
        let [cold, hit] = [&cold, &hit].map(|turns| median(turns.iter().map(figure)));
        format!("{cold:.0} | {hit:.1} | {:.1}", cold / hit)
    };
    let status = warm_user.scene.status();
    let (hits, memory) = (&status["hits"], status["memoryBytes"].as_u64().unwrap() >> 20);
    let (initialize, first_output) = (cells(|turn| turn.initialized), cells(|turn| turn.first_output));
    println!("| {preset} | {initialize} | {first_output} | {hits} of {rounds} | {memory} |");
}

/// Launch to `initialize` with an agent that answers at once, watched as the preset with the longest list.
fn shim(rounds: usize) {
    let scene = Scene::new();
    let command = Script::new().linked_at(&scene.path("bin/opencode")).command();
    let agent = [&command[..], &["acp".into()]].concat();
    let direct = || {
        let mut direct = scene.command(&agent[0]);
        direct.args(&agent[1..]);
        direct
    };
    let settle = || std::thread::sleep(Duration::from_millis(50));
    let initialize = |mut client: Client, since: Instant| {
        client.initialize();
        let time = since.elapsed();
        client.finish();
        settle();
        time
    };
    let launch = |mut command: Command| {
        let since = Instant::now();
        initialize(Client::start(&mut command), since)
    };
    let kinds: [&dyn Fn() -> Duration; 5] = [
        &|| launch(direct()),
        &|| {
            let client = Client::start(&mut direct());
            settle();
            initialize(client, Instant::now())
        },
        &|| {
            launch(scene.warm(&[], &agent));
            let time = launch(scene.warm(&[], &agent));
            assert_eq!(scene.outcome(), "hit");
            time
        },
        &|| {
            scene.control(&["stop"]);
            settle();
            launch(scene.warm(&[], &agent))
        },
        &|| {
            launch(scene.warm(&[], &agent));
            let mut changed = scene.warm(&[], &agent);
            changed.env("CHANGED", "1");
            launch(changed)
        },
    ];
    let mut times = [const { Vec::new() }; 5];
    for round in 0..rounds {
        for kind in (0..kinds.len()).map(|kind| (kind + round) % kinds.len()) {
            times[kind].push(kinds[kind]());
        }
    }
    let [cold, running, hit, no_spare, stale] = times.map(|times| median(times.into_iter()));
    println!("Medians of {rounds} launches each, in ms.\n");
    println!("| To `initialize` | Without the shim | With it | Added |\n| --- | ---: | ---: | ---: |");
    let rows = [
        ("Hit, against an agent that already runs", running, hit),
        ("Miss, no spare", cold, no_spare),
        ("Miss, spare refused", cold, stale),
    ];
    for (label, without, with) in rows {
        println!("| {label} | {without:.2} | {with:.2} | {:.2} |", with - without);
    }
    println!();
}
