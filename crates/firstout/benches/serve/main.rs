//! `firstout serve` beside `qwen serve`, and under load. Needs `scripts/install-agents`, except for `load`.
//!
//!     cargo bench --bench serve [-- startup latency load]

// The tests' client, of which the benchmarks need only a part.
#[allow(dead_code)]
#[path = "../../tests/serve/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "../../tests/serve/daemon.rs"]
mod daemon;
#[path = "../../tests/serve/home.rs"]
mod home;

mod latency;
mod load;
mod peers;
mod startup;

use std::process::ExitCode;
use std::time::Duration;

use firstout_process::{Memory, Network};
use firstout_results::stats::Distribution;

const PARTS: [(&str, fn()); 3] = [("startup", startup::run), ("latency", latency::run), ("load", load::run)];

fn main() -> ExitCode {
    if let Some(code) = firstout_process::run_if_helper() {
        return code;
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    // Cargo builds the scripted agent, and may need the network for it.
    testkit::scripted_agent();
    let network = Network::isolated_if_possible().unwrap();
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            network.run(part).unwrap();
        }
    }
    ExitCode::SUCCESS
}

fn spread(values: impl IntoIterator<Item = f64>) -> Distribution {
    Distribution::of(values).expect("a value")
}

fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn pss_mib(pids: impl IntoIterator<Item = u32>) -> f64 {
    Memory::of(pids).unwrap().pss_bytes as f64 / f64::from(1 << 20)
}

/// The text of a message chunk, given an event or an ACP frame.
fn chunk_text(frame: &serde_json::Value) -> Option<&str> {
    let update = &frame.get("data").unwrap_or(&frame["params"])["update"];
    let text = update["content"]["text"].as_str().filter(|text| !text.is_empty());
    text.filter(|_| update["sessionUpdate"] == "agent_message_chunk")
}
