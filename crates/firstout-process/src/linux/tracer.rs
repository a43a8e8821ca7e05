//! Stops a tree at each system call, to refuse some deletions. Unlike a seccomp filter, it can be taken off again.

mod call;

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::{c_int, c_long};

use self::call::Call;
use super::check;

const OPTIONS: c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC;
const SYSTEM_CALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// Says whether the tree may delete the file or folder at an absolute path.
pub type MayDelete = Box<dyn Fn(&Path) -> bool>;

pub(super) struct Tracer {
    /// `None` once the tree is being released.
    may_delete: Option<MayDelete>,
    threads: HashSet<u32>,
    fault: Option<io::Error>,
}

impl Tracer {
    /// For a forked child: it will stop at its `exec`, before the program's first instruction.
    pub(super) fn stop_at_exec() -> io::Result<()> {
        request(libc::PTRACE_TRACEME, 0, 0)
    }

    /// Takes over a child that has called [`Tracer::stop_at_exec`]. On an error the child has not run.
    pub(super) fn attach(child: u32, may_delete: MayDelete) -> io::Result<Self> {
        // Only a seized thread can be interrupted, and so released at any time. The child stays stopped in between.
        wait_for_stop(child)?;
        require_plain_program(child)?;
        request(libc::PTRACE_DETACH, child, libc::SIGSTOP)?;
        wait_for_stop(child)?;
        request(libc::PTRACE_SEIZE, child, OPTIONS)?;
        send(child, libc::SIGCONT);
        Ok(Self { may_delete: Some(may_delete), threads: HashSet::from([child]), fault: None })
    }

    /// Lets a stopped thread go on. `status` is what `waitid` said of it.
    pub(super) fn resume(&mut self, thread: u32, status: c_int) {
        let (signal, event) = (status & 0xFF, status >> 8);
        let arriving_signal = if event == 0 && signal != SYSTEM_CALL_STOP { signal } else { 0 };
        let Some(may_delete) = &self.may_delete else {
            let _ = request(libc::PTRACE_DETACH, thread, arriving_signal);
            return self.forget(thread);
        };
        self.threads.insert(thread);
        let checked = match event {
            libc::PTRACE_EVENT_EXEC => require_plain_program(thread),
            0 if signal == SYSTEM_CALL_STOP => check_call(thread, may_delete),
            _ => Ok(()),
        };
        // A thread that was killed meanwhile makes no call.
        if let Some(fault) = checked.err().filter(|error| error.raw_os_error() != Some(libc::ESRCH)) {
            send(thread, libc::SIGKILL);
            self.fault.get_or_insert(fault);
        }
        let is_job_stop = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
        let _ = request(if is_job_stop { libc::PTRACE_LISTEN } else { libc::PTRACE_SYSCALL }, thread, arriving_signal);
    }

    pub(super) fn forget(&mut self, thread: u32) {
        self.threads.remove(&thread);
    }

    /// Makes every thread stop. Each is detached when it is resumed, before it can make another call.
    pub(super) fn begin_release(&mut self) {
        self.may_delete = None;
        self.threads.retain(|&thread| request(libc::PTRACE_INTERRUPT, thread, 0).is_ok());
    }

    pub(super) fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub(super) fn fault(&self) -> Option<&io::Error> {
        self.fault.as_ref()
    }
}

impl std::fmt::Debug for Tracer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Tracer").field("threads", &self.threads).finish_non_exhaustive()
    }
}

fn check_call(thread: u32, may_delete: &MayDelete) -> io::Result<()> {
    let Some(call) = Call::entered_by(thread)? else { return Ok(()) };
    // A ring deletes without a system call. Programs do without one, as they must in most containers.
    if call.opens_ring() {
        return call.fail_with(libc::ENOSYS);
    }
    let path = match call.deleted_path() {
        // The descriptor that the path starts from is not open.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return call.fail_with(libc::EBADF),
        path => path?,
    };
    let Some(path) = path else { return Ok(()) };
    let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    if may_delete(&path) && real().is_none_or(|real| may_delete(&real)) {
        return Ok(());
    }
    // Cleanup code takes this for a file that someone else has deleted, and goes on without a word.
    call.fail_with(libc::ENOENT)
}

/// A traced program gains no privilege, and would go on without it after its release.
fn require_plain_program(process: u32) -> io::Result<()> {
    let program = format!("/proc/{process}/exe");
    let has_capabilities = rustix::fs::getxattr(&program, "security.capability", &mut [0_u8; 64]).is_ok();
    if has_capabilities || std::fs::metadata(&program)?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        return Err(io::Error::other("it ran a set-uid program"));
    }
    Ok(())
}

/// Leaves a child that has ended for its owner to reap.
fn wait_for_stop(child: u32) -> io::Result<()> {
    // SAFETY: all zeroes are a valid `siginfo_t`, which outlives the call.
    let code = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        check(libc::waitid(libc::P_PID, child, &raw mut info, libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT))?;
        info.si_code
    };
    let has_stopped = matches!(code, libc::CLD_TRAPPED | libc::CLD_STOPPED);
    if has_stopped { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
}

/// The id of a child or a traced thread is not reused until this process has reaped it.
fn send(thread: u32, signal: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(thread.cast_signed(), signal) };
}

fn request(kind: impl Into<c_long>, thread: u32, data: c_int) -> io::Result<()> {
    // SAFETY: none of the requests made here takes a pointer.
    unsafe { ptrace(kind, thread, 0, data.cast_unsigned() as usize) }
}

/// # Safety
///
/// Where `kind` takes `data` for a pointer, it must be valid for what the kernel reads or writes there.
unsafe fn ptrace(kind: impl Into<c_long>, thread: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller answers for `data`.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, kind.into(), thread as usize, address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
