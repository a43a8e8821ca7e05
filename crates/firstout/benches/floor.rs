//! How exact the harness is, and what it adds: a planted difference, and its floor on an instant agent.

mod artifact;

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use testkit::{Log, Script, Step};

use crate::artifact::{items, number, run};

const PLANTED_MS: u32 = 40;
const FLOOR_RUNS: usize = 100;
const PATH: &str = "/usr/bin:/bin";

/// A figure, and the range that it should lie in.
struct Row {
    what: String,
    value_ms: f64,
    spread: String,
    target: (f64, f64),
}

fn main() -> ExitCode {
    let rows: Vec<_> = planted().into_iter().chain(floor("stdio", &|agent| agent)).collect();
    let rows: Vec<_> = rows.into_iter().chain(floor("http", &Script::daemon)).collect();
    println!("| Figure | Median (ms) | Spread (ms) | Target (ms) | Met |\n| --- | ---: | --- | --- | --- |");
    let is_met = |row: &Row| (row.target.0..row.target.1).contains(&row.value_ms);
    for row in &rows {
        let Row { what, value_ms, spread, target: (low, high) } = row;
        println!(
            "| {what} | {value_ms:.2} | {spread} | {low} to {high} | {} |",
            if is_met(row) { "yes" } else { "no" }
        );
    }
    if rows.iter().all(is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn planted() -> [Row; 2] {
    let folder = tempfile::tempdir().expect("a temporary folder");
    write_target(folder.path(), "fast", "stdio", &Script::new());
    write_target(folder.path(), "slow", "stdio", &Script::new().at_start([Step::Sleep(PLANTED_MS.into())]));
    [("fast", "slow", 1.0), ("slow", "fast", -1.0)].map(|(control, candidate, sign)| {
        let artifact = run(folder.path(), PATH, &format!("compare --formal {control}.toml {candidate}.toml"));
        let metric = &artifact["summary"]["metrics"]["processToFirstModelOutputMs"]["all"];
        let [low, high] = ["lowMs", "highMs"].map(|bound| number(&metric["bootstrapMedianCi95"][bound]));
        let expected = sign * f64::from(PLANTED_MS);
        Row {
            what: format!("Planted {PLANTED_MS} ms, `compare --formal {control} {candidate}`"),
            value_ms: number(&metric["medianDeltaMs"]),
            spread: format!("95% interval {low:.2} to {high:.2}"),
            target: (expected - 3.0, expected + 3.0),
        }
    })
}

/// Both figures are upper bounds: the first holds the agent's relaying, the second its exit and the next one's exec.
fn floor(transport: &str, wrap: &dyn Fn(Script) -> Script) -> [Row; 2] {
    let log = Log::new();
    let stamp = Step::note("{{now}}");
    let agent = Script::new().instead("session/prompt", [Step::call_provider(), stamp.clone()]);
    write_target(log.folder(), "instant", transport, &wrap(agent).log(&log).at_start([stamp]));
    let artifact = run(log.folder(), PATH, &format!("measure instant.toml --sessions 1 --runs {FLOOR_RUNS}"));

    let deliveries =
        items(&artifact["runs"]).map(|run| number(&run["sessions"][0]["timings"]["providerReadyToFirstModelOutputMs"]));
    // Each process stamps its start and the end of its turn.
    let stamps: Vec<f64> = log.notes().iter().map(|micros| micros.parse().expect("a stamp")).collect();
    let gaps = stamps[1..].chunks_exact(2).map(|end_and_start| (end_and_start[1] - end_and_start[0]) / 1000.0);
    [
        distribution(format!("Provider ready to first output, {transport}"), deliveries.collect(), 0.5),
        distribution(format!("End of one turn to the next process's start, {transport}"), gaps.collect(), 30.0),
    ]
}

fn distribution(what: String, mut values: Vec<f64>, limit: f64) -> Row {
    assert_eq!(values.len(), FLOOR_RUNS);
    values.sort_by(f64::total_cmp);
    let percentile = |percent: usize| values[(values.len() * percent).div_ceil(100) - 1];
    let spread = format!("P90 {:.2}, maximum {:.2}", percentile(90), percentile(100));
    Row { what, value_ms: percentile(50), spread, target: (0.0, limit) }
}

fn write_target(folder: &Path, name: &str, transport: &str, script: &Script) {
    let env = "env = { OPENAI_BASE_URL = '${provider_url}/v1', OPENAI_MODEL = '${model}' }";
    let text = format!("transport = '{transport}'\ncommand = {}\n{env}", json!(script.command()));
    std::fs::write(folder.join(format!("{name}.toml")), text).expect("a target file");
}
