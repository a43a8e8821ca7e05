use firstout_results::{Body, FailureCode, Metric, Outcome};

use crate::invented::{USUAL, artifact, baseline, failed, sample_of, shifted};

#[test]
fn either_threshold_passes_the_gate() {
    let outcome = |request_ms: f64, extra| baseline(shifted(3, request_ms - 200.0), |_| extra).decision().outcome;
    assert_eq!([outcome(900.0, 25.0), outcome(900.0, 24.9)], [Outcome::PrototypeAllowed, Outcome::Stop]);
    // The cold prompt waits 35 + 10 + 55 ms, of which 10 is a tenth.
    assert_eq!([outcome(35.0, 10.0), outcome(36.0, 10.0)], [Outcome::PrototypeAllowed, Outcome::Stop]);
}

#[test]
fn the_lower_bound_decides_and_not_the_median() {
    let noisy = baseline(shifted(3, 900.0), |index| 4.0 * index as f64 - 68.0);
    let Body::Single(single) = &noisy.body else { panic!() };
    let gate = single.summary.decision.gate.as_ref().unwrap();
    assert!(gate.provider_delta_median_ms > 25.0 && gate.provider_delta_ci95.interval.low_ms < 25.0);
    assert_eq!((noisy.decision().outcome, gate.provider_delta_ci95.seed), (Outcome::Stop, 0x51f0_2026));
}

#[test]
fn one_failed_or_missing_process_invalidates_it() {
    let Body::Single(sound) = baseline(USUAL, |_| 100.0).body else { panic!() };
    let (mut short, mut spoiled) = (sound.clone(), sound);
    short.runs.pop();
    spoiled.warmup_runs.push(failed("old", FailureCode::TurnError));
    for broken in [short, spoiled] {
        let Body::Single(broken) = artifact(Body::Single(broken)).body else { panic!() };
        assert_eq!((broken.summary.decision.verdict.outcome, broken.summary.decision.gate), (Outcome::Invalid, None));
    }
}

#[test]
fn an_impossible_timing_becomes_null_and_fails_the_sample() {
    for delivery in [-1.0, f64::NAN] {
        let mut sample = sample_of("old", &[shifted(5, delivery - 5.0)]);
        sample.derive_metrics();
        assert_eq!(sample.failure.map(|failure| failure.code), Some(FailureCode::HarnessError));
        assert_eq!(sample.sessions[0].timings[&Metric::ProviderReadyToFirstModelOutputMs], None);
    }
}

#[test]
fn the_answer_metric_and_those_of_other_transports_may_be_null_and_first_output_may_not() {
    let (mut no_answer, mut no_output) = (sample_of("old", &[USUAL]), sample_of("old", &[USUAL]));
    no_answer.sessions[0].timestamps.first_answer_text = None;
    no_output.sessions[0].timestamps.first_model_output = None;
    no_answer.derive_metrics();
    no_output.derive_metrics();
    let session = &no_answer.sessions[0];
    assert!(no_answer.is_valid() && session.run_eligible && !session.answer_metric_eligible && !no_output.is_valid());
    assert_eq!(
        [Metric::PromptToFirstAnswerTextMs, Metric::PromptToAcceptanceMs].map(|metric| session.timings[&metric]),
        [None; 2]
    );
}
