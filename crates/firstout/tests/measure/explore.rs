//! `compare --explore` and `rss`.

use serde_json::{Value, json};
use testkit::{Script, Step};

use crate::lab::{Lab, PROMPT, items, number};

const REQUEST: &str = "promptToProviderRequestArrivalMs";

#[test]
fn an_exploration_stops_early_and_runs_the_order_it_records() {
    let lab = Lab::new();
    lab.target("fast", Script::new().named("control"));
    lab.target("slow", Script::new().named("candidate").before(PROMPT, [Step::Sleep(300)]));
    let run = lab.run(&format!("compare fast.toml slow.toml --explore --dwell 7 --metric {REQUEST}")).exited(1);

    let (summary, pairs) = (&run.artifact["summary"], items(&run.artifact["pairs"]));
    assert!((11..100).contains(&pairs.len()));
    assert!(number(&summary["metrics"][REQUEST]["all"]["sequenceCi95"]["lowMs"]) > 0.0);
    assert_eq!([&summary["decision"]["scope"], &summary["decision"]["primaryMetric"]], ["exploratory", REQUEST]);
    let first_of = |pair: &Value| if pair["order"] == "AB" { "control" } else { "candidate" };
    let started: Vec<_> = lab.log.starts().into_iter().skip(4).step_by(2).map(|start| start.name).collect();
    assert_eq!(started, pairs.iter().map(first_of).collect::<Vec<_>>());

    let exported = lab.run_as_is(&format!("report {} --format bencher", run.out.display())).exited(0);
    let exported: Value = serde_json::from_str(&exported.stdout).unwrap();
    assert!(number(&exported[format!("slow/{REQUEST}")]["latency"]["value"]) >= 300e6);
    run.says(&["slower from prompt to request", "Where it changed:", "feeds no gate"]);
}

#[test]
fn identical_targets_may_be_explored_and_few_pairs_decide_nothing() {
    let lab = Lab::new();
    lab.target("agent", Script::new());
    let run = lab.run("compare agent.toml agent.toml --explore --pairs 3").valid();
    assert_eq!(run.outcome(), "inconclusive");
    assert_eq!(run.artifact["summary"]["metrics"][REQUEST]["all"]["sequenceCi95"], Value::Null);
    run.says(&["Too few pairs to tell", "too few pairs"]);
    lab.run("compare agent.toml agent.toml --explore --metric processToListenMs").exited(2).says(&["has no"]);
}

#[test]
fn a_leak_for_each_session_fails_the_growth_gate_alone() {
    let lab = Lab::new();
    lab.target("lean", Script::new());
    lab.target("leaky", Script::new().before("session/new", [Step::Allocate(2 << 20)]));
    let run = lab.run("rss lean.toml leaky.toml --pairs 6 --settle 60").exited(1);
    let gates = items(&run.artifact["summary"]["gates"]);
    assert_eq!([&gates[0]["status"], &gates[1]["status"]], ["passed", "failed"]);
    assert!((1.7..2.3).contains(&number(&gates[1]["deltaMib"])), "{}", gates[1]);
    assert_eq!(run.artifact["config"]["order"], json!(["AB", "BA"].repeat(3)));
    assert_eq!((lab.log.received("session/new").len(), lab.log.received(PROMPT).len()), (14 * 16, 0));
}

#[test]
fn even_a_declared_request_fails_an_idle_probe() {
    let lab = Lab::new();
    lab.target("quiet", Script::new());
    let eager = Script::new().before("session/new", [Step::side_request(json!({ "tools": null }))]);
    lab.target_with("eager", eager, "[side_requests.hello]\ntools = false");
    lab.run("rss quiet.toml eager.toml --settle 20").failed_with("provider_request_count_mismatch").says(&["idle"]);
}
