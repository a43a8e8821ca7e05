//! Signals as a readable descriptor, for single-threaded processes.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::check;

/// How the leader, the process that was spawned, ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Signal(signal) => write!(formatter, "signal {}", signal_name(signal)),
        }
    }
}

/// Holds back some signals for good, and queues them instead.
#[derive(Debug)]
pub struct SignalQueue(OwnedFd);

impl SignalQueue {
    /// The signals that ask a process to end.
    pub const STOP: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

    /// The signals that a process standing in for another passes on to it.
    pub const FORWARDED: [i32; 8] = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGWINCH,
    ];

    /// Threads started after this call hold the signals back too.
    pub fn open(signals: &[i32]) -> io::Result<Self> {
        let set = signal_set(signals);
        // SAFETY: `set` is initialised, and `signalfd` returns a new descriptor that nothing else owns.
        unsafe {
            check(libc::sigprocmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut()))?;
            let descriptor = check(libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(Self(OwnedFd::from_raw_fd(descriptor)))
        }
    }

    /// The signals that have arrived since the last call.
    pub fn take(&self) -> Vec<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        // The signal's number is the record's first field.
        std::iter::from_fn(|| rustix::io::read(&self.0, &mut record).ok().and_then(|_| record.first_chunk().copied()))
            .map(i32::from_ne_bytes)
            .collect()
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn signal_set(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Undoes every [`SignalQueue`] in a forked child, which would otherwise pass the mask on through `exec`.
pub fn unblock_all() -> io::Result<()> {
    let set = signal_set(&[]);
    // SAFETY: `set` is initialised, and `sigprocmask` is safe to call after a fork.
    check(unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const set, std::ptr::null_mut()) }).map(drop)
}

/// An inherited "ignore" for SIGCHLD makes the kernel reap children unseen, and their pids reusable.
pub(super) fn keep_zombies() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Makes a queue of SIGCHLD readable again, for work that is left.
pub(super) fn raise_child_event() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::CHILD);
}

/// Ends this process in the way that another one ended.
pub fn exit_like(exit: Exit) -> ! {
    match exit {
        Exit::Code(code) => std::process::exit(code),
        Exit::Signal(signal) => {
            // The crash was the other process's: a core dump of this one would mislead.
            let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
            let set = signal_set(&[signal]);
            // SAFETY: `set` is initialised, and the default action runs no code of ours.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::sigprocmask(libc::SIG_UNBLOCK, &raw const set, std::ptr::null_mut());
                libc::raise(signal);
            }
            std::process::exit(128 + signal)
        }
    }
}

/// `SIGKILL` for 9, and so on; the number itself for the rare ones.
pub fn signal_name(signal: i32) -> String {
    let name = match signal {
        libc::SIGHUP => "SIGHUP",
        libc::SIGINT => "SIGINT",
        libc::SIGQUIT => "SIGQUIT",
        libc::SIGILL => "SIGILL",
        libc::SIGTRAP => "SIGTRAP",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGKILL => "SIGKILL",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGPIPE => "SIGPIPE",
        libc::SIGTERM => "SIGTERM",
        _ => return signal.to_string(),
    };
    name.into()
}
