//! Cuts a helper loose from the process that started it.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;

use super::{check, descriptors, detach, signals};

/// Runs `helper` in a copy of this process, with `stdin` and no output, and returns that child's pid.
/// It saves the milliseconds that loading this binary again would take. The caller must have one thread.
pub fn fork_helper(stdin: OwnedFd, helper: fn() -> io::Result<()>) -> io::Result<u32> {
    // SAFETY: there is one thread, so no lock is held in the copy.
    let child = check(unsafe { libc::fork() })?;
    if child != 0 {
        return Ok(child.cast_unsigned());
    }
    let run = move || {
        rustix::process::setpgid(None, None)?;
        rustix::stdio::dup2_stdin(stdin)?;
        let null = fs::File::create("/dev/null")?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(null)?;
        helper()
    };
    let succeeded = matches!(std::panic::catch_unwind(run), Ok(Ok(())));
    // SAFETY: the copy ends here, so nothing that the caller owns is used or dropped in it.
    unsafe { libc::_exit((!succeeded).into()) }
}

/// Goes on in a process that is no descendant of the caller's parent, in a session of its own, with no
/// descriptor but the standard three and no signal blocked. The calling process exits with code 0.
///
/// Call it first thing, in `main` or under [`fork_helper`].
pub fn become_orphan() -> io::Result<()> {
    // SAFETY: there is one thread, and the parent leaves without running any more code of ours.
    unsafe {
        if check(libc::fork())? != 0 {
            libc::_exit(0);
        }
    }
    detach()?;
    // A leaked pipe or lock would stay open for as long as this helper lives.
    // SAFETY: nothing that this process goes on to run owns a descriptor yet.
    unsafe { descriptors::close_from(3) }?;
    signals::unblock_all()
}
