use firstout_results::modes::{Order, Paired, PairedConfig, PlannedPair};
use firstout_results::stats::Finding;
use firstout_results::{Artifact, Body, ExitCode, FailureCode, Metric, Outcome, Stage};

use crate::invented::{
    USUAL, artifact, comparison, failed, protocol, sample_of, sample_pairs, shifted, variants, wide,
};

fn paired(artifact: &Artifact) -> &Paired {
    let Body::Paired(paired) = &artifact.body else { panic!("not a comparison") };
    paired
}

#[test]
fn a_delta_is_candidate_minus_control_and_must_be_material() {
    let result = |by| comparison(0, 30, |_| shifted(3, by));
    let outcomes = [-10.0, -9.0, 0.0, 9.0, 10.0].map(|by| result(by).decision().outcome);
    assert_eq!(
        outcomes,
        [Outcome::Improved, Outcome::Inconclusive, Outcome::Inconclusive, Outcome::Inconclusive, Outcome::Regressed]
    );
    let faster = result(-40.0);
    let primary = paired(&faster).metric(Metric::PRIMARY).unwrap();
    assert_eq!(
        (primary.median_delta_ms, primary.candidate_wins, primary.control_wins, primary.ties),
        (-40.0, 30, 0, 0)
    );
    assert_eq!([faster.exit_code(), result(40.0).exit_code()], [ExitCode::Valid, ExitCode::Failed]);
}

#[test]
fn a_diagnostic_and_an_order_sensitive_run_decide_nothing() {
    assert_eq!(comparison(500, 10, |_| shifted(3, -90.0)).decision().outcome, Outcome::Inconclusive);
    let by_order = comparison(0, 30, |index| shifted(3, if index % 2 == 1 || index < 14 { -90.0 } else { 1.0 }));
    assert_eq!(paired(&by_order).metric(Metric::PRIMARY).unwrap().finding, Finding::Faster);
    assert_eq!(by_order.decision().outcome, Outcome::Inconclusive);
    assert!(by_order.decision().reasons[1].contains("exceeds noise"));
}

#[test]
fn a_gain_in_one_stage_is_named_while_noise_hides_the_total() {
    let result = comparison(100, 30, |index| {
        let mut stages = shifted(3, -26.0);
        stages[0] += 3.0 * wide(index);
        stages
    });
    let summary = &paired(&result).summary;
    let findings = [Stage::Start, Stage::Session, Stage::Request].map(|stage| summary.stages[&stage].finding);
    assert_eq!(findings, [Finding::TooNoisy, Finding::NoDifference, Finding::Faster]);
    let primary = paired(&result).metric(Metric::PRIMARY).unwrap();
    assert!(primary.finding == Finding::TooNoisy && primary.pairs_to_decide > Some(300));
}

#[test]
fn an_invalid_pair_is_kept_stops_the_run_and_gives_no_figure() {
    let take = |arm: &str, pair: &PlannedPair| match (arm, pair.index) {
        ("candidate", 4) => failed(arm, FailureCode::TurnError),
        _ => sample_of(arm, &[USUAL]),
    };
    let result = artifact(Body::Paired(sample_pairs(PairedConfig::formal(protocol(0), variants(), 30), take)));
    let Paired { samples, summary, .. } = paired(&result);
    let orders: Vec<_> = samples.pairs.iter().map(|pair| pair.order).collect();
    assert_eq!(orders, [Order::ControlFirst, Order::CandidateFirst].repeat(2));
    assert_eq!(
        (summary.valid_pairs, summary.invalid_pairs, summary.failures_by_code[&FailureCode::TurnError]),
        (3, 1, 1)
    );
    assert_eq!(summary.metrics[&Metric::PRIMARY].all.arms.control.count, 3);
    assert_eq!(result.exit_code(), ExitCode::Invalid);
}

#[test]
fn a_trial_of_tune_stops_once_its_metric_is_decided() {
    let explore = |metric, by: f64, noise: f64| {
        let take = |arm: &str, pair: &PlannedPair| {
            let mut stages = shifted(3, by);
            stages[0] += if pair.index.is_multiple_of(2) { noise } else { -noise };
            sample_of(arm, &[if arm == "control" { USUAL } else { stages }])
        };
        let config = PairedConfig::formal(protocol(7), variants(), 20).exploring(metric, 0x1234_5678);
        let result = artifact(Body::Paired(sample_pairs(config, take)));
        let candidate_first =
            paired(&result).samples.pairs.iter().filter(|pair| pair.order != Order::alternating(pair.pair_index));
        assert!(candidate_first.count() > 0, "the order is a coin's");
        (
            paired(&result).summary.valid_pairs,
            paired(&result).metric(metric).unwrap().finding,
            result.decision().outcome,
        )
    };
    assert_eq!(explore(Metric::PRIMARY, -30.0, 1.0), (8, Finding::Faster, Outcome::Improved));
    assert_eq!(explore(Metric::PRIMARY, 0.0, 1.0), (8, Finding::NoDifference, Outcome::Inconclusive));
    assert_eq!(explore(Metric::PRIMARY, 5.0, 1.0), (8, Finding::Slower, Outcome::Inconclusive));
    assert_eq!(explore(Metric::PRIMARY, 9.0, 3.0).0, 20, "6 to 12 ms may or may not be material");
    assert_eq!(explore(Metric::PRIMARY, 30.0, 99.0), (20, Finding::TooNoisy, Outcome::Inconclusive));
    assert_eq!(explore(Metric::PromptToProviderRequestArrivalMs, 30.0, 99.0), (8, Finding::Slower, Outcome::Regressed));
}
