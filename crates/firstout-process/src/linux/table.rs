//! Reads processes, their memory and their CPU time from `/proc`.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::FromRead;
use procfs::process::{SmapsRollup, Stat, StatFlags, Status};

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
    /// The children's part of it.
    reaped_cpu: Duration,
    ended: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Memory {
    pub rss_bytes: u64,
    /// A process that is not dumpable hides its PSS. Its RSS, which is no less, then counts here.
    pub pss_bytes: u64,
    pub pss_is_exact: bool,
}

/// What is below one process at one moment.
#[derive(Debug)]
pub struct Census {
    /// Parents come before their children.
    pub live: Vec<Process>,
    /// Of the live ones, and of each that has ended and was waited for inside the tree or by its root, or not yet.
    pub cpu_time: Duration,
}

impl Process {
    fn from_stat(stat: Stat) -> Self {
        let ticks = |count: u64| Duration::from_millis(count * 1000 / procfs::ticks_per_second());
        Self {
            pid: stat.pid.cast_unsigned(),
            parent: stat.ppid.cast_unsigned(),
            started: ticks(stat.starttime),
            cpu_time: ticks(stat.utime + stat.stime + (stat.cutime + stat.cstime).cast_unsigned()),
            reaped_cpu: ticks((stat.cutime + stat.cstime).cast_unsigned()),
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
    /// The sum over `pids`. A process that has ended meanwhile counts as nothing, and one that lives and cannot be
    /// read is an error.
    pub fn of(pids: impl IntoIterator<Item = u32>) -> io::Result<Self> {
        let mut total = Self { rss_bytes: 0, pss_bytes: 0, pss_is_exact: true };
        for pid in pids {
            if let Some(own) = Self::of_process(Path::new(&format!("/proc/{pid}")))? {
                total.rss_bytes += own.rss_bytes;
                total.pss_bytes += own.pss_bytes;
                total.pss_is_exact &= own.pss_is_exact;
            }
        }
        Ok(total)
    }

    fn of_process(folder: &Path) -> io::Result<Option<Self>> {
        // Once its first thread has ended, a process's memory shows only through the others.
        let through_others = || threads(folder).find_map(|thread| Self::of_thread(&thread));
        if let Some(found) = Self::of_thread(folder).or_else(through_others) {
            return Ok(Some(found));
        }
        if has_running_thread(folder) {
            return Err(io::Error::other(format!("{} shows no memory", folder.display())));
        }
        Ok(None)
    }

    fn of_thread(folder: &Path) -> Option<Self> {
        let exact = || {
            let rollup = SmapsRollup::from_file(folder.join("smaps_rollup")).ok()?.memory_map_rollup;
            let fields = &rollup.iter().next()?.extension.map;
            Some(Self { rss_bytes: *fields.get("Rss")?, pss_bytes: *fields.get("Pss")?, pss_is_exact: true })
        };
        exact().or_else(|| {
            let rss_bytes = Status::from_file(folder.join("status")).ok()?.vmrss? << 10;
            Some(Self { rss_bytes, pss_bytes: rss_bytes, pss_is_exact: false })
        })
    }
}

/// Whether every thread has begun to exit, or is gone. Each does so before its process's pipes close.
pub(crate) fn is_exiting(pid: u32) -> bool {
    !has_running_thread(Path::new(&format!("/proc/{pid}")))
}

fn has_running_thread(process: &Path) -> bool {
    let is_running = |stat: Stat| stat.flags & StatFlags::PF_EXITING.bits() == 0;
    threads(process).any(|thread| Stat::from_file(thread.join("stat")).is_ok_and(is_running))
}

fn threads(process: &Path) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(process.join("task")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// From the process's CPU clock, which counts nanoseconds where `stat` counts hundredths of a second.
pub(super) fn cpu_time(pid: i32) -> Option<Duration> {
    let (mut id, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes one value, through a pointer to a local of that type.
    let read =
        unsafe { libc::clock_getcpuclockid(pid, &raw mut id) == 0 && libc::clock_gettime(id, &raw mut time) == 0 };
    read.then_some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}

/// Every process that can be read. The `children` files would be quicker, but many kernels lack them.
pub(super) fn scan() -> io::Result<Vec<Process>> {
    Ok(pids()?.filter_map(read).collect())
}

pub(super) fn pids() -> io::Result<impl Iterator<Item = u32>> {
    Ok(std::fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

fn read(pid: u32) -> Option<Process> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok().map(Process::from_stat)
}

/// The live processes below `root`, parents before their children.
pub fn descendants(root: u32) -> io::Result<Vec<Process>> {
    Ok(Census::below(root)?.live)
}

impl Census {
    pub fn below(root: u32) -> io::Result<Self> {
        Ok(Self::among(scan()?, root))
    }

    /// For a `root` that has no child yet. Each call takes a census that skips the processes which exist now,
    /// and so takes no longer on a busy desktop.
    pub fn from_now_on(root: u32) -> io::Result<impl Fn() -> io::Result<Self>> {
        let strangers: HashSet<_> = pids()?.filter(|pid| *pid != root).collect();
        Ok(move || Ok(Self::among(pids()?.filter(|pid| !strangers.contains(pid)).filter_map(read).collect(), root)))
    }

    fn among(processes: Vec<Process>, root: u32) -> Self {
        let mut by_parent: HashMap<u32, Vec<Process>> = HashMap::new();
        let mut adopted_cpu = Duration::ZERO;
        for process in processes {
            if process.pid == root {
                adopted_cpu = process.reaped_cpu;
            }
            by_parent.entry(process.parent).or_default().push(process);
        }
        let mut found = by_parent.remove(&root).unwrap_or_default();
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.pid) {
            found.extend(by_parent.remove(&parent).unwrap_or_default());
            next += 1;
        }
        let used = |process: &Process| {
            cpu_time(process.pid.cast_signed()).map_or(process.cpu_time, |own| own + process.reaped_cpu)
        };
        let cpu_time = adopted_cpu + found.iter().map(used).sum::<Duration>();
        found.retain(|process| !process.ended);
        Self { live: found, cpu_time }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A folder like a process's in `/proc`, with only these of this thread's files.
    fn showing(names: &[&str]) -> io::Result<Option<Memory>> {
        let folder = tempfile::tempdir().unwrap();
        let thread = folder.path().join("task/1");
        std::fs::create_dir_all(&thread).unwrap();
        for name in names {
            std::fs::write(thread.join(name), std::fs::read(format!("/proc/thread-self/{name}")).unwrap()).unwrap();
        }
        Memory::of_process(folder.path())
    }

    #[test]
    fn a_process_is_exiting_from_its_death_on() {
        let mut child = std::process::Command::new("sleep").arg("100").spawn().unwrap();
        assert!(!is_exiting(child.id()));
        child.kill().unwrap();
        let pid = rustix::process::Pid::from_child(&child);
        let options = rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
        rustix::process::waitid(rustix::process::WaitId::Pid(pid), options).unwrap();
        assert!(is_exiting(child.id()));
        child.wait().unwrap();
    }

    #[test]
    fn memory_that_cannot_be_read_is_never_zero() {
        assert!(showing(&["stat", "status", "smaps_rollup"]).unwrap().unwrap().pss_is_exact);
        let without_rollup = showing(&["stat", "status"]).unwrap().unwrap();
        assert!(!without_rollup.pss_is_exact && without_rollup.rss_bytes > 1 << 20);
        assert!(showing(&["stat"]).is_err());
        assert!(showing(&[]).unwrap().is_none(), "it has ended");
    }
}
