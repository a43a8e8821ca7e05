//! A clock that the standard library lacks.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since boot. Unlike an `Instant`, it runs on while the machine is suspended.
pub fn since_boot() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}
