//! Changes to the entries of folders, as a readable descriptor.

use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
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
}

impl FolderChanges {
    pub fn open() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub fn watch(&self, folder: &Path) -> io::Result<FolderId> {
        let entries =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MODIFY | WatchFlags::ATTRIB;
        Ok(FolderId(inotify::add_watch(&self.0, folder, entries | WatchFlags::ONLYDIR | WatchFlags::EXCL_UNLINK)?))
    }

    /// The changes since the last call, in order. When too many come at once, some are lost.
    pub fn take(&self) -> io::Result<Vec<Change>> {
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let mut changes = Vec::new();
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(changes),
                event => event?,
            };
            changes.push(Change {
                folder: FolderId(event.wd()),
                name: event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into()),
            });
        }
    }
}

impl AsFd for FolderChanges {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
