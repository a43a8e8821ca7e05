//! Ties threads, and what they start, to cores.

use std::io;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// One of this process's cores, set apart from the others.
#[derive(Debug, Clone, Copy)]
pub struct ReservedCore {
    own: CpuSet,
    others: CpuSet,
}

impl ReservedCore {
    /// Takes the core at `draw`, counted round. Fails if there is no other, or if affinity cannot be set.
    pub fn choose(draw: usize) -> io::Result<Self> {
        let all = sched_getaffinity(None)?;
        let numbers: Vec<_> = (0..CpuSet::MAX_CPU).filter(|number| all.is_set(*number)).collect();
        let mut core = Self { own: CpuSet::new(), others: all };
        core.own.set(numbers[draw % numbers.len()]);
        core.others.unset(numbers[draw % numbers.len()]);
        let tried = core.leave().and_then(|()| core.enter());
        // Some sandboxes accept the call and do nothing.
        let is_tied = sched_getaffinity(None)? == core.own;
        sched_setaffinity(None, &all)?;
        tried.and(if is_tied { Ok(core) } else { Err(io::ErrorKind::Unsupported.into()) })
    }

    /// Ties this thread to the core, and so each process that it starts.
    pub fn enter(&self) -> io::Result<()> {
        Ok(sched_setaffinity(None, &self.own)?)
    }

    /// Keeps this thread off the core.
    pub fn leave(&self) -> io::Result<()> {
        Ok(sched_setaffinity(None, &self.others)?)
    }
}
