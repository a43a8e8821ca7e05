//! The system call that a stopped thread is about to make.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_int, c_long};

use super::ptrace;

const PTRACE_GET_SYSCALL_INFO: c_int = 0x420E;
const ENTRY: u8 = 1;

/// The kernel's `ptrace_syscall_info`, as it is at an entry.
#[repr(C)]
#[derive(Default)]
struct Info {
    moment: u8,
    architecture: u32,
    pointers: [u64; 2],
    number: i64,
    arguments: [u64; 6],
}

pub(super) struct Call {
    thread: u32,
    info: Info,
}

impl Call {
    /// `None` if the thread is returning from a call.
    pub(super) fn entered_by(thread: u32) -> io::Result<Option<Self>> {
        let mut info = Info::default();
        // SAFETY: the kernel writes no more than the size given.
        unsafe { ptrace(PTRACE_GET_SYSCALL_INFO, thread, size_of::<Info>(), (&raw mut info) as usize) }?;
        if Some(info.architecture) != machine::ARCHITECTURE {
            return Err(io::Error::other("its system calls are those of an unknown architecture"));
        }
        Ok((info.moment == ENTRY).then_some(Self { thread, info }))
    }

    pub(super) fn opens_ring(&self) -> bool {
        self.is(libc::SYS_io_uring_setup)
    }

    /// The absolute path that the call would delete, with links as the thread named them.
    #[expect(clippy::cast_possible_truncation, reason = "a descriptor is the low half of its register")]
    pub(super) fn deleted_path(&self) -> io::Result<Option<PathBuf>> {
        let [first, second, ..] = self.info.arguments;
        if self.is(libc::SYS_unlinkat) {
            self.path(first as c_int, second).map(Some)
        } else if machine::OLDER_DELETIONS.iter().any(|&number| self.is(number)) {
            self.path(libc::AT_FDCWD, first).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Skips the call, which returns `errno`.
    pub(super) fn fail_with(&self, errno: c_int) -> io::Result<()> {
        machine::skip_call(self.thread, (errno.cast_unsigned() as usize).wrapping_neg())
    }

    fn is(&self, number: c_long) -> bool {
        i128::from(self.info.number) == i128::from(number)
    }

    fn path(&self, folder: c_int, address: u64) -> io::Result<PathBuf> {
        let process = PathBuf::from(format!("/proc/{}", self.thread));
        let mut bytes = [0; libc::PATH_MAX as usize + 1];
        File::open(process.join("mem"))?.read_at(&mut bytes[..libc::PATH_MAX as usize], address)?;
        let name = CStr::from_bytes_until_nul(&bytes).map_err(io::Error::other)?;
        let name = Path::new(OsStr::from_bytes(name.to_bytes()));
        if name.is_absolute() {
            return Ok(name.into());
        }
        let base = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
        Ok(fs::read_link(process.join(base))?.join(name))
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use std::mem::offset_of;

    use libc::user_regs_struct;

    use super::{c_long, io, ptrace};

    pub(super) const ARCHITECTURE: Option<u32> = Some(0xC000_003E);
    pub(super) const OLDER_DELETIONS: &[c_long] = &[libc::SYS_unlink, libc::SYS_rmdir];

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
    use super::{c_int, c_long, io, ptrace};

    pub(super) const ARCHITECTURE: Option<u32> = Some(0xC000_00B7);
    pub(super) const OLDER_DELETIONS: &[c_long] = &[];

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
    use super::{c_long, io};

    pub(super) const ARCHITECTURE: Option<u32> = None;
    pub(super) const OLDER_DELETIONS: &[c_long] = &[];

    pub(super) fn skip_call(_: u32, _: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
