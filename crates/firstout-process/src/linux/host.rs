//! What the machine is, and how busy.

use std::io;

use procfs::{CpuInfo, Current, CurrentSI, KernelStats, LoadAverage, Meminfo};

#[derive(Debug, Clone)]
pub struct Host {
    pub kernel: String,
    pub cpu_model: Option<String>,
    pub logical_cpus: usize,
    pub memory_bytes: u64,
}

impl Host {
    pub fn read() -> io::Result<Self> {
        let cpus = CpuInfo::current().map_err(io::Error::other)?;
        Ok(Self {
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            cpu_model: cpus.model_name(0).map(String::from),
            logical_cpus: cpus.num_cores(),
            memory_bytes: Meminfo::current().map_err(io::Error::other)?.mem_total,
        })
    }
}

/// Over the last 1, 5 and 15 minutes.
pub fn load_average() -> io::Result<[f32; 3]> {
    let load = LoadAverage::current().map_err(io::Error::other)?;
    Ok([load.one, load.five, load.fifteen])
}

/// Counters over all CPUs. Only the difference between two readings has a meaning.
#[derive(Debug, Clone, Copy)]
pub struct CpuTicks {
    pub total: u64,
    /// Spent in any process of the machine.
    pub busy: u64,
    /// Taken by the hypervisor for other guests.
    pub stolen: u64,
    /// Spent in this process and in the descendants that have been waited for.
    pub ours: u64,
}

pub fn cpu_ticks() -> io::Result<CpuTicks> {
    let cpu = KernelStats::current().map_err(io::Error::other)?.total;
    let own = procfs::process::Process::myself().and_then(|own| own.stat()).map_err(io::Error::other)?;
    let (busy, stolen) = (cpu.user + cpu.nice + cpu.system, cpu.steal.unwrap_or(0));
    let rest: u64 = [Some(cpu.idle), cpu.iowait, cpu.irq, cpu.softirq].into_iter().flatten().sum();
    let ours = own.utime + own.stime + (own.cutime + own.cstime).cast_unsigned();
    Ok(CpuTicks { total: busy + stolen + rest, busy, stolen, ours })
}
