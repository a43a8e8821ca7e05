//! A process tree, held from inside its keeper.
//!
//! This process is a child subreaper, so every orphan becomes its child. It signals only its own unreaped
//! children, and the group of the unreaped leader. Their pids cannot be reused, so no stranger is hit.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::signals::{self, Exit, SignalQueue};
use super::table::{self, Process};
use super::tracer::{SharedObserver, Tracer};
use super::{check, guard, wait_readable};

/// The evidence of ending a tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cleanup {
    /// The pids of the tree just before SIGTERM.
    pub captured: Vec<u32>,
    pub enumeration_complete: bool,
    /// `None` if the leader survived even SIGKILL.
    pub leader_exit: Option<Exit>,
    /// The leader outlived the grace period, and its group got SIGKILL.
    pub escalated: bool,
    /// Pid and name of each process that outlived the grace period and was then killed.
    pub residual: Vec<(u32, String)>,
    /// The kernel confirmed that nothing is left.
    pub verified: bool,
}

/// How often a stop asks whether to hurry, and a kill looks for newly adopted children.
const LOOK_AGAIN: Duration = Duration::from_millis(25);
/// For how long one poll attends to traced threads, so that a busy tree leaves its keeper time for the rest.
const TRACING_SLICE: Duration = Duration::from_millis(1);
/// How long a release waits for a thread that cannot stop yet. A later poll detaches that one.
const RELEASE_PATIENCE: Duration = Duration::from_millis(100);

/// Every descendant of this process, which must be single-threaded and have no other children.
/// Its descriptor is readable when [`Tree::poll`] has work to do.
#[derive(Debug)]
pub struct Tree {
    leader: u32,
    exit: Option<Exit>,
    leader_reaped: bool,
    child_events: SignalQueue,
    tracer: Option<Tracer>,
}

impl Tree {
    /// Goes on in a child of this process, with a new pid and group. This process stays behind with no descriptor,
    /// as the guard: it exits after that child, and kills what the child has left. If the guard is killed, the
    /// child gets SIGTERM, on which it must end its tree.
    ///
    /// [`Tree::spawn`] does this unless it has been done. Call it earlier to keep the fork out of a timed part.
    pub fn guard() -> io::Result<()> {
        guard::fork_under_guard(|keeper| {
            if let Ok(child_events) = SignalQueue::open(&[libc::SIGCHLD]) {
                let mut orphans = Self { leader: keeper, exit: None, leader_reaped: true, child_events, tracer: None };
                while !orphans.kill(LOOK_AGAIN) {}
            }
        })
    }

