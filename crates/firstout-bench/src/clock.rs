//! The one clock of a sample.

use std::sync::Arc;
use std::time::{Duration, Instant};

use firstout_results::{Failure, FailureCode, Milestone, Text, text};

/// Hears the end of each stage of the agent's work, on the thread that has just stamped it.
pub(crate) type Listener = Arc<dyn Fn(Milestone) + Send + Sync>;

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
