//! Looks at the live process tree, between the timed parts.

use std::io;
use std::time::{Duration, Instant};

use firstout_process::{Census, Memory, Process, descendants};
use firstout_results::{Failure, FailureCode, Resources, Sample, Text, Transport, text};
use firstout_targets::Settings;

/// Memory is still when it stays within this band, or a quarter of a percent if that is more.
const STILL_BYTES: u64 = 256 << 10;
/// A reading is given up as unsettled after this many settle periods.
const MAX_SETTLE_PERIODS: u32 = 15;
const READINGS_PER_PERIOD: u32 = 8;
/// A process looks like its parent between `fork` and `exec`, but not for this long.
const FORK_TO_EXEC: Duration = Duration::from_millis(100);

pub(crate) fn resources(keeper_pid: u32, sessions: usize) -> io::Result<Resources> {
    let Census { live, cpu_time } = Census::below(keeper_pid)?;
    // A tree that has just answered and seems empty is hidden, as by `hidepid`.
    let memory = Memory::of(live.iter().map(|process| process.pid)).ok().filter(|_| !live.is_empty());
    Ok(Resources {
        sessions,
        process_count: live.len(),
        rss_bytes: memory.map(|memory| memory.rss_bytes),
        pss_bytes: memory.filter(|memory| memory.pss_is_exact).map(|memory| memory.pss_bytes),
        cpu_ms: cpu_time.as_micros() as f64 / 1e3,
        settled: None,
    })
}

/// Fails if the RSS cannot be read, since a gate is decided on it.
pub(super) async fn settled_resources(
    keeper_pid: u32,
    sessions: usize,
    period: Duration,
) -> Result<Resources, Failure> {
    let read = || -> Result<_, Failure> {
        let reading = resources(keeper_pid, sessions)?;
        let hidden = || FailureCode::HarnessError.because("the target's memory cannot be read from /proc");
        Ok((reading, reading.rss_bytes.ok_or_else(hidden)?))
    };
    let start = Instant::now();
    let (mut anchor, mut still_since) = (read()?.1, start);
    loop {
        tokio::time::sleep(period / READINGS_PER_PERIOD).await;
        let (reading, rss_bytes) = read()?;
        if rss_bytes.abs_diff(anchor) > STILL_BYTES.max(anchor / 400) {
            (anchor, still_since) = (rss_bytes, Instant::now());
        }
        let settled = still_since.elapsed() >= period;
        if settled || start.elapsed() >= period * MAX_SETTLE_PERIODS {
            return Ok(Resources { settled: Some(settled), ..reading });
        }
    }
}

/// A user opens a second thread long after the first, when the work that the launch left behind is done.
pub(super) async fn wait_until_idle(keeper_pid: u32) -> io::Result<()> {
    const PERIOD: Duration = Duration::from_millis(200);
    const MOST_PERIODS: usize = 20;
    const IDLE_CPU: Duration = Duration::from_millis(20);
    let mut before = Census::below(keeper_pid)?.cpu_time;
    for _ in 0..MOST_PERIODS {
        tokio::time::sleep(PERIOD).await;
        let now = Census::below(keeper_pid)?.cpu_time;
        if now.saturating_sub(std::mem::replace(&mut before, now)) <= IDLE_CPU {
            break;
        }
    }
    Ok(())
}

/// Records the ACP child, and fails unless it is exactly one, and the one that served the turn before.
pub(super) async fn check_acp_child(keeper_pid: u32, settings: &Settings, sample: &mut Sample) -> Result<(), Failure> {
    let leader = sample.pid.unwrap_or_default();
    let look = || match sample.transport {
        // The pipes tie every turn to the process that was initialized.
        Transport::Stdio => Ok((vec![leader], 1)),
        Transport::Http => descendants(keeper_pid).map(|tree| acp_child(&tree, leader, settings.acp_child.as_deref())),
    };
    let earlier = sample.diagnostics.acp_child_pids.last();
    let is_sound =
        |(pids, count): &(Vec<u32>, usize)| *count == 1 && earlier.is_none_or(|earlier| is_unchanged(earlier, pids));
    let mut found = look()?;
    if !is_sound(&found) {
        tokio::time::sleep(FORK_TO_EXEC).await;
        found = look()?;
    }
    let sound = is_sound(&found);
    let (pids, count) = found;
    sample.diagnostics.acp_child_pids.push(pids);
    if sound {
        return Ok(());
    }
    Err(FailureCode::HarnessError.because(text!(
        "exactly one unchanged ACP child must serve both turns, but the daemon had {}, and after each turn the \
         pids were {}. If the wrong processes were counted, set `acp_child` to an argument that only the child has",
        count,
        Text::harmless(format!("{:?}", sample.diagnostics.acp_child_pids))
    )))
}

/// A pid may go: until its `exec`, a fork of the child has the child's arguments, and the first look may catch one.
fn is_unchanged(earlier: &[u32], now: &[u32]) -> bool {
    now.iter().all(|pid| earlier.contains(pid))
}

/// The pids that make up the daemon's ACP children, and how many children those are: a launcher and the worker
/// that it starts are one.
fn acp_child(tree: &[Process], leader: u32, argument: Option<&str>) -> (Vec<u32>, usize) {
    let has_argument = |process: &&Process| process.arguments().iter().any(|word| word == argument.unwrap_or("--acp"));
    let mut members: Vec<_> = tree.iter().filter(|process| process.pid != leader).filter(has_argument).collect();
    if members.is_empty() && argument.is_none() {
        members = tree.iter().filter(|process| process.parent == leader).collect();
        if members.is_empty() {
            return (vec![leader], 1);
        }
    }
    let parent = |process: &&Process| tree.iter().find(|other| other.pid == process.parent);
    let ancestors: Vec<_> = members.iter().flat_map(|member| std::iter::successors(parent(member), parent)).collect();
    let count = members.iter().filter(|member| ancestors.iter().all(|ancestor| ancestor.pid != member.pid)).count();
    (members.iter().map(|member| member.pid).collect(), count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_fork_is_no_change_and_a_new_worker_is() {
        assert!(is_unchanged(&[10, 11, 15], &[10, 11]));
        assert!(!is_unchanged(&[10, 11], &[10, 12]));
    }
}
