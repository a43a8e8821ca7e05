//! A network with loopback and nothing else, made without root where the kernel allows.
//!
//! A network namespace belongs to a thread, and every thread and process started from there shares it. Each sample
//! runs on a thread that has entered its target's. The main thread keeps the host's network, for exporting traces.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::net::{AddressFamily, SocketType};
use rustix::thread::LinkNameSpaceType;

use super::check;
use super::role::Role;

/// The network that [`Network::run`] gives its work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Network {
    LoopbackOnly,
    Host,
}

impl Network {
    /// Gains the right to make network namespaces, if it can be had. Call it before starting any thread.
    pub fn isolated_if_possible() -> io::Result<Self> {
        // Some kernels grant a user namespace and then deny its use, which cannot be undone. A helper tries first.
        if !Role::NetworkProbe.command().status()?.success() {
            return Ok(Self::Host);
        }
        gain_privilege()?;
        Ok(Self::LoopbackOnly)
    }

    /// A new network of this kind, which lasts until it is dropped.
    pub fn open(self) -> io::Result<OpenNetwork> {
        let create = || enter_new_network().and_then(|()| fs::File::open("/proc/thread-self/ns/net"));
        Ok(OpenNetwork((self == Self::LoopbackOnly).then(|| on_new_thread(create)).transpose()?))
    }

    /// Runs `work` on a new thread in a new network of this kind.
    pub fn run<T: Send>(self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        self.open()?.run(work)
    }
}

/// A network namespace, or the host's network.
#[derive(Debug)]
pub struct OpenNetwork(Option<fs::File>);

impl OpenNetwork {
    /// Runs `work` on a new thread in this network.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        on_new_thread(|| {
            if let Some(namespace) = &self.0 {
                rustix::thread::move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            }
            Ok(work())
        })
    }
}

fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

pub(crate) fn probe() -> io::Result<()> {
    gain_privilege()?;
    Network::LoopbackOnly.run(|| ())
}

/// Enters a user namespace in which this user is still itself, unless the privilege is already there.
fn gain_privilege() -> io::Result<()> {
    use rustix::thread::CapabilitySet;
    if rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN) {
        return Ok(());
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // SAFETY: the flag unshares no descriptor table, so every owned descriptor stays valid.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER) })?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

#[expect(clippy::cast_possible_truncation, reason = "the kernel keeps interface flags in 16 bits")]
fn enter_new_network() -> io::Result<()> {
    // SAFETY: the flag unshares no descriptor table, so every owned descriptor stays valid.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes are a valid `ifreq`, and the request outlives the call that reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| libc::c_char::from_ne_bytes([byte])));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)).map(drop)
    }
}
