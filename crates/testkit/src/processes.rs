//! Finds a test's own processes among all others, by a marker in their arguments.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

/// The pids of the live processes with `marker` in an argument. A temporary folder's path makes a unique marker.
pub fn live_processes(marker: &str) -> Vec<u32> {
    let all = firstout_process::descendants(0).expect("the process table can be read");
    let ours = all.into_iter().filter(|process| process.arguments().iter().any(|argument| argument.contains(marker)));
    ours.map(|process| process.pid).collect()
}

/// The parent of an agent is its keeper.
pub fn parent_of(pid: u32) -> u32 {
    let all = firstout_process::descendants(0).expect("the process table can be read");
    all.iter().find(|process| process.pid == pid).expect("the process exists").parent
}

/// Kills an agent while its keeper cannot run, for longer than any usual wait for an exit status.
pub fn kill_behind_stalled_keeper(agent: u32) {
    let keeper = parent_of(agent);
    signal(keeper, Signal::STOP);
    signal(agent, Signal::KILL);
    std::thread::sleep(std::time::Duration::from_millis(1500));
    signal(keeper, Signal::CONT);
}

/// Saves an executable. A child writes it: another thread's fork would keep a file of ours open, and too busy to run.
pub fn write_program(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().expect("a file's path")).expect("a folder");
    let status = Command::new("/bin/sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(path).arg(text).status();
    assert!(status.expect("a shell").success(), "cannot write {}", path.display());
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).expect("an executable");
}

/// Signals a process that the test started.
pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).expect("a pid"), signal).expect("the process exists");
}
