//! Watches a process tree by polling `/proc`, which needs no privilege and does not stop what it watches.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use procfs::FromRead;
use procfs::process::{Schedstat, Stat, StatFlags};
use rustix::time::{ClockId, clock_gettime};

use super::naming::Name;
use super::table::{cpu_time, pids};

/// The pause between two looks, unless a look is so costly that this would take more than a tenth of a core.
const PAUSE: Duration = Duration::from_millis(2);
/// The kernel adds up a running process's CPU time only at its tick, so closer readings would show noise.
const READING_STEP: Duration = Duration::from_millis(10);
/// A program that hands over to another this soon gets no entry of its own.
const BRIEF: Duration = Duration::from_millis(5);
const MAX_PROGRAMS: usize = 2_000;
const MAX_READINGS: usize = 200_000;

/// One program that ran in the tree. A process that calls `exec` has one for each.
#[derive(Debug, Clone)]
pub struct Program {
    pub pid: u32,
    /// The index of the program that started this one, or that it replaced.
    pub parent: Option<usize>,
    pub name: Name,
    pub began: Instant,
    pub ended: Option<Instant>,
    pub readings: Vec<Reading>,
}

/// Totals since the program began.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub at: Instant,
    /// Of all its threads.
    pub cpu: Duration,
    /// How long its main thread was ready to run and had no core.
    pub queued: Duration,
}

#[derive(Debug, Default)]
pub struct Recording {
    /// Parents come before their children.
    pub programs: Vec<Program>,
    pub looks: u32,
    pub longest_gap: Duration,
    /// The sampler's own.
    pub cpu: Duration,
    /// Whether it stopped early, at its limit of programs or readings.
    pub truncated: bool,
}

/// Records the descendants of one process on a thread of its own, until finished or dropped.
#[derive(Debug)]
pub struct Sampler {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<io::Result<Recording>>,
}

impl Sampler {
    /// Returns after a first look, so that whatever `root` starts from now on is seen promptly.
    pub fn start(root: u32) -> io::Result<Self> {
        let mut watch = Watch::new(root.cast_signed());
        watch.look()?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("sampler".into()).spawn(move || {
            let mut pause = PAUSE;
            while !watch.recording.truncated {
                let last = stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
                watch.look()?;
                let used = clock(ClockId::ThreadCPUTime);
                pause = PAUSE.max(used.saturating_sub(watch.recording.cpu) * 9);
                watch.recording.cpu = used;
                if last {
                    break;
                }
            }
            Ok(watch.recording)
        })?;
        Ok(Self { stop, thread })
    }

    pub fn finish(self) -> io::Result<Recording> {
        drop(self.stop);
        self.thread.join().map_err(|_| io::Error::other("the process sampler panicked"))?
    }
}

struct Member {
    program: usize,
    /// Where its stack and code lie, which changes with each `exec`. `None` until it has been named.
    image: Option<(u64, u64)>,
    /// Whether it is still the copy of its parent that `fork` made.
    copy: bool,
    /// The process's CPU and queue time before its current program.
    earlier: (Duration, Duration),
}

struct Watch {
    root: i32,
    members: HashMap<i32, Member>,
    /// Processes outside the tree, which are read only once.
    strangers: HashSet<i32>,
    looked_at: Instant,
    readings: usize,
    recording: Recording,
}

impl Watch {
    fn new(root: i32) -> Self {
        let (members, strangers, recording) = Default::default();
        Self { root, members, strangers, looked_at: Instant::now(), readings: 0, recording }
    }

    fn look(&mut self) -> io::Result<()> {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.looked_at, now);
        // What has changed did so somewhere in the gap.
        let midway = now.checked_sub(gap / 2).unwrap_or(now);
        // Known processes come first, so that a new child is put under the program that its parent has become.
        let mut members = std::mem::take(&mut self.members);
        members.retain(|&pid, member| self.follow(pid, member, midway));
        self.members = members;
        self.discover(midway)?;

