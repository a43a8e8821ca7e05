//! Every summary figure again, from the raw timestamps and the design's text, with none of the product's code.

use serde_json::{Value, json};

use crate::lab::{items, number};

const SEED: u32 = 0x51f0_2026;
const RESAMPLES: usize = 10_000;
pub(crate) const PRIMARY: &str = "processToFirstModelOutputMs";

/// Name, from and to, in the order that sets the seeds.
const METRICS: [(&str, &str, &str); 14] = [
    ("processToListenMs", "processStart", "listening"),
    ("processToSessionReadyMs", "processStart", "sessionReady"),
    ("sseReadyToPromptMs", "sseReady", "promptStart"),
    ("promptToProviderRequestArrivalMs", "promptStart", "providerRequestArrival"),
    ("promptToFirstModelOutputMs", "promptStart", "firstModelOutput"),
    ("promptToFirstAnswerTextMs", "promptStart", "firstAnswerText"),
    ("providerReadyToFirstModelOutputMs", "providerReady", "firstModelOutput"),
    (PRIMARY, "processStart", "firstModelOutput"),
    ("promptToTerminalMs", "promptStart", "terminal"),
    ("processToInitializeMs", "processStart", "initialized"),
    ("promptToAcceptanceMs", "promptStart", "promptAccepted"),
    ("acceptanceToProviderRequestArrivalMs", "promptAccepted", "providerRequestArrival"),
    ("promptToUserEchoMs", "promptStart", "userEcho"),
    ("userEchoToProviderRequestArrivalMs", "userEcho", "providerRequestArrival"),
];

/// They follow one another from spawn to first output.
const STAGES: [(&str, &str, &str); 6] = [
    ("start", "processStart", "firstBooted"),
    ("session", "booted", "sessionReady"),
    ("dwell", "sessionReady", "promptStart"),
    ("request", "promptStart", "providerRequestArrival"),
    ("provider", "providerRequestArrival", "providerReady"),
    ("delivery", "providerReady", "firstModelOutput"),
];

fn span(process: &Value, session: usize, from: &str, to: &str) -> Option<f64> {
    let instant = |name| match (name, process["transport"].as_str()?, session) {
        ("processStart", ..) => process["timestamps"][name].as_f64(),
        ("listening", "http", 0) | ("initialized", "stdio", 0) | ("booted" | "firstBooted", _, 0) => {
            process["timestamps"]["daemonReady"].as_f64()
        }
        ("booted", ..) => process["sessions"][session]["timestamps"]["sessionCreateStart"].as_f64(),
        _ => process["sessions"][session]["timestamps"][name].as_f64(),
    };
    Some(instant(to)? - instant(from)?)
}

