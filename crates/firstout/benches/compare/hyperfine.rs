//! hyperfine on the planted change. It cannot hold a conversation, so it times a start that ends after `initialize`,
//! which holds the whole change and less noise than a turn.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use testkit::real;

use crate::SECONDS_TO_FIND;
use crate::artifact::{items, number};
use crate::plant::Plant;

const INITIALIZE: &str =
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":{\"protocolVersion\":1}}\n";

/// Prints the difference of the means, with Welch's 95% interval.
pub(crate) fn planted(folder: &Path, agent: &str, runs: usize) {
    let plant = Plant::new(folder, agent);
    fs::write(folder.join("initialize.json"), INITIALIZE).expect("a request");
    let seconds_each = number(&time(folder, &plant, agent, 2)[0]["mean"]);
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a small count")]
    let starts = (SECONDS_TO_FIND / 2.0 / seconds_each) as usize;
    plant.take_spent_ms(1);
    println!("| Starts of each | Change, ms | Planted, ms |\n| ---: | --- | ---: |");
    for _ in 0..runs {
        let results = time(folder, &plant, agent, starts);
        let delta = 1e3 * (number(&results[1]["mean"]) - number(&results[0]["mean"]));
        let variance = items(&results).map(|result| number(&result["stddev"]).powi(2)).sum::<f64>() / starts as f64;
        let (margin, planted) = (1.96e3 * variance.sqrt(), plant.take_spent_ms(starts + 1));
        println!("| {starts} | {delta:+.1} ({:+.1} to {:+.1}) | {planted:.1} |", delta - margin, delta + margin);
    }
}

fn time(folder: &Path, plant: &Plant, agent: &str, starts: usize) -> Value {
    let commands = plant.arms().map(|(name, variables)| {
        fs::create_dir_all(folder.join(name)).expect("a home");
        let variables = variables.map(|(name, value)| format!("'{name}={value}'")).join(" ");
        format!("env 'HOME={}/{name}' {variables} {agent} --acp < initialize.json", folder.display())
    });
    let options = format!("--warmup 1 --runs {starts} --export-json times.json");
    let mut hyperfine = Command::new(which::which("hyperfine").expect("hyperfine is installed"));
    hyperfine.args(options.split(' ')).args(commands).current_dir(folder).env_clear().env("PATH", real::path());
    let output = hyperfine.output().expect("hyperfine runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut times: Value = serde_json::from_slice(&fs::read(folder.join("times.json")).expect("times")).expect("JSON");
    times["results"].take()
}
