//! The one clock of a sample.

use std::time::{Duration, Instant};

use firstout_results::{Failure, FailureCode, Text, text};

/// Counts from a process's spawn.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    pub(crate) spawn: Instant,
}

impl Clock {
    pub(crate) fn ms(self, instant: Instant) -> f64 {
        instant.saturating_duration_since(self.spawn).as_micros() as f64 / 1000.0
    }
}

/// Tokio's timer overshoots by about a millisecond, and a sleeping thread by a fifth of that.
pub(crate) async fn sleep_precisely_until(deadline: Instant) {
    // The thread takes only the last stretch, since its sleep cannot be cancelled.
    const LAST_STRETCH: Duration = Duration::from_millis(100);
    if let Some(early) = deadline.checked_sub(LAST_STRETCH).filter(|early| *early > Instant::now()) {
        tokio::time::sleep_until(early.into()).await;
    }
    if deadline > Instant::now() {
        let sleep = move || std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        let _ = tokio::task::spawn_blocking(sleep).await;
    }
}

/// Gives `work` so many milliseconds, and then fails with "no AWAITED within ...".
pub(crate) async fn within<T>(
    limit_ms: u64,
    code: FailureCode,
    awaited: &'static str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let limit = Duration::from_millis(limit_ms);
    let late = |_| code.because(text!("no {} within {}", awaited, Text::harmless(humantime::format_duration(limit))));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
