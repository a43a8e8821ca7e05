//! What `firstout mcp` saves a real agent, and what its shim costs.
//!
//! `cargo bench --bench mcp -- [ROUNDS] [shim | PRESET]...`; without names, all of them. It needs what
//! `scripts/install-agents` installs, and a network with loopback only. It exits with 1 if a target is missed.

// The tests' user and client: none of the code that is measured.
#![allow(dead_code)]

mod agents;
#[path = "../../tests/warm/client.rs"]
mod client;
#[path = "../../tests/mcp/desk.rs"]
mod desk;
mod shim;
#[path = "../../tests/mcp/user.rs"]
mod user;

use std::process::ExitCode;
use std::time::Duration;

use testkit::real;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let rounds = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(3);
    let names: Vec<_> = arguments.iter().map(String::as_str).filter(|name| name.parse::<usize>().is_err()).collect();
    if let Some(unknown) = names.iter().find(|name| **name != "shim" && !real::PRESETS.contains(name)) {
        eprintln!("there is no part '{unknown}'. Choose from: shim {}", real::PRESETS.join(" "));
        return ExitCode::from(2);
    }
    let is_chosen = |name: &&str| names.is_empty() || names.contains(name);
    let mut missed = if is_chosen(&"shim") { shim::run(rounds) } else { Vec::new() };
    missed.extend(agents::run(&real::PRESETS.into_iter().filter(is_chosen).collect::<Vec<_>>(), rounds));
    for target in &missed {
        println!("Missed: {target}");
    }
    ExitCode::from(u8::from(!missed.is_empty()))
}

fn median_ms(times: &[Duration]) -> f64 {
    firstout_results::stats::median(times.iter().map(|time| time.as_secs_f64() * 1000.0)).expect("a sample")
}

/// The indices of `count` arms, in an order that rotates from round to round.
fn in_turn(count: usize, round: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |arm| (arm + round) % count)
}
