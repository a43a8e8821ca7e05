//! The keeper's parent, which ends the tree if the keeper is killed.
//!
//! The kernel hands orphans to the nearest ancestor that is a subreaper, so only an ancestor is sure to get the
//! whole tree, whatever sessions its processes have made. A control group or a pid namespace would need privilege.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, waitpid};

use super::{check, descriptors, signals};

/// The pid that has a guard. A forked copy of that process has none.
static GUARDED: AtomicU32 = AtomicU32::new(0);

/// Goes on in a child, while this process waits for that child's end, runs `end_tree` and exits.
/// It does nothing in a process that has a guard. The caller must have one thread.
pub(super) fn fork_under_guard(end_tree: fn(u32)) -> io::Result<()> {
    if GUARDED.load(Ordering::Relaxed) == std::process::id() {
        return Ok(());
    }
    let guard = getpid();
    rustix::process::set_child_subreaper(Some(guard))?;
    signals::keep_zombies();
    // SAFETY: there is one thread, so no lock is held in the copy.
    if let Some(keeper) = Pid::from_raw(check(unsafe { libc::fork() })?) {
        stand_guard(keeper, end_tree);
    }
    // No signal to a group may reach both.
    rustix::process::setpgid(None, None)?;
    // A tree that has lost its guard is ended, so that the next kill finds none unguarded.
    rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
    if getppid() != Some(guard) {
        return Err(io::Error::other("the keeper's guard was killed"));
    }
    GUARDED.store(std::process::id(), Ordering::Relaxed);
    Ok(())
}

fn stand_guard(keeper: Pid, end_tree: fn(u32)) -> ! {
    // Whoever waits for the keeper to close a pipe, a socket or a lock must not wait for this copy too.
    // SAFETY: this function never returns to the owners of those descriptors.
    let _ = unsafe { descriptors::close_from(0) };
    // A request to end then reaches the keeper, as the signal of its parent's death.
    let _ = signals::unblock_all();
    while matches!(waitpid(Some(keeper), WaitOptions::empty()), Err(Errno::INTR)) {}
    let _ = std::panic::catch_unwind(|| end_tree(keeper.as_raw_pid().cast_unsigned()));
    // SAFETY: the guard ends here, so nothing that the keeper owned is used or dropped in it.
    unsafe { libc::_exit(0) }
}
