//! This process and those above it, read without a scan of all others.

use std::time::Duration;

/// One process on the way from this one to the first.
#[derive(Debug, Clone)]
pub struct Relative {
    pub pid: u32,
    /// The kernel's short name for it.
    pub name: String,
    /// Of the process and of the children it has waited for, to the kernel's tick.
    pub cpu_time: Duration,
}

/// This process, its parent, and so on, as far as they can be read. Each is read when it is reached.
pub fn lineage() -> impl Iterator<Item = Relative> {
    let mut next = std::process::id().cast_signed();
    std::iter::from_fn(move || {
        let stat = procfs::process::Process::new(next).ok()?.stat().ok()?;
        next = stat.ppid;
        let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime).cast_unsigned();
        let cpu_time = Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
        Some(Relative { pid: stat.pid.cast_unsigned(), name: stat.comm, cpu_time })
    })
}