        let recording = &mut self.recording;
        recording.looks += 1;
        recording.longest_gap = recording.longest_gap.max(gap);
        recording.truncated = recording.programs.len() > MAX_PROGRAMS || self.readings > MAX_READINGS;
        Ok(())
    }

    fn discover(&mut self, midway: Instant) -> io::Result<()> {
        let listed: HashSet<i32> = pids()?.map(u32::cast_signed).collect();
        self.strangers.retain(|pid| listed.contains(pid));
        let unknown = listed.into_iter().filter(|pid| !self.strangers.contains(pid) && !self.members.contains_key(pid));
        let mut found: Vec<Stat> = unknown.filter_map(stat).filter(|stat| !has_ended(stat)).collect();
        found.sort_by_key(|stat| (stat.starttime, stat.pid));
        for stat in found {
            let parent = self.members.get(&stat.ppid).map(|member| member.program);
            if parent.is_some() || stat.ppid == self.root {
                let born = birth(&stat, midway);
                let began = parent.map_or(born, |parent| born.max(self.recording.programs[parent].began));
                let program = self.add(stat.pid, parent, Name::default(), began);
                let mut member = Member { program, image: None, copy: true, earlier: Default::default() };
                if self.follow(stat.pid, &mut member, midway) {
                    self.members.insert(stat.pid, member);
                }
            } else if self.recording.looks == 0 || self.strangers.contains(&stat.ppid) {
                // One whose parent is not known may be about to be adopted by the root, and is read again.
                self.strangers.insert(stat.pid);
            }
        }
        Ok(())
    }

    fn add(&mut self, pid: i32, parent: Option<usize>, name: Name, began: Instant) -> usize {
        let readings = vec![Reading { at: began, cpu: Duration::ZERO, queued: Duration::ZERO }];
        self.recording.programs.push(Program { pid: pid.cast_unsigned(), parent, name, began, ended: None, readings });
        self.recording.programs.len() - 1
    }

    /// Takes a reading, and says whether the process lives.
    fn follow(&mut self, pid: i32, member: &mut Member, midway: Instant) -> bool {
        let live = stat(pid).filter(|stat| !has_ended(stat));
        if let Some(stat) = &live
            && member.image != Some((stat.startstack, stat.endcode))
            && let Some(name) = Name::of(pid)
        {
            self.rename(pid, member, name, midway);
            member.image = Some((stat.startstack, stat.endcode));
            member.copy = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
        }
        let program = &mut self.recording.programs[member.program];
        if let Some(cpu) = cpu_time(pid) {
            let previous = program.latest().queued;
            let queued = queue_time(pid).map_or(previous, |total| total.saturating_sub(member.earlier.1));
            let at = if live.is_some() { Instant::now() } else { midway };
            self.readings += program.record(Reading { at, cpu: cpu.saturating_sub(member.earlier.0), queued });
        }
        if live.is_none() {
            program.ended = Some(midway.max(program.latest().at));
        }
        live.is_some()
    }

    fn rename(&mut self, pid: i32, member: &mut Member, name: Name, midway: Instant) {
        let childless = !self.recording.programs.iter().any(|program| program.parent == Some(member.program));
        let old = &mut self.recording.programs[member.program];
        let Reading { at, cpu, queued } = old.latest();
        // The root's copy runs nothing of the target's, whatever children it seems to have.
        let passing = (member.copy && old.parent.is_none())
            || (childless && (member.copy || old.name.program.text == "env" || at - old.began < BRIEF));
        if passing || member.image.is_none() || old.name == name {
            old.name = name;
            return;
        }
        let began = midway.max(at);
        old.ended = Some(began);
        member.earlier = (member.earlier.0 + cpu, member.earlier.1 + queued);
        member.program = self.add(pid, Some(member.program), name, began);
    }
}

impl Program {
    fn latest(&self) -> Reading {
        self.readings[self.readings.len() - 1]
    }

    /// Keeps readings a step apart, and only the two ends of an idle stretch. Returns how many it has gained.
    fn record(&mut self, mut reading: Reading) -> usize {
        reading.at = reading.at.max(self.latest().at);
        if let [.., before, last] = &mut self.readings[..]
            && (last.at - before.at < READING_STEP || before.cpu == reading.cpu)
        {
            *last = reading;
            return 0;
        }
        self.readings.push(reading);
        1
    }
}

fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

fn has_ended(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1
}

/// The kernel knows the start to within its 10 ms tick, which is the better bound when the sampler was held up.
fn birth(stat: &Stat, guess: Instant) -> Instant {
    let ticks = |count: u64| Duration::from_millis(count * 1000 / procfs::ticks_per_second());
    let (now, uptime) = (Instant::now(), clock(ClockId::Boottime));
    let instant = |count| now.checked_sub(uptime.saturating_sub(ticks(count))).unwrap_or(guess);
    guess.max(instant(stat.starttime)).min(instant(stat.starttime + 1))
}

fn clock(id: ClockId) -> Duration {
    clock_gettime(id).try_into().unwrap_or_default()
}

fn queue_time(pid: i32) -> Option<Duration> {
    Some(Duration::from_nanos(Schedstat::from_file(format!("/proc/{pid}/schedstat")).ok()?.run_delay))
}