    /// Spawns `command` as the leader of a new session and group, under a [guard](Tree::guard).
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        Self::guard()?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        signals::keep_zombies();
        let child_events = SignalQueue::open(&[libc::SIGCHLD])?;
        // SAFETY: the closure makes only system calls that are safe after a fork.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                // The last resort, should both the keeper and its guard be killed.
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                signals::unblock_all()
            })
        };
        Ok(Self { leader: command.spawn()?.id(), exit: None, leader_reaped: false, child_events, tracer: None })
    }

    /// As [`Tree::spawn`], but `observer` is asked before each call that concerns a file or another process's socket.
    /// The tree runs only while it is polled, until [`Tree::stop_tracing`]. It fails where tracing is not allowed.
    pub fn spawn_traced(mut command: Command, observer: SharedObserver) -> io::Result<Self> {
        // SAFETY: the function makes one system call.
        unsafe { command.pre_exec(Tracer::stop_at_exec) };
        let mut tree = Self::spawn(command)?;
        let tracer = Tracer::attach(tree.leader, observer).inspect_err(|_| while !tree.kill(LOOK_AGAIN) {})?;
        tree.tracer = Some(tracer);
        Ok(tree)
    }

    /// Why a traced process could not go on as it would have untraced. That process has been killed.
    pub fn tracing_fault(&self) -> Option<&io::Error> {
        self.tracer.as_ref()?.fault()
    }

    /// Leaves the tree as if it had never been traced.
    pub fn stop_tracing(&mut self) {
        let Some(tracer) = &mut self.tracer else { return };
        tracer.begin_release();
        self.wait_until(RELEASE_PATIENCE, &mut || false, |tree| {
            tree.poll();
            !tree.tracer.as_ref().is_some_and(Tracer::has_threads)
        });
    }

    pub fn leader(&self) -> u32 {
        self.leader
    }

    /// Sends `signal` to the leader alone, as its parent would.
    pub fn signal_leader(&self, signal: i32) {
        let leader = Pid::from_raw(self.leader.cast_signed()).filter(|_| !self.leader_reaped);
        if let (Some(leader), Some(signal)) = (leader, Signal::from_named_raw(signal)) {
            let _ = rustix::process::kill_process(leader, signal);
        }
    }

    /// Reaps the orphans that have ended, and returns the leader's exit once there is one.
    /// The leader stays unreaped, which keeps its group's id ours.
    pub fn poll(&mut self) -> Option<Exit> {
        self.take_events();
        while let Ok(Some((pid, exit))) = self.ended_child(None, libc::WNOWAIT) {
            if pid == self.leader && !self.leader_reaped {
                self.exit = Some(exit);
                // The leader's zombie hides every later one from a wait for any child.
                for orphan in own_children().into_iter().filter(|&orphan| orphan != pid) {
                    let _ = self.ended_child(Some(orphan), 0);
                }
                break;
            }
            let _ = self.ended_child(Some(pid), 0);
        }
        self.exit
    }

    /// Ends the tree: SIGTERM to the group, `grace` for the leader, `grace` for the rest, then SIGKILL.
    /// The waits end early once `hurry` returns true.
    pub fn stop(&mut self, grace: Duration, mut hurry: impl FnMut() -> bool) -> Cleanup {
        let mut hurried = false;
        let mut hurry = || {
            hurried = hurried || hurry();
            hurried
        };
        let captured = table::descendants(std::process::id());
        self.signal_group(Signal::TERM);
        let escalated = !self.wait_until(grace, &mut hurry, |tree| tree.poll().is_some());
        if escalated {
            self.signal_group(Signal::KILL);
        }
        let emptied = self.wait_until(grace, &mut hurry, Self::reap_all);
        let residual = if emptied { Ok(Vec::new()) } else { table::descendants(std::process::id()) };
        let verified = self.kill(grace);
        Cleanup {
            enumeration_complete: captured.is_ok() && residual.is_ok(),
            captured: captured.iter().flatten().map(|process| process.pid).collect(),
            leader_exit: self.exit,
            escalated,
            residual: residual.into_iter().flatten().map(|Process { pid, name, .. }| (pid, name)).collect(),
            verified,
        }
    }

    /// Kills children, generation by generation as they are adopted. True once the kernel says none is left.
    pub fn kill(&mut self, patience: Duration) -> bool {
        self.wait_until(patience, &mut || false, |tree| {
            if tree.reap_all() {
                return true;
            }
            for child in own_children().into_iter().filter_map(|child| Pid::from_raw(child.cast_signed())) {
                let _ = rustix::process::kill_process(child, Signal::KILL);
            }
            false
        })
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(group) = Pid::from_raw(self.leader.cast_signed()).filter(|_| !self.leader_reaped) {
            let _ = rustix::process::kill_process_group(group, signal);
        }
    }

    /// Reaps every child that has ended, the leader too. True if no child is left.
    fn reap_all(&mut self) -> bool {
        self.take_events();
        loop {
            match self.ended_child(None, 0) {
                Ok(Some((pid, exit))) if pid == self.leader && !self.leader_reaped => {
                    (self.exit, self.leader_reaped) = (Some(exit), true);
                }
                Ok(Some(_)) => {}
                Ok(None) => return false,
                Err(error) => return error.raw_os_error() == Some(libc::ECHILD),
            }
        }
    }

    /// Empties the descriptor, and lets the traced threads that have stopped go on.
    fn take_events(&mut self) {
        self.child_events.take();
        let Some(tracer) = &mut self.tracer else { return };
        let (end, mut is_busy) = (Instant::now() + TRACING_SLICE, false);
        while Instant::now() < end {
            match wait(None, libc::WSTOPPED) {
                Ok(Some((thread, Event::Trapped(status)))) => {
                    tracer.resume(thread, status);
                    is_busy = tracer.is_observed();
                }
                Ok(Some(_)) => {}
                // The next stop is microseconds away. A round of the keeper's whole loop would cost more.
                Ok(None) if is_busy && wait_readable(&[self.child_events.as_fd()], Some(end)) => {
                    self.child_events.take();
                }
                Ok(None) | Err(_) => return,
            }
        }
        signals::raise_child_event();
    }

    /// A child or a traced thread that has ended: `pid`, or any.
    fn ended_child(&mut self, pid: Option<u32>, flags: libc::c_int) -> io::Result<Option<(u32, Exit)>> {
        match (wait(pid, libc::WEXITED | flags)?, &mut self.tracer) {
            (Some((pid, Event::Ended(exit))), tracer) => {
                if let Some(tracer) = tracer {
                    tracer.forget(pid);
                }
                Ok(Some((pid, exit)))
            }
            // The kernel reports such a stop to every wait, and an end may be behind it.
            (Some((thread, Event::Trapped(status))), Some(tracer)) => {
                tracer.resume(thread, status);
                signals::raise_child_event();
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn wait_until(
        &mut self,
        patience: Duration,
        give_up: &mut impl FnMut() -> bool,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> bool {
        let deadline = Instant::now() + patience;
        while !done(self) {
            if Instant::now() >= deadline || give_up() {
                return false;
            }
            wait_readable(&[self.as_fd()], Some(deadline.min(Instant::now() + LOOK_AGAIN)));
        }
        true
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.child_events.as_fd()
    }
}

/// Zombies included: a process whose first thread has exited looks like one, and still needs its SIGKILL.
fn own_children() -> Vec<u32> {
    let all = table::scan().unwrap_or_default();
    all.into_iter().filter(|process| process.parent == std::process::id()).map(|process| process.pid).collect()
}

enum Event {
    Ended(Exit),
    /// A traced thread waits for its tracer, with this status.
    Trapped(libc::c_int),
    Stopped,
}

/// What has happened to a child, without blocking: to `pid`, or any.
fn wait(pid: Option<u32>, flags: libc::c_int) -> io::Result<Option<(u32, Event)>> {
    let (kind, id) = pid.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid));
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: all zeroes are a valid `siginfo_t`, and `waitid` fills in the child fields that are read.
    let (pid, code, status) = unsafe {
        check(libc::waitid(kind, id, info.as_mut_ptr(), libc::WNOHANG | flags))?;
        let info = info.assume_init();
        (info.si_pid(), info.si_code, info.si_status())
    };
    let event = match code {
        libc::CLD_EXITED => Event::Ended(Exit::Code(status)),
        libc::CLD_TRAPPED => Event::Trapped(status),
        libc::CLD_STOPPED => Event::Stopped,
        _ => Event::Ended(Exit::Signal(status)),
    };
    Ok((pid != 0).then_some((pid.cast_unsigned(), event)))
}
