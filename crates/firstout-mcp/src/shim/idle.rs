//! Decides when the client can spare the cores for the server's start.
//!
//! The shim cannot see the client's first output. It can see the client stop computing, which an agent does once its
//! request is with the model, or while it waits for its user.

use std::time::Duration;

use firstout_process::{descendants, lineage, since_boot};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A client that uses no more than one tick of the kernel's between two looks is quiet.
const QUIET_CPU: Duration = Duration::from_millis(10);
const QUIET: Duration = Duration::from_millis(300);
/// A client that waits for a start hook is quiet too, and has its first request still to make.
const QUIET_BESIDE_A_HOOK: Duration = Duration::from_millis(1500);
/// A child that the client started at most this long before the shim may be such a hook.
const HOOK_LEAD: Duration = Duration::from_secs(1);
/// A client that draws a spinner may never be quiet.
const LATEST: Duration = Duration::from_secs(4);

/// They stand between a client and the shim if the server's command is shell text.
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "fish", "timeout"];

/// Times are since the shim's start.
#[derive(Debug, Default)]
pub(super) struct IdleWatch {
    next_look: Duration,
    cpu_time: Duration,
    quiet_since: Duration,
    has_seen_a_hook: bool,
}

impl IdleWatch {
    pub(super) fn next_look(&self) -> Duration {
        self.next_look
    }

    /// Whether it is time to start the server.
    pub(super) fn look(&mut self, now: Duration) -> bool {
        if now < self.next_look {
            return false;
        }
        let mut lineage = lineage();
        let (Some(shim), Some(client)) = (lineage.next(), lineage.find(|it| !SHELLS.contains(&it.name.as_str())))
        else {
            return self.judge(now, Duration::ZERO, || true);
        };
        self.judge(now, client.cpu_time, || {
            let earliest = since_boot().saturating_sub(now + HOOK_LEAD);
            let mut others = descendants(client.pid).unwrap_or_default().into_iter();
            others.any(|other| other.parent == client.pid && other.started >= earliest && other.name != shim.name)
        })
    }

    fn judge(&mut self, now: Duration, cpu_time: Duration, may_run_a_hook: impl FnOnce() -> bool) -> bool {
        let is_first = self.next_look.is_zero();
        if is_first || cpu_time.saturating_sub(self.cpu_time) > QUIET_CPU {
            (self.quiet_since, self.has_seen_a_hook) = (now, false);
        }
        (self.cpu_time, self.next_look) = (cpu_time, now + LOOK_EVERY);
        let quiet = now.saturating_sub(self.quiet_since);
        if now >= LATEST || quiet >= QUIET_BESIDE_A_HOOK {
            return true;
        }
        if quiet < QUIET {
            return false;
        }
        if may_run_a_hook() {
            self.has_seen_a_hook = true;
            return false;
        }
        // A hook that has only just ended has left the client no time to show that it has work.
        if std::mem::take(&mut self.has_seen_a_hook) {
            self.quiet_since = now;
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When the server is started, beside a client that computes in `busy` and runs a hook until `hook_ends`.
    fn start_ms(busy: impl Fn(u64) -> bool, hook_ends: u64) -> u64 {
        let (mut watch, mut cpu_time) = (IdleWatch::default(), Duration::ZERO);
        let mut looks = (0..).step_by(100);
        let is_due = |&ms: &u64| {
            cpu_time += Duration::from_millis(if busy(ms) { 80 } else { 10 });
            watch.judge(Duration::from_millis(ms), cpu_time, || ms < hook_ends)
        };
        looks.find(is_due).unwrap()
    }

    #[test]
    fn the_server_starts_when_the_client_has_gone_quiet_or_at_the_latest() {
        assert_eq!(start_ms(|ms| ms <= 700, 0), 1000);
        assert_eq!(start_ms(|_| true, 0), 4000);
    }

    #[test]
    fn a_wait_for_a_hook_is_not_taken_for_the_end_of_the_work() {
        assert_eq!(start_ms(|ms| (900..=1100).contains(&ms), 800), 1400);
        assert_eq!(start_ms(|_| false, u64::MAX), 1500);
    }
}
