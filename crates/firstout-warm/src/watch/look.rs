//! What is at a path, in a form that can be compared with a later look.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, OFlags, StatxFlags, StatxTimestamp};
use sha2::{Digest, Sha256};

/// A link at the end of the path is not followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Look {
    pub(crate) kind: FileType,
    pub(crate) identity: Identity,
    /// Mode, owner and group.
    pub(super) access: (u16, u32, u32),
    pub(crate) size: u64,
    /// Of the last write and the last change. No program can set the second, so it betrays an edit that kept the first.
    pub(super) times: [(i64, u32); 2],
}

/// An inode's number is used again after a deletion, but not with the same time of birth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    inode: (u32, u32, u64),
    birth: (i64, u32),
}

impl Look {
    /// `None` for what is absent or out of reach.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        Self::within(CWD, path.as_os_str())
    }

    pub(super) fn within(folder: BorrowedFd<'_>, name: &OsStr) -> Option<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        let found = rustix::fs::statx(folder, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME).ok()?;
        let time = |stamp: StatxTimestamp| (stamp.tv_sec, stamp.tv_nsec);
        let inode = (found.stx_dev_major, found.stx_dev_minor, found.stx_ino);
        Some(Self {
            kind: FileType::from_raw_mode(found.stx_mode.into()),
            identity: Identity { inode, birth: time(found.stx_btime) },
            access: (found.stx_mode, found.stx_uid, found.stx_gid),
            size: found.stx_size,
            times: [time(found.stx_mtime), time(found.stx_ctime)],
        })
    }
}

pub(super) fn names_in(folder: &Path) -> BTreeSet<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

pub(super) fn content_digest(path: &Path, size: u64) -> Option<[u8; 32]> {
    // One byte more tells a file that has grown.
    read_start(path, size + 1).map(|bytes| Sha256::digest(bytes).into())
}

/// It does not block, should a named pipe have taken the file's place.
pub(super) fn read_start(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path).ok()?;
    let mut bytes = Vec::with_capacity(limit.try_into().ok()?);
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
