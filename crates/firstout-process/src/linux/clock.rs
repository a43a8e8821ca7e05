//! Clocks that the standard library lacks.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Now, by the clock that stamps files. It lags by up to a tick, so no later change gets an earlier time.
pub fn file_time_now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::try_from(clock_gettime(ClockId::RealtimeCoarse)).unwrap_or_default()
}

/// The time since boot. Unlike an `Instant`, it runs on while the machine is suspended.
pub fn since_boot() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}