fn column(processes: &[&Value], session: usize, from: &str, to: &str) -> Vec<f64> {
    processes.iter().filter_map(|process| span(process, session, from, to)).collect()
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

fn nearest_rank(values: &[f64], per_mille: usize) -> f64 {
    sorted(values.to_vec())[(values.len() * per_mille).div_ceil(1000) - 1]
}

fn median(values: Vec<f64>) -> f64 {
    let values = sorted(values);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

fn distribution(values: &[f64]) -> Value {
    if values.is_empty() {
        return Value::Null;
    }
    let [min, p50, p90, p99, max] = [1, 500, 900, 990, 1000].map(|rank| nearest_rank(values, rank));
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    json!({"count": values.len(), "min": min, "p50": p50, "p90": p90, "p99": p99, "max": max, "mean": mean})
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the format's own rule for an index")]
fn bootstrap(values: &[f64], seed: u32) -> Value {
    let mut state = seed;
    let mut draw = || {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        values[(f64::from(state) / 4_294_967_296.0 * values.len() as f64).floor() as usize]
    };
    let medians: Vec<_> = (0..RESAMPLES).map(|_| median(values.iter().map(|_| draw()).collect())).collect();
    let [low, high] = [25, 975].map(|rank| nearest_rank(&medians, rank));
    json!({"lowMs": low, "highMs": high, "iterations": RESAMPLES, "seed": seed})
}

/// Every field of `expected` is in `found`, numbers to within rounding.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(fields) => {
            for (key, field) in fields {
                assert_holds(&found[key], field, &format!("{place}.{key}"));
            }
        }
        Value::Number(_) => {
            let is_close = found.as_f64().is_some_and(|found| (found - number(expected)).abs() < 1e-6);
            assert!(is_close, "{place} is {found}, recomputed as {expected}");
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

/// The stored metrics of one process follow from its timestamps, which are in order.
pub(crate) fn check_process(process: &Value) {
    for (index, session) in items(&process["sessions"]).iter().enumerate() {
        for (name, from, to) in &METRICS[1..] {
            assert_holds(&session["timings"][name], &json!(span(process, index, from, to)), name);
        }
        let chain = ["booted", "sessionCreateStart", "sessionReady", "sseReady", "promptStart"];
        let turn = ["providerRequestArrival", "providerReady", "firstModelOutput", "terminal"];
        let instants = chain.iter().chain(&turn).map(|name| span(process, index, "processStart", name).unwrap());
        assert!(instants.is_sorted(), "{session}");
        assert!(span(process, index, "providerRequestArrival", "providerReady") >= Some(50.0));
    }
    let (name, from, to) = METRICS[0];
    assert_holds(&process[name], &json!(span(process, 0, from, to)), name);
}

/// `summary` describes the cold and warm sessions of `processes`.
pub(crate) fn check_distributions(summary: &Value, processes: &[&Value]) {
    let metrics = METRICS.map(|metric| ("metrics", metric));
    for (group, (name, from, to)) in metrics.into_iter().chain(STAGES.map(|stage| ("stages", stage))) {
        let [cold, warm] = [0, 1].map(|session| column(processes, session, from, to));
        let by_session = json!({"session_1": distribution(&cold), "session_2": distribution(&warm)});
        assert_holds(
            &summary[group][name],
            &json!({"all": distribution(&[cold, warm].concat()), "bySession": by_session}),
            name,
        );
    }
}

pub(crate) fn check_baseline(artifact: &Value) {
    let processes: Vec<_> = items(&artifact["runs"]).iter().collect();
    check_distributions(&artifact["summary"], &processes);

    let [cold, warm] = [0, 1].map(|session| column(&processes, session, "promptStart", "providerRequestArrival"));
    let deltas: Vec<_> = cold.iter().zip(&warm).map(|(cold, warm)| cold - warm).collect();
    let interval = bootstrap(&deltas, SEED);
    let cold_output = nearest_rank(&column(&processes, 0, "promptStart", "firstModelOutput"), 500);
    let low = number(&interval["lowMs"]);
    let passes = low >= 25.0 || low >= 0.1 * cold_output;
    let gate = json!({
        "providerDeltaMedianMs": median(deltas),
        "providerDeltaCi95": interval,
        "providerDeltaOfP50sMs": nearest_rank(&cold, 500) - nearest_rank(&warm, 500),
        "coldPromptToFirstModelOutputP50Ms": cold_output,
        "absoluteThresholdMs": 25,
        "relativeThresholdMs": 0.1 * cold_output,
    });
    let decision = json!({"outcome": if passes { "prototype_allowed" } else { "stop" }, "gate": gate});
    assert_holds(&artifact["summary"]["decision"], &decision, "decision");
}

/// The control's values, the candidate's, and their differences.
fn arms(pairs: &[Value], from: &str, to: &str) -> [Vec<f64>; 3] {
    let arm = |name| column(&pairs.iter().map(|pair| &pair[name]).collect::<Vec<_>>(), 0, from, to);
    let (control, candidate) = (arm("control"), arm("candidate"));
    let deltas = candidate.iter().zip(&control).map(|(candidate, control)| candidate - control).collect();
    [control, candidate, deltas]
}

fn paired(pairs: &[Value], from: &str, to: &str, seed: u32) -> Value {
    let [control, candidate, deltas] = arms(pairs, from, to);
    if deltas.is_empty() {
        return Value::Null;
    }
    let [ab, ba] = [0, 1].map(|first| median(deltas.iter().copied().skip(first).step_by(2).collect()));
    let count = |wanted: fn(&&f64) -> bool| deltas.iter().filter(wanted).count();
    json!({
        "control": distribution(&control),
        "candidate": distribution(&candidate),
        "medianDeltaMs": median(deltas.clone()),
        "candidateWins": count(|delta| **delta < 0.0),
        "controlWins": count(|delta| **delta > 0.0),
        "ties": count(|delta| **delta == 0.0),
        "bootstrapMedianCi95": bootstrap(&deltas, seed),
        "orderSensitivity": {
            "abMedianDeltaMs": ab,
            "baMedianDeltaMs": ba,
            "orderSensitive": ab * ba < 0.0 && ab.abs().max(ba.abs()) >= 10.0,
        },
    })
}

/// For a formal run of 30 pairs.
pub(crate) fn check_comparison(artifact: &Value) {
    let (pairs, summary) = (items(&artifact["pairs"]), &artifact["summary"]);
    for ((name, from, to), seed) in METRICS.into_iter().zip((SEED..).step_by(10)) {
        assert_holds(&summary["metrics"][name]["all"], &paired(pairs, from, to, seed), name);
    }
    for (name, from, to) in STAGES {
        let [control, candidate, deltas] = arms(pairs, from, to).map(sorted);
        // Each of twelve tails may hold 0.42%. Of 30 fair coins, 7 heads or fewer is 0.26%, and 8 or fewer 0.81%.
        let interval = json!({"lowMs": deltas[7], "highMs": deltas[22]});
        let stage = json!({
            "controlP50Ms": control[14],
            "candidateP50Ms": candidate[14],
            "medianDeltaMs": median(deltas),
            "jointCi95": interval,
        });
        assert_holds(&summary["stages"][name], &stage, name);
    }
    let primary = &summary["metrics"][PRIMARY]["all"];
    let [low, high] = ["lowMs", "highMs"].map(|bound| number(&primary["bootstrapMedianCi95"][bound]));
    let outcome = match number(&primary["medianDeltaMs"]) {
        _ if primary["orderSensitivity"]["orderSensitive"] == true => "inconclusive",
        ..=-10.0 if high < 0.0 => "improved",
        10.0.. if low > 0.0 => "regressed",
        _ => "inconclusive",
    };
    assert_holds(&summary["decision"], &json!({"outcome": outcome, "primaryMetric": PRIMARY}), "decision");
}
