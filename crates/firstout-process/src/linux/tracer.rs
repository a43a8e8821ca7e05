//! Stops a tree at each system call, and tells an observer what the call would do. Unlike a seccomp filter, it can be
//! taken off again.

mod act;
mod call;
mod files;
mod sockets;

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;

use libc::{c_int, c_long};

pub use self::act::{Act, Observer, SharedObserver, Use, Verdict};
use self::call::{Call, Stop};
use self::sockets::Sockets;
use super::check;

const OPTIONS: c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC;
const SYSTEM_CALL_STOP: c_int = libc::SIGTRAP | 0x80;

pub(super) struct Tracer {
    /// `None` once the tree is being released.
    observer: Option<SharedObserver>,
    /// Each thread, with what the observer has allowed it to do in the call that it is in.
    threads: HashMap<u32, Vec<Act>>,
    sockets: Sockets,
    fault: Option<io::Error>,
}

impl Tracer {
    /// For a forked child: it will stop at its `exec`, before the program's first instruction.
    pub(super) fn stop_at_exec() -> io::Result<()> {
        request(libc::PTRACE_TRACEME, 0, 0)
    }

    /// Takes over a child that has called [`Tracer::stop_at_exec`]. On an error the child has not run.
    pub(super) fn attach(child: u32, observer: SharedObserver) -> io::Result<Self> {
        // Only a seized thread can be interrupted, and so released at any time. The child stays stopped in between.
        wait_for_stop(child)?;
        check_program(child, &observer)?;
        request(libc::PTRACE_DETACH, child, libc::SIGSTOP)?;
        wait_for_stop(child)?;
        request(libc::PTRACE_SEIZE, child, OPTIONS)?;
        send(child, libc::SIGCONT);
        let threads = HashMap::from([(child, Vec::new())]);
        Ok(Self { observer: Some(observer), threads, sockets: Sockets::default(), fault: None })
    }

    /// Lets a stopped thread go on. `status` is what `waitid` said of it.
    pub(super) fn resume(&mut self, thread: u32, status: c_int) {
        let (signal, event) = (status & 0xFF, status >> 8);
        let arriving_signal = if event == 0 && signal != SYSTEM_CALL_STOP { signal } else { 0 };
        let Some(observer) = self.observer.clone() else {
            let _ = request(libc::PTRACE_DETACH, thread, arriving_signal);
            return self.forget(thread);
        };
        self.threads.entry(thread).or_default();
        let checked = match event {
            libc::PTRACE_EVENT_EXEC => check_program(thread, &observer),
            0 if signal == SYSTEM_CALL_STOP => self.check_call(thread, &observer),
            _ => Ok(()),
        };
        // A thread that was killed meanwhile makes no call.
        if let Some(fault) = checked.err().filter(|_| is_stopped(thread)) {
            send(thread, libc::SIGKILL);
            self.fault.get_or_insert(fault);
        }
        let is_job_stop = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
        let _ = request(if is_job_stop { libc::PTRACE_LISTEN } else { libc::PTRACE_SYSCALL }, thread, arriving_signal);
    }

    fn check_call(&mut self, thread: u32, observer: &SharedObserver) -> io::Result<()> {
        let call = match Stop::of(thread)? {
            Stop::Entry(call) => call,
            Stop::Exit(result) => {
                self.finish_call(thread, result);
                return Ok(());
            }
        };
        // A ring works on files without a system call. Programs do without one, as they must in most containers.
        if call.number == libc::SYS_io_uring_setup {
            return call.skip(libc::ENOSYS);
        }
        let acts = match self.acts_of(&call) {
            Ok(acts) => acts,
            // The call names a descriptor that is not open, or memory that is not there. The kernel would refuse it
            // too, unless another thread put that right just now, and then the call would go unseen.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return call.skip(libc::EBADF),
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => return call.skip(libc::EFAULT),
            Err(error) => return Err(io::Error::new(error.kind(), format!("a process hides its calls: {error}"))),
        };
        for act in acts {
            let verdict = observer.borrow_mut().before(&act);
            if let Verdict::Skip(errno) = verdict {
                self.finish_call(thread, None);
                return call.skip(errno);
            }
            self.threads.entry(thread).or_default().push(act);
        }
        Ok(())
    }

    fn acts_of(&mut self, call: &Call) -> io::Result<Vec<Act>> {
        match self.sockets.acts_of(call)? {
            Some(acts) => Ok(acts),
            None => files::acts_of(call),
        }
    }

    fn finish_call(&mut self, thread: u32, result: Option<u64>) {
        let (Some(acts), Some(observer)) = (self.threads.get_mut(&thread), &self.observer) else { return };
        for act in acts.drain(..) {
            observer.borrow_mut().after(&act, result);
        }
    }

    pub(super) fn forget(&mut self, thread: u32) {
        self.finish_call(thread, None);
        self.threads.remove(&thread);
    }

    /// Makes every thread stop. Each is detached when it is resumed, before it can make another call.
    pub(super) fn begin_release(&mut self) {
        self.observer = None;
        self.threads.retain(|&thread, _| request(libc::PTRACE_INTERRUPT, thread, 0).is_ok());
    }

    pub(super) fn is_observed(&self) -> bool {
        self.observer.is_some()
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

/// For a process that has loaded a program, and run none of it yet.
fn check_program(process: u32, observer: &SharedObserver) -> io::Result<()> {
    require_plain_program(process)?;
    for act in files::loaded_by(process)? {
        if observer.borrow_mut().before(&act) != Verdict::Allow {
            return Err(io::Error::other("it ran a program that it may not"));
        }
    }
    Ok(())
}

fn is_stopped(thread: u32) -> bool {
    request(libc::PTRACE_SETOPTIONS, thread, OPTIONS).is_ok()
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
