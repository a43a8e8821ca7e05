//! The built-in agent beside codex-acp, and how exactly `profile` finds planted costs.
//!
//! Needs `scripts/install-agents`, and a network with only loopback.

mod artifact;

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use testkit::{Script, Step, real};

use crate::artifact::{items, number, run};

const RUNS: usize = 15;
const PROFILES: usize = 5;
const SLEEP_MS: u32 = 300;
const BURN_MS: u32 = 200;

struct Row {
    what: String,
    value: f64,
    /// The range that the value should lie in, if it has one.
    target: Option<(f64, f64)>,
}

fn main() -> ExitCode {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let rows: Vec<_> = beside_codex(folder.path()).into_iter().chain(planted(folder.path())).collect();
    let is_met = |row: &Row| row.target.is_none_or(|(low, high)| (low..high).contains(&row.value));
    println!("| Figure | Median | Target | Met |\n| --- | ---: | --- | --- |");
    for row in &rows {
        let target = match row.target {
            None => String::new(),
            Some((0.0, high)) => format!("under {high}"),
            Some((low, f64::INFINITY)) => format!("at least {low}"),
            Some((low, high)) => format!("{low:.0} to {high:.0}"),
        };
        let met = row.target.map_or("", |_| if is_met(row) { "yes" } else { "no" });
        println!("| {} | {:.1} | {target} | {met} |", row.what, row.value);
    }
    if rows.iter().all(is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn beside_codex(folder: &Path) -> Vec<Row> {
    let artifact = run(folder, real::path(), &format!("measure builtin codex --sessions 1 --runs {RUNS}"));
    let figure = |variant: &str, read: fn(&Value) -> f64| {
        median(items(&artifact["runs"]).filter(|run| run["variant"] == variant).map(read))
    };
    let [own_ms, codex_ms] = ["builtin", "codex"].map(|variant| {
        figure(variant, |run| {
            let session = &run["sessions"][0];
            number(&session["timings"]["processToFirstModelOutputMs"])
                - number(&session["diagnostics"]["providerDelayMs"])
        })
    });
    let memory = |variant, name: &'static str| {
        let runs = items(&artifact["runs"]).filter(|run| run["variant"] == variant);
        median(runs.map(|run| number(&run["resources"][0][name]) / f64::from(1 << 20)))
    };
    let row = |what: &str, value, target| Row { what: what.into(), value, target };
    vec![
        row("builtin: spawn to first output less the Provider's delay (ms)", own_ms, Some((0.0, 10.0))),
        row("codex-acp: the same (ms)", codex_ms, None),
        row("codex-acp over builtin", codex_ms / own_ms, Some((30.0, f64::INFINITY))),
        row("builtin: PSS after a turn (MiB)", memory("builtin", "pssBytes"), Some((0.0, 10.0))),
        // The harness is the same binary and shares its pages, which lowers the PSS but not this.
        row("builtin: RSS after a turn (MiB)", memory("builtin", "rssBytes"), None),
        row("codex-acp: PSS after a turn (MiB)", memory("codex", "pssBytes"), None),
    ]
}

fn planted(folder: &Path) -> [Row; 2] {
    let burner = Script::new().linked_at(&folder.join("burner")).at_start([Step::Burn(BURN_MS.into())]);
    let launcher = Script::new()
        .linked_at(&folder.join("launcher"))
        .at_start([Step::Sleep(SLEEP_MS.into()), Step::Launch(burner)]);
    let target = format!("extends = 'builtin'\ncommand = {}", json!(launcher.command()));
    std::fs::write(folder.join("planted.toml"), target).expect("a target file");
    let artifacts: Vec<_> = (0..PROFILES).map(|_| run(folder, real::path(), "profile planted.toml")).collect();

    [("launcher", "sleeps", SLEEP_MS, "ms"), ("burner", "computes", BURN_MS, "computingMs")].map(
        |(program, verb, ms, figure)| {
            let charged = artifacts.iter().map(|artifact| {
                let index = items(&artifact["timeline"]["processes"]).position(|process| process["program"] == program);
                let is_its =
                    |cost: &&Value| cost["stage"] == "start" && cost["holder"]["index"] == index.expect("the process");
                number(&items(&artifact["summary"]["costs"]).find(is_its).expect("its cost")[figure])
            });
            let target = Some((0.85 * f64::from(ms), 1.15 * f64::from(ms)));
            Row { what: format!("`profile`: a {program} that {verb} for {ms} ms (ms)"), value: median(charged), target }
        },
    )
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    firstout_results::stats::median(values).expect("a value")
}
