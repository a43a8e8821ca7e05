//! The system call that a stopped thread is about to make, and its arguments.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libc::{c_int, c_long};

use super::ptrace;

const PTRACE_GET_SYSCALL_INFO: c_int = 0x420E;
const ENTRY: u8 = 1;
/// No page is smaller, so a read that stays within such a block fails only if its first byte is not there.
const BLOCK: u64 = 4096;

/// The kernel's `ptrace_syscall_info`.
#[repr(C)]
#[derive(Default)]
struct Info {
    moment: u8,
    architecture: u32,
    pointers: [u64; 2],
    /// The call's number at an entry, and its result at an exit.
    value: i64,
    arguments: [u64; 6],
}

pub(super) enum Stop {
    Entry(Call),
    /// With the result, unless the call failed.
    Exit(Option<u64>),
}

pub(super) struct Call {
    thread: u32,
    pub(super) number: c_long,
    arguments: [u64; 6],
}

impl Stop {
    pub(super) fn of(thread: u32) -> io::Result<Self> {
        let mut info = Info::default();
        // SAFETY: the kernel writes no more than the size given.
        unsafe { ptrace(PTRACE_GET_SYSCALL_INFO, thread, size_of::<Info>(), (&raw mut info) as usize) }?;
        if Some(info.architecture) != machine::ARCHITECTURE {
            return Err(io::Error::other("its system calls are those of an unknown architecture"));
        }
        Ok(match info.moment {
            ENTRY => Self::Entry(Call { thread, number: info.value as c_long, arguments: info.arguments }),
            _ => Self::Exit(info.value.try_into().ok()),
        })
    }
}

impl Call {
    /// Skips the call, which fails with `errno`, or returns 0 if that is 0.
    pub(super) fn skip(&self, errno: c_int) -> io::Result<()> {
        machine::skip_call(self.thread, (errno.cast_unsigned() as usize).wrapping_neg())
    }

    /// The argument at `index`, where it is a descriptor or flags.
    #[expect(clippy::cast_possible_truncation, reason = "an `int` is the low half of its register")]
    pub(super) fn int(&self, index: usize) -> c_int {
        self.arguments[index] as c_int
    }

    pub(super) fn word(&self, index: usize) -> u64 {
        self.arguments[index]
    }

    pub(super) fn has_flag(&self, index: usize, flag: c_int) -> bool {
        self.int(index) & flag != 0
    }

    /// What the descriptor at `index` is open on: a path, or a text such as `socket:[7]`.
    pub(super) fn descriptor(&self, index: usize) -> io::Result<PathBuf> {
        fs::read_link(format!("/proc/{}/fd/{}", self.thread, self.int(index)))
    }

    /// The path at `index`, made absolute by the descriptor at `folder`, or else by the current directory.
    /// `None` if it is empty, which stands for that descriptor itself.
    pub(super) fn path(&self, folder: Option<usize>, index: usize) -> io::Result<Option<PathBuf>> {
        let (mut name, mut address) = (Vec::new(), self.arguments[index]);
        while address != 0 && name.len() < libc::PATH_MAX as usize {
            let block = self.memory(address, BLOCK - address % BLOCK)?;
            let end = memchr::memchr(0, &block);
            name.extend_from_slice(&block[..end.unwrap_or(block.len())]);
            address = if end.is_some() { 0 } else { address + block.len() as u64 };
        }
        (!name.is_empty()).then(|| self.absolute(folder, name)).transpose()
    }

    pub(super) fn absolute(&self, folder: Option<usize>, name: Vec<u8>) -> io::Result<PathBuf> {
        let name = PathBuf::from(OsString::from_vec(name));
        if name.is_relative() {
            return Ok(match folder.filter(|&index| self.int(index) != libc::AT_FDCWD) {
                Some(index) => self.descriptor(index)?.join(name),
                None => fs::read_link(format!("/proc/{}/cwd", self.thread))?.join(name),
            });
        }
        // To whoever follows the path, these would lead to its own process.
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "/fd")];
        let in_thread = own.iter().find_map(|(start, folder)| {
            name.strip_prefix(start).ok().map(|rest| PathBuf::from(format!("/proc/{}{folder}", self.thread)).join(rest))
        });
        Ok(in_thread.unwrap_or(name))
    }

    /// The bytes that the argument at `index` points to.
    pub(super) fn bytes(&self, index: usize, length: c_int) -> io::Result<Vec<u8>> {
        self.memory(self.arguments[index], u64::from(length.cast_unsigned()).min(BLOCK))
    }

    #[expect(clippy::cast_possible_truncation, reason = "the thread's addresses are as wide as ours")]
    pub(super) fn memory(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0_u8; length as usize];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: bytes.len() };
        // SAFETY: the kernel writes only to `bytes`, and no more than its length.
        let count =
            unsafe { libc::process_vm_readv(self.thread.cast_signed(), &raw const ours, 1, &raw const theirs, 1, 0) };
        bytes.truncate(count.try_into().map_err(|_| io::Error::last_os_error())?);
        Ok(bytes)
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use std::mem::offset_of;

    use libc::user_regs_struct;

    use super::{io, ptrace};

    pub(super) const ARCHITECTURE: Option<u32> = Some(0xC000_003E);

    pub(super) fn skip_call(thread: u32, result: usize) -> io::Result<()> {
        // SAFETY: the request takes an offset and a value, and no pointer.
        unsafe {
            ptrace(libc::PTRACE_POKEUSER, thread, offset_of!(user_regs_struct, orig_rax), usize::MAX)?;
            ptrace(libc::PTRACE_POKEUSER, thread, offset_of!(user_regs_struct, rax), result)
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use super::{c_int, io, ptrace};

    pub(super) const ARCHITECTURE: Option<u32> = Some(0xC000_00B7);

    const NT_PRSTATUS: usize = 1;
    const NT_ARM_SYSTEM_CALL: usize = 0x404;

    pub(super) fn skip_call(thread: u32, result: usize) -> io::Result<()> {
        let no_call: c_int = -1;
        set_first_register(thread, NT_ARM_SYSTEM_CALL, no_call)?;
        set_first_register(thread, NT_PRSTATUS, result)
    }

    fn set_first_register<T>(thread: u32, set: usize, mut value: T) -> io::Result<()> {
        let mut place = libc::iovec { iov_base: (&raw mut value).cast(), iov_len: size_of::<T>() };
        // SAFETY: `place` and the value that it points to outlive the call.
        unsafe { ptrace(libc::PTRACE_SETREGSET, thread, set, (&raw mut place) as usize) }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod machine {
    use super::io;

    pub(super) const ARCHITECTURE: Option<u32> = None;

    pub(super) fn skip_call(_: u32, _: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
