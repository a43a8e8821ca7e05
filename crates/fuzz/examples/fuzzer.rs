//! Runs the check that `FUZZ_TARGET` names under libFuzzer. `scripts/fuzz` builds and starts it.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fuzz::Check> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    fuzz::TARGETS.into_iter().find(|(known, _)| *known == name).expect("a known target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    CHECK(input);
});
