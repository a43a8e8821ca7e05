//! Reads processes and their memory from `/proc`.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use procfs::ProcError;
use procfs::process::Stat;

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The kernel's short name for it, which holds no argument.
    pub name: String,
    /// When it started, after boot, to the kernel's tick. With the pid, this identifies a process.
    pub started: Duration,
    /// CPU time of the process and of the children it has waited for, to the kernel's tick.
    pub cpu_time: Duration,
    ended: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Memory {
    pub rss_bytes: u64,
    pub pss_bytes: u64,
}

impl Process {
    fn from_stat(stat: Stat) -> Self {
        let ticks = |count: u64| Duration::from_millis(count * 1000 / procfs::ticks_per_second());
        Self {
            pid: stat.pid.cast_unsigned(),
            parent: stat.ppid.cast_unsigned(),
            started: ticks(stat.starttime),
            cpu_time: ticks(stat.utime + stat.stime + (stat.cutime + stat.cstime).cast_unsigned()),
            ended: stat.state == 'Z' && stat.num_threads <= 1,
            name: stat.comm,
        }
    }

    /// The program and its arguments, which may hold secrets. Empty once the process has ended.
    pub fn arguments(&self) -> Vec<String> {
        let bytes = std::fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
    }
}

impl Memory {
    /// The sum over `pids`. A process that has ended meanwhile counts as nothing.
    pub fn of(pids: impl IntoIterator<Item = u32>) -> io::Result<Self> {
        let mut total = Self::default();
        for pid in pids {
            let rollup = match procfs::process::Process::new(pid.cast_signed()).and_then(|found| found.smaps_rollup()) {
                Ok(rollup) => rollup,
                Err(error) if has_ended(&error) => continue,
                Err(error) => return Err(io::Error::other(error)),
            };
            for map in rollup.memory_map_rollup {
                let bytes = |field| map.extension.map.get(field).copied().unwrap_or(0);
                total.rss_bytes += bytes("Rss");
                total.pss_bytes += bytes("Pss");
            }
        }
        Ok(total)
    }
}

fn has_ended(error: &ProcError) -> bool {
    match error {
        ProcError::NotFound(_) => true,
        ProcError::Io(error, _) => error.raw_os_error() == Some(libc::ESRCH),
        _ => false,
    }
}

/// Every process that can be read. The `children` files would be quicker, but many kernels lack them.
pub(super) fn scan() -> io::Result<Vec<Process>> {
    let all = procfs::process::all_processes().map_err(io::Error::other)?;
    Ok(all.filter_map(|process| process.ok()?.stat().ok()).map(Process::from_stat).collect())
}

/// The live processes below `root`, parents before their children.
pub fn descendants(root: u32) -> io::Result<Vec<Process>> {
    let mut by_parent: HashMap<u32, Vec<Process>> = HashMap::new();
    for process in scan()? {
        by_parent.entry(process.parent).or_default().push(process);
    }
    let mut found = by_parent.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(by_parent.remove(&parent).unwrap_or_default());
        next += 1;
    }
    found.retain(|process| !process.ended);
    Ok(found)
}
