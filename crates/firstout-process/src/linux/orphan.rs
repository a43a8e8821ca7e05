//! Cuts a helper loose from the process that started it.

use std::fs;
use std::io;

use super::{check, detach, signals};

/// Goes on in a process that is no descendant of the caller's parent, in a session of its own, with no
/// descriptor but the standard three and no signal blocked. The calling process exits with code 0.
///
/// Call it first thing, before any thread is started or any file is opened.
pub fn become_orphan() -> io::Result<()> {
    // SAFETY: there is one thread, and the parent leaves without running any more code of ours.
    unsafe {
        if check(libc::fork())? != 0 {
            libc::_exit(0);
        }
    }
    detach()?;
    // A leaked pipe or lock would stay open for as long as this helper lives.
    let open: Vec<libc::c_int> =
        fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    signals::unblock_all()
}
