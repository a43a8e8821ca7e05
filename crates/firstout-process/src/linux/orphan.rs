//! Cuts a helper loose from the process that started it.

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;

use super::{check, descriptors, detach, signals};

/// Runs `helper` in a copy of this process, with `socket` and no standard streams, and returns that child's pid.
/// It saves the milliseconds that loading this binary again would take. The caller must have one thread.
pub fn fork_helper(socket: UnixStream, helper: impl FnOnce(UnixStream) -> io::Result<()>) -> io::Result<u32> {
    // SAFETY: there is one thread, so no lock is held in the copy.
    let child = check(unsafe { libc::fork() })?;
    if child != 0 {
        return Ok(child.cast_unsigned());
    }
    let run = move || {
        rustix::process::setpgid(None, None)?;
        let null = fs::File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(null)?;
        helper(socket)
    };
    let succeeded = matches!(std::panic::catch_unwind(AssertUnwindSafe(run)), Ok(Ok(())));
    // SAFETY: the copy ends here, so nothing that the caller owns is used or dropped in it.
    unsafe { libc::_exit((!succeeded).into()) }
}

/// Goes on in a process that is no descendant of the caller's parent, in a session of its own, with no
/// descriptor but the standard three and `socket`, and no signal blocked. The calling process exits with code 0.
///
/// Call it first thing, in `main` or under [`fork_helper`].
pub fn become_orphan(socket: UnixStream) -> io::Result<UnixStream> {
    // SAFETY: there is one thread, and the parent leaves without running any more code of ours.
    unsafe {
        if check(libc::fork())? != 0 {
            libc::_exit(0);
        }
    }
    detach()?;
    rustix::stdio::dup2_stdin(socket)?;
    // A leaked pipe or lock would stay open for as long as this helper lives.
    // SAFETY: nothing that this process goes on to run owns a descriptor yet.
    unsafe { descriptors::close_from(3) }?;
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    // The other end must see the socket close when it is dropped.
    rustix::stdio::dup2_stdin(io::stdout())?;
    signals::unblock_all()?;
    Ok(socket.into())
}
