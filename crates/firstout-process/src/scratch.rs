//! A temporary folder that is removed even when its owner is killed.
//!
//! A janitor process makes the folder and waits on a socket. The owner and each keeper hold the other end,
//! so the socket closes, and the folder goes, only after the last process that could write there is gone.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use crate::SignalQueue;
use crate::linux::role::Role;

#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    lease: UnixStream,
    janitor: Child,
}

impl Scratch {
    /// Makes a private folder inside `parent`.
    pub fn create(parent: &Path) -> io::Result<Self> {
        let parent = parent.canonicalize()?;
        let (lease, theirs) = UnixStream::pair()?;
        let janitor = Role::Janitor.command().arg(parent).stdin(OwnedFd::from(theirs)).spawn()?;
        let mut line = String::new();
        BufReader::new(&lease).read_line(&mut line)?;
        let made: Result<OsString, String> = serde_json::from_str(&line)?;
        Ok(Self { path: made.map_err(io::Error::other)?.into(), lease, janitor })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn lease(&self) -> BorrowedFd<'_> {
        self.lease.as_fd()
    }

    /// Removes `folder` and all in it now, read-only folders too.
    pub fn remove(folder: &Path) -> io::Result<()> {
        fs::remove_dir_all(folder).or_else(|_| {
            make_writable(folder)?;
            fs::remove_dir_all(folder)
        })
    }

    /// Gives up the folder and waits until it is gone. After an error the janitor still removes it when it can.
    pub fn close(self, patience: Duration) -> io::Result<()> {
        let Self { path, lease, mut janitor } = self;
        drop(lease);
        let deadline = Instant::now() + patience;
        while janitor.try_wait()?.is_none() {
            if Instant::now() > deadline {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "a process that uses it has not stopped"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        if path.exists() { Self::remove(&path) } else { Ok(()) }
    }
}

fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// The janitor process.
pub(crate) fn keep() -> io::Result<()> {
    // A signal sent to every firstout process must not end this one before the others.
    let _held_back = SignalQueue::open(&SignalQueue::STOP)?;
    let parent = std::env::args_os().nth(2).ok_or(io::ErrorKind::InvalidInput)?;
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let made = tempfile::Builder::new()
        .prefix("firstout-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)
        .map(tempfile::TempDir::keep);
    let answer = serde_json::to_string(&made.as_ref().map(|path| path.as_os_str()).map_err(ToString::to_string))?;
    // Either call fails only when the owner is gone, which is the cue to clean up.
    let _ = writeln!(socket, "{answer}");
    let _ = io::copy(&mut socket, &mut io::sink());
    Scratch::remove(&made?)
}
