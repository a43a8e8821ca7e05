//! The client's three streams. They are shared with it, so their modes are left alone.

use std::fs::File;
use std::os::fd::BorrowedFd;

use firstout_process::wait_readable;
use rustix::io::Errno;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standard {
    Input,
    Output,
    Error,
}

impl Standard {
    pub(super) fn descriptor(self) -> BorrowedFd<'static> {
        match self {
            Self::Input => rustix::stdio::stdin(),
            Self::Output => rustix::stdio::stdout(),
            Self::Error => rustix::stdio::stderr(),
        }
    }

    /// Shows the client that the agent has closed this stream.
    pub(super) fn close(self) {
        let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
        let _ = match self {
            Self::Input => rustix::stdio::dup2_stdin(null),
            Self::Output => rustix::stdio::dup2_stdout(null),
            Self::Error => rustix::stdio::dup2_stderr(null),
        };
    }
}

/// `None` at the end of the stream.
pub(super) fn read<'a>(source: BorrowedFd<'_>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    loop {
        match rustix::io::read(source, &mut *buffer) {
            Ok(count @ 1..) => return Some(&buffer[..count]),
            Err(Errno::AGAIN | Errno::INTR) => drop(wait_readable(&[source], None)),
            Ok(0) | Err(_) => return None,
        }
    }
}

/// False if the reader is gone.
pub(super) fn write_all(sink: BorrowedFd<'_>, mut bytes: &[u8], mut wait_for_room: impl FnMut()) -> bool {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => wait_for_room(),
            Err(_) => return false,
        }
    }
    true
}
