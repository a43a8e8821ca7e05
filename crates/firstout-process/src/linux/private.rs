//! A folder and sockets that only this user can reach.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// An open folder that belongs to this user and is closed to all others.
#[derive(Debug)]
pub struct PrivateFolder(File);

impl PrivateFolder {
    /// Opens `path`, which is made if it is absent. A symbolic link is refused.
    pub fn open(path: &Path) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).recursive(true).create(path)?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let found = folder.metadata()?;
        let fault = if !found.is_dir() {
            "it is a link, not a folder"
        } else if found.uid() != rustix::process::geteuid().as_raw() {
            "it belongs to another user"
        } else if found.mode() & 0o077 != 0 {
            "other users have access to it; its mode must be 0700"
        } else {
            return Ok(Self(folder));
        };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, fault))
    }

    /// A path to `name` inside the very folder that was checked, short enough for a socket's address.
    pub fn join(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }
}

/// The other end of a socket, which runs as this user.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pid: libc::pid_t,
}

impl Peer {
    /// Fails if the other end belongs to another user.
    pub fn of(socket: &UnixStream) -> io::Result<Self> {
        let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: libc::gid_t::MAX };
        let mut size = libc::socklen_t::try_from(size_of_val(&peer)).map_err(io::Error::other)?;
        // rustix cannot represent the pid 0 of a peer in another namespace.
        // SAFETY: `peer` has room for `size` bytes, and both outlive the call.
        super::check(unsafe {
            let value = (&raw mut peer).cast();
            libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, value, &raw mut size)
        })?;
        if peer.uid != rustix::process::geteuid().as_raw() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the socket's peer is another user"));
        }
        Ok(Self { pid: peer.pid })
    }

    /// False if the peer is outside a sandbox that this process is in. Landlock shows in no other way.
    pub fn is_within_reach(self) -> bool {
        fs::read_link(format!("/proc/{}/root", self.pid)).is_ok()
    }
}
