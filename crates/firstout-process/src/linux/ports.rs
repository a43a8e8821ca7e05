//! Limits TCP connections to a few ports, through Landlock. Unlike a network namespace, that needs no privilege.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// From `linux/landlock.h`.
const ASK_VERSION: libc::c_uint = 1;
const FIRST_VERSION_WITH_TCP: libc::c_long = 4;
const CONNECT_TCP: u64 = 1 << 1;
const RULE_FOR_A_PORT: libc::c_int = 2;

#[repr(C)]
struct Handled {
    files: u64,
    network: u64,
}

#[repr(C)]
struct PortRule {
    allowed: u64,
    port: u64,
}

/// Linux 6.7 and later can, if Landlock is switched on.
pub fn can_limit_ports() -> bool {
    // SAFETY: with this flag the call reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<Handled>(), 0_usize, ASK_VERSION) };
    version >= FIRST_VERSION_WITH_TCP
}

/// From now on the calling thread, and every process that it starts, can connect to these ports only.
pub fn limit_ports(ports: &[u16]) -> io::Result<()> {
    let checked = |result: libc::c_long| i32::try_from(result).map_or(Ok(0), super::check);
    rustix::thread::set_no_new_privs(true)?;
    let handled = Handled { files: 0, network: CONNECT_TCP };
    // SAFETY: each structure has the kernel's layout and outlives its call, and the descriptor is a new one.
    unsafe {
        let made = libc::syscall(libc::SYS_landlock_create_ruleset, &raw const handled, size_of::<Handled>(), 0);
        let rules = OwnedFd::from_raw_fd(checked(made)?);
        for &port in ports {
            let rule = PortRule { allowed: CONNECT_TCP, port: port.into() };
            checked(libc::syscall(
                libc::SYS_landlock_add_rule,
                rules.as_raw_fd(),
                RULE_FOR_A_PORT,
                &raw const rule,
                0,
            ))?;
        }
        checked(libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0)).map(drop)
    }
}
