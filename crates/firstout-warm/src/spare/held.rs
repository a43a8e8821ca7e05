//! What a spare writes before it is claimed, read so that it never blocks and kept for its client.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use firstout_process::wait_readable;

use crate::Reason;
use crate::keeper::Streams;

/// For each stream. Past it, stderr loses its oldest bytes; stdout is protocol and cannot, so the spare ends.
const LIMIT_MIB: usize = 4;
const LIMIT: usize = LIMIT_MIB << 20;

pub(super) struct HeldOutput {
    streams: Streams,
    stdout: Held,
    stderr: Held,
}

#[derive(Default)]
struct Held {
    bytes: VecDeque<u8>,
    dropped: usize,
    ended: bool,
}

impl HeldOutput {
    pub(super) fn new(streams: Streams) -> Self {
        Self { streams, stdout: Held::default(), stderr: Held::default() }
    }

    pub(super) fn open_streams(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let both = [(&self.stdout, &self.streams.stdout), (&self.stderr, &self.streams.stderr)];
        both.into_iter().filter(|(held, _)| !held.ended).map(|(_, pipe)| pipe.as_fd())
    }

    pub(super) fn drain(&mut self) -> Result<(), Reason> {
        self.stdout.read_once(&self.streams.stdout)?;
        self.stderr.read_once(&self.streams.stderr)?;
        if self.stdout.dropped > 0 { Err(Reason::TooMuchOutput(LIMIT_MIB)) } else { Ok(()) }
    }

    pub(super) fn hand_over(mut self, shim: &UnixStream) -> io::Result<()> {
        let mut stderr = match self.stderr.dropped {
            0 => Vec::new(),
            dropped => format!("firstout warm: dropped the first {dropped} bytes of the spare's stderr\n").into_bytes(),
        };
        stderr.extend(self.stderr.bytes);
        self.streams.hand_over(shim, self.stdout.bytes.make_contiguous(), &stderr)
    }
}

impl Held {
    fn read_once(&mut self, mut pipe: &PipeReader) -> io::Result<()> {
        if self.ended || !wait_readable(&[pipe.as_fd()], Some(Instant::now())) {
            return Ok(());
        }
        let mut buffer = vec![0; 64 << 10];
        let count = pipe.read(&mut buffer)?;
        let excess = (self.bytes.len() + count).saturating_sub(LIMIT);
        self.bytes.drain(..excess);
        self.bytes.extend(&buffer[..count]);
        self.dropped += excess;
        self.ended = count == 0;
        Ok(())
    }
}
