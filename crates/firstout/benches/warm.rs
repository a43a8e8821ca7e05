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
        println!(
            "| Agent | Options | Initialize, cold | hit | Factor | First output, cold | hit | Factor | Hits | Spare, MiB |"
        );
        println!("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    }
    for name in names {
        agent(name, rounds);
    }
}

fn median(times: impl Iterator<Item = Duration>) -> f64 {
    firstout_results::stats::median(times.map(|time| time.as_secs_f64() * 1000.0)).expect("a launch")
}

fn agent(preset: &str, rounds: usize) {
    // A user for each kind, so that neither the port nor the files of one agent are in another's way.
    let mut users = [(); 3].map(|()| User::of(preset));
    users[2].options.push("--session");
    let turn = |kind: usize| {
        let user = &users[kind];
        if kind > 0 {
            return user.warm_turn();
        }
        let (client, turn) = user.converse(user.command(&user.agent[0]).args(&user.agent[1..]).process_group(0));
        user.end_group(client);
        turn
    };
    // Each agent's first run, which sets up its home, is not counted. It is also the miss that leaves a spare.
    (0..users.len()).for_each(|kind| _ = turn(kind));
    let mut turns = [const { Vec::new() }; 3];
    for round in 0..rounds {
        for kind in (0..users.len()).map(|kind| (kind + round) % users.len()) {
            turns[kind].push(turn(kind));
        }
    }
    for (user, hit) in users.iter().zip(&turns).skip(1) {
        let cells = |figure: fn(&Turn) -> Duration| {
            let [cold, hit] = [&turns[0], hit].map(|turns| median(turns.iter().map(figure)));
            format!("{cold:.0} | {hit:.1} | {:.1}", cold / hit)
        };
        let (status, options) = (user.scene.status(), user.options.join(" "));
        let (hits, memory) = (&status["hits"], status["memoryBytes"].as_u64().unwrap() >> 20);
        let (initialize, first_output) = (cells(|turn| turn.initialized), cells(|turn| turn.first_output));
        println!("| {preset} | {options} | {initialize} | {first_output} | {hits} of {rounds} | {memory} |");
    }
}

/// Launch to `initialize` with an agent that answers at once, as a preset knows it.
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
