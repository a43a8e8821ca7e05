//! A sleep that ends on time.

use std::time::{Duration, Instant};

/// Tokio's timer overshoots by about a millisecond, and a sleeping thread by a fifth of that.
pub async fn sleep_precisely_until(deadline: Instant) {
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
