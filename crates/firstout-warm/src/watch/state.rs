//! What is at a path, in a form that can be compared with a later look.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use sha2::{Digest, Sha256};

/// A larger file is known by its stamp alone, so that rewriting it counts as a change.
const CONTENT_LIMIT: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum State {
    /// Absent, or out of reach.
    Missing(io::ErrorKind),
    File(Stamp),
    /// With its entries' names, if those count.
    Folder(Identity, Option<BTreeSet<OsString>>),
    /// A named pipe, which may give each reader something else.
    Pipe,
    /// A device or a socket.
    Other(Identity),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub(super) inode: (u64, u64),
    /// Mode, owner and group.
    pub(super) access: (u32, u32, u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) identity: Identity,
    pub(super) size: u64,
    modified: (i64, i64),
    /// No program can set this time, so it betrays an edit that kept the other.
    changed: (i64, i64),
}

impl State {
    /// Follows symbolic links, as the agent does.
    pub(super) fn read(path: &Path, with_names: bool) -> Self {
        let found = match fs::metadata(path) {
            Ok(found) => found,
            Err(error) => return Self::Missing(error.kind()),
        };
        let identity = Identity { inode: (found.dev(), found.ino()), access: (found.mode(), found.uid(), found.gid()) };
        if found.is_file() {
            let (modified, changed) = ((found.mtime(), found.mtime_nsec()), (found.ctime(), found.ctime_nsec()));
            Self::File(Stamp { identity, size: found.size(), modified, changed })
        } else if found.is_dir() {
            Self::Folder(identity, with_names.then(|| names(path)))
        } else if found.file_type().is_fifo() {
            Self::Pipe
        } else {
            Self::Other(identity)
        }
    }

    pub(super) fn has_names(&self) -> bool {
        matches!(self, Self::Folder(_, Some(_)))
    }
}

/// Whether an entry of a watched folder counts. A clone's history is large, and no agent's configuration.
pub(super) fn counts(name: &OsStr) -> bool {
    name != ".git" && name != "__pycache__"
}

fn names(folder: &Path) -> BTreeSet<OsString> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .filter(|name| counts(name))
        .collect()
}

pub(super) fn content_digest(path: &Path) -> Option<[u8; 32]> {
    read_small(path).map(|bytes| Sha256::digest(bytes).into())
}

/// A regular file's bytes, if they are within the limit. It never opens a named pipe for good.
pub(super) fn read_small(path: &Path) -> Option<Vec<u8>> {
    let is_small = |found: Metadata| found.is_file() && found.len() <= CONTENT_LIMIT;
    fs::metadata(path).is_ok_and(is_small).then_some(())?;
    let no_wait = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let mut bytes = Vec::new();
    File::options()
        .read(true)
        .custom_flags(no_wait)
        .open(path)
        .ok()?
        .take(CONTENT_LIMIT + 1)
        .read_to_end(&mut bytes)
        .ok()?;
    (bytes.len() as u64 <= CONTENT_LIMIT).then_some(bytes)
}
