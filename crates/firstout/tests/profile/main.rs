//! `firstout profile`, through the real binary.

mod export;
mod functions;
#[expect(dead_code, reason = "the tests of the other measuring commands use the rest")]
#[path = "../measure/lab.rs"]
mod lab;
mod own_profile;
mod real_agents;
mod timeline;

use serde_json::Value;

use crate::lab::{Run, items, number};

/// The index of the process with this program or script name.
#[track_caller]
fn process_named(run: &Run, name: &str) -> usize {
    let found = processes(run).iter().position(|process| process["program"] == name || process["script"] == name);
    found.unwrap_or_else(|| panic!("no process {name} in\n{}", run.said()))
}

fn processes(run: &Run) -> &[Value] {
    items(&run.artifact["timeline"]["processes"])
}

/// A figure of what `stage` charges to a process.
fn charged(run: &Run, stage: &str, process: usize, figure: &str) -> f64 {
    let holder = serde_json::json!({ "kind": "process", "index": process });
    let costs = items(&run.artifact["summary"]["costs"]).iter();
    costs.filter(|cost| cost["stage"] == stage && cost["holder"] == holder).map(|cost| number(&cost[figure])).sum()
}
