//! The probe of a sample that shares one core with the other arm of its pair.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use firstout_process::{Census, ReservedCore};
use firstout_results::{Milestone, Sample};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::clock::{Clock, Listener};
use crate::sample::Probe;

pub(crate) struct SharedCore {
    core: ReservedCore,
    /// How long after the other arm this one is spawned.
    delay: Duration,
    before_spawn: Option<Rendezvous>,
    after_turn: Option<Rendezvous>,
    cpu_ms: Arc<Mutex<BTreeMap<Milestone, f64>>>,
}

/// One of two threads that wait for each other. One that is dropped counts as having arrived.
struct Rendezvous {
    own: mpsc::Sender<()>,
    other: mpsc::Receiver<()>,
}

impl Rendezvous {
    fn pair() -> [Self; 2] {
        let ((first, at_first), (second, at_second)) = (mpsc::channel(), mpsc::channel());
        [Self { own: first, other: at_second }, Self { own: second, other: at_first }]
    }

    fn wait(self) {
        drop(self.own);
        let _ = self.other.recv();
    }
}

impl SharedCore {
    /// For the arm ahead, and the one behind.
    ///
    /// Without a lead, the slower arm would fall behind and find its code in the caches, which hides some
    /// milliseconds of any change. With one, the coin decides who gets that help.
    pub(crate) fn pair(core: ReservedCore, lead: Duration) -> [Self; 2] {
        let ([start_a, start_b], [end_a, end_b]) = (Rendezvous::pair(), Rendezvous::pair());
        [(Duration::ZERO, start_a, end_a), (lead, start_b, end_b)].map(|(delay, start, end)| Self {
            core,
            delay,
            before_spawn: Some(start),
            after_turn: Some(end),
            cpu_ms: Arc::default(),
        })
    }
}

impl Probe for SharedCore {
    fn before_keeper(&mut self) -> io::Result<()> {
        self.core.enter()
    }

    fn prepared(&mut self, keeper_pid: u32) -> io::Result<Option<Listener>> {
        self.core.leave()?;
        let census = Census::from_now_on(keeper_pid)?;
        self.before_spawn.take().into_iter().for_each(Rendezvous::wait);
        std::thread::sleep(self.delay);
        let readings = Arc::clone(&self.cpu_ms);
        Ok(Some(Arc::new(move |milestone| {
            if let Ok(census) = census() {
                let mut readings = readings.lock().expect("no panic under this lock");
                readings.entry(milestone).or_insert(census.cpu_time.as_micros() as f64 / 1e3);
            }
        })))
    }

    fn finished(&mut self, sample: &mut Sample, _: Clock, _: Option<&str>) {
        // What an agent does after its turn would slow the other arm down. The keeper leaves the leader unreaped,
        // so the group is still the target's.
        let group = sample.pid.and_then(|pid| Pid::from_raw(pid.cast_signed()));
        let _ = group.map(|group| kill_process_group(group, Signal::STOP));
        self.after_turn.take().into_iter().for_each(Rendezvous::wait);
        let _ = group.map(|group| kill_process_group(group, Signal::CONT));
        sample.cpu_ms = std::mem::take(&mut self.cpu_ms.lock().expect("no panic under this lock"));
    }
}
