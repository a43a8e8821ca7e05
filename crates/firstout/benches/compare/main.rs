//! What `compare` finds with no option in real agents, and how often it is wrong.
//!
//! Each argument names a part, an agent and a number of runs, such as `planted:gemini:10`; `equal` may add a time
//! limit in seconds. The results stay in Cargo's `tmp` folder.

#[path = "../artifact/mod.rs"]
mod artifact;
mod hyperfine;
mod plant;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use testkit::real;

use crate::artifact::{items, number, run};
use crate::plant::Plant;

const PARTS: &str = "planted:gemini:10 hyperfine:gemini:2 noisy:gemini:1 smallest:qwen:1 smallest:opencode:1 \
                     smallest:codex:1 smallest:claude:1 equal:gemini:1 equal:codex:15:60 equal:claude:4:60 cache:qwen:1";
const SECONDS_TO_FIND: f64 = 180.0;
const HEADING: &str =
    "| Seconds | Pairs | Verdict | Work, ms | Stages | Planted, ms |\n| ---: | --- | --- | --- | --- | ---: |";

fn main() -> ExitCode {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = if named.is_empty() { PARTS.split(' ').map(String::from).collect() } else { named };
    let mut is_met = true;
    for part in &parts {
        let [kind, agent, runs, ref limit @ ..] = part.split(':').collect::<Vec<_>>()[..] else {
            panic!("name a part such as these: {PARTS}")
        };
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder").keep();
        let runs = runs.parse().expect("a number of runs");
        println!("\n{part}\n");
        if kind != "hyperfine" {
            println!("{HEADING}");
        }
        match kind {
            "planted" => is_met &= planted(&folder, agent, runs),
            "equal" => is_met &= equal(&folder, agent, runs, limit.first().copied()),
            "cache" => is_met &= cache(&folder, agent, runs),
            "smallest" => smallest(&folder, agent, runs),
            "noisy" => beside_a_noisy_neighbour(|| smallest(&folder, agent, runs)),
            "hyperfine" => hyperfine::planted(&folder, agent, runs),
            _ => panic!("there is no part {kind}"),
        }
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Whether 1% more work is found within three minutes, at its size and in its stage, in 9 of 10 runs.
fn planted(folder: &Path, agent: &str, runs: usize) -> bool {
    let plant = Plant::new(folder, agent);
    let is_found = |_: &usize| {
        let (run, planted_ms) = compare_planted(folder, &plant, "");
        let size = number(&run.summary["work"]["deltaMs"]) / planted_ms;
        run.summary["verdict"] == "slower"
            && run.seconds < SECONDS_TO_FIND
            && (0.5..=1.5).contains(&size)
            && moved_stages(&run.summary) == ["start"]
    };
    let found = (0..runs).filter(is_found).count();
    println!("\nFound in {found} of {runs} runs.");
    10 * found >= 9 * runs
}

/// Doubles the planted work, from 1%, until every run finds it within three minutes.
fn smallest(folder: &Path, agent: &str, runs: usize) {
    let mut plant = Plant::new(folder, agent);
    let limit = format!(" --time-limit {SECONDS_TO_FIND}");
    let found = [1.0, 2.0, 4.0, 8.0].into_iter().find(|percent| {
        plant.resize(*percent);
        (0..runs).all(|_| compare_planted(folder, &plant, &limit).0.summary["verdict"] == "slower")
    });
    println!("\nThe smallest change found: {}.", found.map_or("none up to 8%".into(), |percent| format!("{percent}%")));
}

/// The neighbour sweeps 256 MiB, more than any cache holds, in bursts of up to two seconds for half of the time.
fn beside_a_noisy_neighbour(work: impl FnOnce()) {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    IS_DONE.store(false, Ordering::Relaxed);
    let neighbour = std::thread::spawn(|| {
        let mut memory = vec![0_u8; 256 << 20];
        let mut periods = (1..).map(|index: u64| Duration::from_millis(index * 1237 % 2000));
        while let (Some(burst), Some(rest), false) = (periods.next(), periods.next(), IS_DONE.load(Ordering::Relaxed)) {
            let started = Instant::now();
            while started.elapsed() < burst {
                std::hint::black_box(&mut memory).iter_mut().step_by(64).for_each(|byte| *byte ^= 1);
            }
            std::thread::sleep(rest);
        }
    });
    work();
    IS_DONE.store(true, Ordering::Relaxed);
    neighbour.join().expect("the neighbour ends");
}

/// Whether equal targets get any claim in at most 1 of 20 runs, each of which ends within five minutes.
fn equal(folder: &Path, agent: &str, runs: usize, time_limit: Option<&str>) -> bool {
    let options = time_limit.map(|seconds| format!(" --time-limit {seconds}")).unwrap_or_default();
    let is_wrong = |_: &usize| {
        let run = compare(folder, &format!("{agent} {agent}{options}"));
        println!(" 0 |");
        let text = run.summary.to_string();
        run.seconds > 300.0
            || ["\"slower\"", "\"faster\"", "\"moreFrequent\":true"].iter().any(|claim| text.contains(claim))
    };
    let wrong = (0..runs).filter(is_wrong).count();
    println!("\nA false claim, or over five minutes, in {wrong} of {runs} runs.");
    20 * wrong <= runs
}

/// Whether a build that turns on Node's compile cache is found faster.
fn cache(folder: &Path, agent: &str, runs: usize) -> bool {
    let target = format!("extends = '{agent}'\nenv.NODE_COMPILE_CACHE = '${{home}}/.cache/node'");
    fs::write(folder.join("cached.toml"), target).expect("a target");
    let is_faster = |_: &usize| {
        let run = compare(folder, &format!("{agent} cached.toml"));
        println!(" |");
        run.summary["verdict"] == "faster"
    };
    (0..runs).filter(is_faster).count() == runs
}

struct Run {
    summary: Value,
    seconds: f64,
    /// Of each arm.
    launches: usize,
}

/// Prints a row. Also returns what the planted work took, by its own clock.
fn compare_planted(folder: &Path, plant: &Plant, options: &str) -> (Run, f64) {
    let run = compare(folder, &format!("{}{options}", plant::TARGETS));
    let planted_ms = plant.take_spent_ms(run.launches);
    println!(" {planted_ms:.1} ({:.2}%) |", 100.0 * planted_ms / number(&run.summary["wait"]["controlMs"]));
    (run, planted_ms)
}

/// Prints all of a row but its last cell.
fn compare(folder: &Path, arguments: &str) -> Run {
    // The last run's files must not be written out during this one.
    Command::new("sync").status().expect("sync runs");
    let started = Instant::now();
    // The verdict is shown before the profile that follows a regression.
    let mut artifact = run(folder, real::path(), &format!("compare {arguments} --no-profile"));
    let seconds = started.elapsed().as_secs_f64();
    let [warmups, in_turn, together] = ["warmups", "pairs", "workPairs"].map(|kind| items(&artifact[kind]).count());
    let summary = artifact["summary"].take();
    let [delta, low, high] =
        ["deltaMs", "lowMs", "highMs"].map(|field| summary["work"][field].as_f64().unwrap_or(f64::NAN));
    let (verdict, stages) =
        (summary["decision"]["reasons"][0].as_str().unwrap_or_default(), moved_stages(&summary).join(", "));
    print!("| {seconds:.0} | {in_turn} + {together} | {verdict} | {delta:+.1} ({low:+.1} to {high:+.1}) | {stages} |");
    Run { summary, seconds, launches: warmups + in_turn + together }
}

fn moved_stages(summary: &Value) -> Vec<String> {
    let stages = summary["work"]["stages"].as_object().into_iter().flatten();
    stages
        .filter(|(_, change)| change["finding"] == "slower" || change["finding"] == "faster")
        .map(|(name, _)| name.clone())
        .collect()
}
