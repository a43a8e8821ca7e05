use firstout_results::{ExitCode, Outcome};

use crate::invented::memory;

#[test]
fn each_limit_is_inclusive() {
    let outcome =
        |once: usize, each: usize| memory(true, |_, sessions| once + each * (sessions - 1)).decision().outcome;
    assert_eq!(outcome(10 * 1024, 512), Outcome::Passed);
    assert_eq!([outcome(10 * 1024 + 1, 0), outcome(0, 513)], [Outcome::Failed; 2]);
}

#[test]
fn a_miss_within_noise_and_unsettled_memory_are_undecided() {
    let noisy = memory(true, |index, _| (index * 3) * 1024);
    assert_eq!([noisy.exit_code(), memory(false, |_, _| 0).exit_code()], [ExitCode::Undecided; 2]);
}
