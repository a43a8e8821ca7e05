use firstout_results::modes::{Experiment, GateStatus, Step};
use firstout_results::{Arms, Artifact, Body, FailureCode, Outcome, ProviderRequest, RequestRole};

use crate::invented::{USUAL, artifact, baseline, comparison, memory, passing, shifted, walk, wide};

#[track_caller]
fn assert_stops(experiment: Experiment, result: &Artifact, step: Step, outcome: Outcome, experiments: usize) {
    let (gate, asked) = walk(true, Some((experiment, result)));
    let mut rest = gate.steps.iter().skip_while(|result| result.status == GateStatus::Passed);
    assert_eq!((rest.next().unwrap().step, gate.summary.decision.outcome, asked), (step, outcome, experiments));
    assert!(rest.all(|later| later.status == GateStatus::NotRun));
}

/// A passing comparison whose last candidate is changed by `spoil`.
fn spoiled(experiment: Experiment, spoil: impl Fn(&mut firstout_results::Sample)) -> Artifact {
    let Body::Paired(mut paired) = passing(experiment).body else { panic!() };
    spoil(paired.samples.pairs.last_mut().unwrap().arms.candidate.as_mut().unwrap());
    artifact(Body::Paired(paired))
}

#[test]
fn publishing_needs_every_gate_to_have_run() {
    let [with, without] = [true, false].map(|has_provider| walk(has_provider, None));
    assert_eq!((with.0.summary.decision.outcome, with.1), (Outcome::MayBePublished, 7));
    assert_eq!((without.0.summary.decision.outcome, without.1), (Outcome::Undecided, 5));
}

#[test]
fn each_latency_gate_tells_a_failure_from_a_wide_interval() {
    use {Experiment as E, Outcome::Failed, Outcome::Undecided};
    assert_stops(E::Baseline, &baseline(USUAL, |_| 1.0), Step::Baseline, Failed, 1);
    assert_stops(E::Baseline, &baseline(USUAL, |index| 4.0 * index as f64 - 68.0), Step::Baseline, Undecided, 1);
    for stage in [1, 3] {
        assert_stops(E::Dwell0, &comparison(0, 30, |_| shifted(stage, 11.0)), Step::NonInferiority, Failed, 2);
    }
    assert_stops(E::Dwell0, &comparison(0, 30, |index| shifted(0, wide(index))), Step::NonInferiority, Undecided, 2);
    assert_stops(E::Dwell100, &comparison(100, 30, |_| shifted(3, -9.0)), Step::Improvement, Failed, 3);
    assert_stops(
        E::Dwell100,
        &comparison(100, 30, |index| shifted(0, wide(index) - 20.0)),
        Step::Improvement,
        Undecided,
        3,
    );
}

#[test]
fn order_sensitivity_and_a_declared_request_in_the_preload_window_stop_at_validity() {
    let by_order = comparison(0, 30, |index| shifted(3, if index % 2 == 1 { -30.0 } else { 1.0 }));
    assert_stops(Experiment::Dwell0, &by_order, Step::Validity, Outcome::Undecided, 4);
    let eager = spoiled(Experiment::Dwell100, |sample| {
        sample.provider_requests.push(ProviderRequest {
            part_bytes: Vec::new(),
            role: RequestRole::Side,
            declared_as: Some("hello".into()),
            method: "HEAD".into(),
            path: "/".into(),
            model: None,
            stream: false,
            tools: 0,
            bytes: 0,
            arrival: 950.0,
            ready: None,
        });
    });
    assert_stops(Experiment::Dwell100, &eager, Step::Validity, Outcome::Failed, 4);
}

#[test]
fn a_leak_and_any_failed_sample_stop_the_tree() {
    assert_stops(Experiment::Rss, &memory(true, |_, sessions| 1024 * sessions), Step::Memory, Outcome::Failed, 5);
    assert_stops(Experiment::RealDwell100, &broken(Experiment::RealDwell100), Step::RealProvider, Outcome::Invalid, 6);
}

fn broken(experiment: Experiment) -> Artifact {
    spoiled(experiment, |sample| sample.failure = Some(FailureCode::TurnError.because("invented")))
}

#[test]
fn a_diagnostic_that_fails_is_shown_and_blocks_nothing() {
    let (gate, _) = walk(true, Some((Experiment::Dwell500, &broken(Experiment::Dwell500))));
    assert_eq!((gate.steps[3].status, gate.summary.decision.outcome), (GateStatus::Invalid, Outcome::MayBePublished));
}

#[test]
fn order_sensitivity_in_any_deciding_metric_stops_at_validity() {
    // The total gains 50 ms or more in either order.
    let by_order = comparison(0, 30, |index| {
        let mut stages = shifted(3, if index % 2 == 1 { -30.0 } else { 1.0 });
        stages[0] -= 51.0;
        stages
    });
    assert_stops(Experiment::Dwell0, &by_order, Step::Validity, Outcome::Undecided, 4);
}

#[test]
fn a_candidate_that_stops_streaming_fails_with_a_real_provider() {
    let with_chunks = |control, candidate| {
        let Body::Paired(mut paired) = passing(Experiment::RealDwell100).body else { panic!() };
        for Arms { control: old, candidate: new } in paired.samples.pairs.iter_mut().map(|pair| &mut pair.arms) {
            for (sample, chunks) in [(old, control), (new, candidate)] {
                sample.as_mut().unwrap().sessions[0].diagnostics.answer_chunks = Some(chunks);
            }
        }
        walk(true, Some((Experiment::RealDwell100, &artifact(Body::Paired(paired))))).0.summary.decision.outcome
    };
    let outcomes = [with_chunks(4, 1), with_chunks(4, 3), with_chunks(1, 1)];
    assert_eq!(outcomes, [Outcome::Failed, Outcome::MayBePublished, Outcome::MayBePublished]);
}

#[test]
fn diagnostic_and_real_latency_override_nothing() {
    for experiment in [Experiment::Dwell500, Experiment::RealDwell100] {
        let (dwell, pairs) = experiment.scenario().unwrap();
        let slower = comparison(dwell, pairs, |_| shifted(3, 500.0));
        assert_eq!(walk(true, Some((experiment, &slower))).0.summary.decision.outcome, Outcome::MayBePublished);
    }
}
