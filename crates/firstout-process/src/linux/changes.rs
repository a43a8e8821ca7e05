//! Changes to the entries of folders, as a readable descriptor.

use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Reports what happens directly inside the folders it was given. Dropping it can take tens of milliseconds.
#[derive(Debug)]
pub struct FolderChanges(OwnedFd);

/// Names a watched folder. Two paths to one folder get the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FolderId(i32);

#[derive(Debug)]
pub struct Change {
    pub folder: FolderId,
    /// `None` if it is the folder itself that changed.
    pub name: Option<OsString>,
    pub kind: ChangeKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Written,
    /// Closed after being open for writing.
    Closed,
    /// Times, mode, owner or link count.
    Attributes,
    MovedIn,
    MovedOut,
    Deleted,
}

const KINDS: [(ReadFlags, ChangeKind); 9] = [
    (ReadFlags::CREATE, ChangeKind::Created),
    (ReadFlags::MODIFY, ChangeKind::Written),
    (ReadFlags::CLOSE_WRITE, ChangeKind::Closed),
    (ReadFlags::ATTRIB, ChangeKind::Attributes),
    (ReadFlags::MOVED_TO, ChangeKind::MovedIn),
    (ReadFlags::MOVED_FROM, ChangeKind::MovedOut),
    (ReadFlags::MOVE_SELF, ChangeKind::MovedOut),
    (ReadFlags::DELETE, ChangeKind::Deleted),
    (ReadFlags::DELETE_SELF, ChangeKind::Deleted),
];

impl FolderChanges {
    pub fn open() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub fn watch(&self, folder: &Path) -> io::Result<FolderId> {
        let kinds = KINDS.iter().map(|(flag, _)| WatchFlags::from_bits_retain(flag.bits())).collect::<WatchFlags>();
        match inotify::add_watch(&self.0, folder, kinds | WatchFlags::ONLYDIR | WatchFlags::EXCL_UNLINK) {
            Err(Errno::NOSPC) => Err(io::Error::other("fs.inotify.max_user_watches is used up")),
            added => Ok(FolderId(added?)),
        }
    }

    /// The changes since the last call, in order. An error means that some are lost.
    pub fn take(&self) -> io::Result<Vec<Change>> {
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let mut changes = Vec::new();
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(changes),
                event => event?,
            };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return Err(io::Error::other("too many files changed at once"));
            }
            // All else that the kernel sends, such as an unmount, means that the folder is gone.
            let known = KINDS.iter().find(|(flag, _)| event.events().contains(*flag));
            changes.push(Change {
                folder: FolderId(event.wd()),
                name: event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into()),
                kind: known.map_or(ChangeKind::Deleted, |&(_, kind)| kind),
            });
        }
    }
}

impl AsFd for FolderChanges {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
