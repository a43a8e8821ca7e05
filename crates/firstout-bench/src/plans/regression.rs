//! The end of a `compare` that has found a regression: profiled starts that say which functions it is in.

use std::time::Duration;

use firstout_results::functions::Functions;
use firstout_results::{Arms, Body, FailureCode, Outcome};

use crate::arm::Arm;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::profilers::{Profiling, RUNS_OF_TWO};

/// Whatever goes wrong here is stored beside the verdict, and changes neither it nor the exit code.
pub(super) fn explain(harness: &mut Harness<'_>, arms: &mut Arms<Arm>, began: Duration) {
    let Body::Paired(mut paired) = harness.recorder.body().clone() else { return };
    if paired.outcome() != Outcome::Regressed {
        return;
    }
    if let Some(verdict) = paired.summary.decision.verdict.reasons.first() {
        harness.announce(&format!("{verdict} Looking for the functions that it is in."));
    }
    let arms = Arms { control: &mut arms.control, candidate: &mut arms.candidate };
    paired.functions = Some(Profiling::new(harness, began).two(arms, RUNS_OF_TWO).unwrap_or_else(|halt| {
        let failure = match halt {
            Halt::Interrupted => FailureCode::HarnessError.because("the run was interrupted"),
            Halt::Failed(error) => error.to_failure(),
        };
        Functions { failure: Some(failure), ..Functions::default() }
    }));
    // Publishing writes it again, and reports a failure.
    let _ = harness.recorder.save(Body::Paired(paired));
}
