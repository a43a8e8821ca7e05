//! What a spare writes before it is claimed, read so that it never blocks and kept for its client.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use firstout_process::{Streams, wait_readable};

use crate::Reason;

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
        let both = [&self.stdout, &self.stderr].into_iter().zip(&self.streams.outputs);
        both.filter(|(held, _)| !held.ended).map(|(_, (pipe, _))| pipe.as_fd())
    }

    pub(super) fn drain(&mut self) -> Result<(), Reason> {
        self.stdout.read_once(&self.streams.outputs[0].0)?;
        self.stderr.read_once(&self.streams.outputs[1].0)?;
        if self.stdout.dropped > 0 { Err(Reason::TooMuchOutput(LIMIT_MIB)) } else { Ok(()) }
    }

    pub(super) fn stdout(&mut self) -> &[u8] {
        self.stdout.bytes.make_contiguous()
    }

    /// Never blocks, since a traced agent reads only while its keeper attends to it.
    pub(super) fn send(&self, line: &[u8]) -> Result<(), Reason> {
        let written = rustix::io::ioctl_fionbio(&self.streams.stdin, true)
            .and_then(|()| rustix::io::write(&self.streams.stdin, line));
        if written == Ok(line.len()) { Ok(()) } else { Err(Reason::NoSession("the agent takes no input".into())) }
    }

    pub(super) fn into_streams(mut self) -> Streams {
        let mut stderr = match self.stderr.dropped {
            0 => Vec::new(),
            dropped => format!("firstout warm: dropped the first {dropped} bytes of the spare's stderr\n").into_bytes(),
        };
        stderr.extend(self.stderr.bytes);
        (self.streams.outputs[0].1, self.streams.outputs[1].1) = (self.stdout.bytes.into(), stderr);
        self.streams
    }
}

impl Held {
    fn read_once(&mut self, pipe: &OwnedFd) -> io::Result<()> {
        if self.ended || !wait_readable(&[pipe.as_fd()], Some(Instant::now())) {
            return Ok(());
        }
        let mut buffer = vec![0; 64 << 10];
        let count = rustix::io::read(pipe, &mut buffer)?;
        let excess = (self.bytes.len() + count).saturating_sub(LIMIT);
        self.bytes.drain(..excess);
        self.bytes.extend(&buffer[..count]);
        self.dropped += excess;
        self.ended = count == 0;
        Ok(())
    }
}
