//! Reads and writes that never block. The client's descriptors may be shared with it, so their modes are left alone.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::pipe::PIPE_BUF;

use crate::protocol::Outbox;

/// What a source holds that `poll` has called readable. Empty at its end, and `None` if there is nothing after all.
pub(super) fn read<'a>(source: BorrowedFd<'_>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    match rustix::io::read(source, &mut *buffer) {
        Ok(count) => Some(&buffer[..count]),
        Err(Errno::AGAIN | Errno::INTR) => None,
        Err(_) => Some(&[]),
    }
}

/// The same for one of the server's streams, which is closed at its end.
pub(super) fn read_or_close<'a>(source: &mut Option<OwnedFd>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let bytes = read(source.as_ref()?.as_fd(), buffer)?;
    source.take_if(|_| bytes.is_empty());
    Some(bytes)
}

/// Writes to one of the client's streams as much as it takes now. False if its reader is gone.
pub(super) fn flush_to_client(outbox: &mut Outbox, sink: BorrowedFd<'_>) -> bool {
    flush(outbox, |bytes| match rustix::net::send(sink, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
        Err(Errno::NOTSOCK) => {
            // A pipe that `poll` calls writable takes this much without blocking.
            let has_room = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], Some(&Timespec::default()))? > 0;
            if has_room { rustix::io::write(sink, &bytes[..bytes.len().min(PIPE_BUF)]) } else { Err(Errno::AGAIN) }
        }
        sent => sent,
    })
}

/// Writes until `write` would block. If the reader is gone, the bytes are dropped and the result is false.
pub(super) fn flush(outbox: &mut Outbox, write: impl Fn(&[u8]) -> Result<usize, Errno>) -> bool {
    while !outbox.unwritten().is_empty() {
        match write(outbox.unwritten()) {
            Ok(count) => outbox.advance(count),
            Err(Errno::AGAIN | Errno::INTR) => break,
            Err(_) => {
                outbox.advance(outbox.unwritten().len());
                return false;
            }
        }
    }
    true
}

/// Shows the client that the server has closed its output.
pub(super) fn close_stdout() {
    if let Ok(null) = File::create("/dev/null") {
        let _ = rustix::stdio::dup2_stdout(null);
    }
}
