//! Waiting for a condition, with a deadline that a loaded machine does not reach.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `poll` gives a value. Panics, naming `what`, if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
