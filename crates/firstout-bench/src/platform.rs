//! Describes the machine, and how much of it went to others during a run.

use std::io;
use std::process::{Command, Stdio};

use firstout_process::{CpuTicks, Host, cpu_ticks, load_average};
use firstout_results::{HostLoad, NetworkKind, Platform};

/// Below this many scheduler ticks, rounding would pass for load.
const MIN_TICKS: u64 = 200;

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
    let output = node.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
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
