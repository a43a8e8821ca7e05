//! Describes the machine, and how much of it went to others during a run.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use firstout_process::{CpuTicks, Host, cpu_ticks, load_average, wait_readable};
use firstout_results::{HostLoad, NetworkKind, Platform};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::disclosure::quote_version;

/// Below this many scheduler ticks, rounding would pass for load.
const MIN_TICKS: u64 = 200;
/// A version manager's `node` may wait for a download, or for an answer.
const NODE_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) fn describe(network: NetworkKind) -> io::Result<Platform> {
    let host = Host::read()?;
    Ok(Platform {
        os: std::env::consts::OS.into(),
        arch: std::env::consts::ARCH.into(),
        kernel: host.kernel,
        node_version: None,
        cpu_model: host.cpu_model,
        logical_cpu_count: host.logical_cpus,
        available_cpu_count: std::thread::available_parallelism()?.get(),
        total_memory_bytes: host.memory_bytes,
        load_average: load_average()?,
        load_during_run: None,
        network,
    })
}

/// Of the `node` that a target would find.
pub(crate) fn node_version() -> Option<String> {
    let mut node = Command::new("node");
    node.arg("--version").env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let mut node =
        node.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn().ok()?;
    let (mut stdout, mut line) = (node.stdout.take()?, [0; 64]);
    let has_spoken = wait_readable(&[stdout.as_fd()], Some(Instant::now() + NODE_PATIENCE));
    let length = has_spoken.then(|| stdout.read(&mut line).ok()).flatten();
    // Its leader is not yet reaped, so the group is still the one that was started here.
    let _ = kill_process_group(Pid::from_child(&node), Signal::KILL);
    let _ = node.wait();
    Some(quote_version(String::from_utf8_lossy(&line[..length?]).trim()).to_string())
        .filter(|version| version.starts_with('v'))
}

/// The load average cannot say this: it includes the targets, and lags by a minute.
pub(crate) fn load_since(start: CpuTicks) -> Option<HostLoad> {
    let now = cpu_ticks().ok()?;
    let total = now.total.checked_sub(start.total).filter(|total| *total >= MIN_TICKS)?;
    let percent = |ticks: u64| 100.0 * ticks as f64 / total as f64;
    Some(HostLoad {
        other_processes_percent: percent((now.busy + start.ours).saturating_sub(start.busy + now.ours)),
        steal_percent: percent(now.stolen.saturating_sub(start.stolen)),
    })
}
