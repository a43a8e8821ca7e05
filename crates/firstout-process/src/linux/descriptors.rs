//! Passes open descriptors over a Unix socket, attached to one byte, closes inherited ones, and lists a tree's.

use std::fs;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

const SPACE: usize = rustix::cmsg_space!(ScmRights(4));

pub(crate) fn send(socket: BorrowedFd<'_>, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) fn receive(socket: BorrowedFd<'_>) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    Ok(descriptors)
}

/// What the descendants of `ancestor` hold open for writing.
pub fn files_open_for_writing(ancestor: u32) -> impl Iterator<Item = PathBuf> {
    let processes = super::table::descendants(ancestor).unwrap_or_default().into_iter();
    let links = processes.flat_map(|process| fs::read_dir(format!("/proc/{}/fd", process.pid))).flatten().flatten();
    // A descriptor's link has the mode that it was opened with.
    let writable = links.filter(|link| link.metadata().is_ok_and(|it| it.mode() & libc::S_IWUSR != 0));
    writable.flat_map(|link| link.path().read_link())
}

/// Whether a descendant of `ancestor` holds an exclusive lock on a file, or waits for one.
pub fn has_exclusive_lock(ancestor: u32) -> bool {
    let processes = super::table::descendants(ancestor).unwrap_or_default();
    let holds = |pid: u32| {
        let infos = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
        infos.flat_map(|info| fs::read_to_string(info.path())).any(|info| info.contains(" WRITE "))
    };
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    let waits = |pid: u32| locks.lines().any(|line| line.contains("->") && line.contains(&format!(" WRITE {pid} ")));
    processes.iter().any(|process| holds(process.pid) || waits(process.pid))
}

/// Closes `first` and every descriptor above it.
///
/// # Safety
///
/// Nothing that owns one of them may be used or dropped afterwards.
pub(super) unsafe fn close_from(first: RawFd) -> io::Result<()> {
    // SAFETY: the caller gives these descriptors up.
    if unsafe { libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, 0) } == 0 {
        return Ok(());
    }
    // Linux before 5.9 lacks that call.
    let open: Vec<RawFd> =
        fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor >= first) {
        // SAFETY: as above.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
