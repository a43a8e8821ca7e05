//! What `compare` finds with no option in real agents, and how often it is wrong.
//!
//! Arguments name the parts, each with an optional agent and number of runs: `planted:gemini:10`, `equal:gemini:20`,
//! `cache:qwen:1`.

mod artifact;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use serde_json::Value;
use testkit::real;

use crate::artifact::{items, number, run};

const PARTS: [&str; 3] = ["planted:gemini:10", "equal:gemini:20", "cache:qwen:1"];
/// A fixed amount of work in each Node process, which writes down what it took.
const PLANT: &str = r#"const before = process.cpuUsage();
let sum = 0;
for (let index = 0, rounds = +process.env.ROUNDS; index < rounds; index++) sum = (sum * 31 + index) | 0;
globalThis.planted = sum;
const { user, system } = process.cpuUsage(before);
require("fs").appendFileSync(process.env.SPENT, `${(user + system) / 1000}\n`);
"#;
const TRIAL_ROUNDS: f64 = 2e6;

fn main() -> ExitCode {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = if named.is_empty() { PARTS.map(String::from).into() } else { named };
    let mut is_met = true;
    for part in &parts {
        let [kind, agent, runs] = part.split(':').collect::<Vec<_>>()[..] else {
            panic!("name a part such as {}", PARTS[0])
        };
        let (folder, runs) =
            (tempfile::tempdir().expect("a temporary folder"), runs.parse().expect("a number of runs"));
        println!(
            "\n{part}\n\n| Seconds | Pairs | Verdict | Work, ms | Stages | Planted, ms |\n| ---: | --- | --- | --- | --- | ---: |"
        );
        is_met &= match kind {
            "planted" => planted(folder.path(), agent, runs),
            "equal" => equal(folder.path(), agent, runs),
            "cache" => cache(folder.path(), agent, runs),
            _ => panic!("there is no part {kind}"),
        };
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Whether 1% more work is found within three minutes, at its size and in its stage, in 9 of 10 runs.
fn planted(folder: &Path, agent: &str, runs: usize) -> bool {
    fs::write(folder.join("plant.cjs"), PLANT).expect("a script");
    let write_target = |name: &str, rounds: f64| {
        let env = format!(
            "NODE_OPTIONS = '--require ${{here}}/plant.cjs'\nROUNDS = '{rounds:09.0}'\nSPENT = '${{here}}/{name}.spent'"
        );
        fs::write(folder.join(format!("{name}.toml")), format!("extends = '{agent}'\n[env]\n{env}")).expect("a target");
    };
    let spent_ms = |launches: usize| {
        let [old, new] = ["old.spent", "new.spent"].map(|name| {
            let lines = fs::read_to_string(folder.join(name)).expect("the agent runs on Node");
            fs::remove_file(folder.join(name)).expect("a file of ours");
            lines.lines().map(|line| line.parse::<f64>().expect("a time")).sum::<f64>()
        });
        (new - old) / launches as f64
    };
    write_target("old", 0.0);
    write_target("new", TRIAL_ROUNDS);
    let trial = run(folder, real::path(), "measure old.toml new.toml --runs 2 --sessions 1");
    let wait_ms = number(&trial["summary"]["targets"][0]["metrics"]["processToFirstModelOutputMs"]["all"]["mean"]);
    write_target("new", TRIAL_ROUNDS * wait_ms / 100.0 / spent_ms(3));

    let is_found = |_: &usize| {
        let (summary, seconds, launches) = compare(folder, "old.toml new.toml");
        let planted_ms = spent_ms(launches);
        println!(" {planted_ms:.1} ({:.2}%) |", 100.0 * planted_ms / number(&summary["wait"]["controlMs"]));
        let size = number(&summary["work"]["deltaMs"]) / planted_ms;
        summary["verdict"] == "slower"
            && seconds < 180.0
            && (0.5..=1.5).contains(&size)
            && moved_stages(&summary) == ["start"]
    };
    let found = (0..runs).filter(is_found).count();
    println!("\nFound in {found} of {runs} runs.");
    10 * found >= 9 * runs
}

/// Whether equal targets get any claim in at most 1 of 20 runs, each of which ends within five minutes.
fn equal(folder: &Path, agent: &str, runs: usize) -> bool {
    let is_wrong = |_: &usize| {
        let (summary, seconds, _) = compare(folder, &format!("{agent} {agent}"));
        println!(" 0 |");
        let text = summary.to_string();
        seconds > 300.0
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
        let (summary, ..) = compare(folder, &format!("{agent} cached.toml"));
        println!(" |");
        summary["verdict"] == "faster"
    };
    (0..runs).filter(is_faster).count() == runs
}

/// Prints all of a row but its last cell. Returns the summary, the seconds taken and the launches of each arm.
fn compare(folder: &Path, targets: &str) -> (Value, f64, usize) {
    // The last run's files must not be written out during this one.
    Command::new("sync").status().expect("sync runs");
    let started = Instant::now();
    let mut artifact = run(folder, real::path(), &format!("compare {targets}"));
    let seconds = started.elapsed().as_secs_f64();
    let [warmups, in_turn, together] = ["warmups", "pairs", "workPairs"].map(|kind| items(&artifact[kind]).count());
    let summary = artifact["summary"].take();
    let [delta, low, high] =
        ["deltaMs", "lowMs", "highMs"].map(|field| summary["work"][field].as_f64().unwrap_or(f64::NAN));
    let (verdict, stages) =
        (summary["decision"]["reasons"][0].as_str().unwrap_or_default(), moved_stages(&summary).join(", "));
    print!("| {seconds:.0} | {in_turn} + {together} | {verdict} | {delta:+.1} ({low:+.1} to {high:+.1}) | {stages} |");
    (summary, seconds, warmups + in_turn + together)
}

fn moved_stages(summary: &Value) -> Vec<String> {
    let stages = summary["work"]["stages"].as_object().into_iter().flatten();
    stages
        .filter(|(_, change)| change["finding"] == "slower" || change["finding"] == "faster")
        .map(|(name, _)| name.clone())
        .collect()
}
