//! Finds a test's own processes among all others, by a marker in their arguments.

use rustix::process::{Pid, Signal, kill_process};

/// The pids of the live processes with `marker` in an argument. A temporary folder's path makes a unique marker.
pub fn live_processes(marker: &str) -> Vec<u32> {
    let all = firstout_process::descendants(0).expect("the process table can be read");
    let ours = all.into_iter().filter(|process| process.arguments().iter().any(|argument| argument.contains(marker)));
    ours.map(|process| process.pid).collect()
}

/// Signals a process that the test started.
pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).expect("a pid"), signal).expect("the process exists");
}
