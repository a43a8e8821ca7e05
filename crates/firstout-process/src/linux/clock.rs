//! Clocks that the standard library lacks.

use std::mem::MaybeUninit;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since boot. Unlike an `Instant`, it runs on while the machine is suspended.
pub fn since_boot() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// The year and the day of the year in the local time zone.
pub fn local_date() -> (i32, i32) {
    let now = clock_gettime(ClockId::Realtime).tv_sec;
    let mut parts = MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: all zeroes are a valid `tm`, and both pointers outlive the call.
    let parts = unsafe {
        libc::localtime_r(&raw const now, parts.as_mut_ptr());
        parts.assume_init()
    };
    (parts.tm_year + 1900, parts.tm_yday + 1)
}
