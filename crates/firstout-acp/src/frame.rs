//! Splits a byte stream into lines.

use std::io;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The longest line that a reader accepts: twice the largest frames seen in the wild (30 MB images).
pub const MAX_FRAME_BYTES: usize = 64 << 20;

const READ_BYTES: usize = 64 << 10;

/// One line, without its line feed.
#[derive(Debug, Clone)]
pub struct Frame {
    pub read_at: Instant,
    pub bytes: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("a line is longer than the frame limit of {limit} bytes")]
    TooLong { limit: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub struct FrameReader<R> {
    source: R,
    buffer: BytesMut,
    /// Bytes of `buffer` known to hold no line feed, so that a long line is searched only once.
    searched: usize,
    read_at: Instant,
    limit: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R) -> Self {
        Self::with_limit(source, MAX_FRAME_BYTES)
    }

    pub fn with_limit(source: R, limit: usize) -> Self {
        Self { source, buffer: BytesMut::new(), searched: 0, read_at: Instant::now(), limit }
    }

    /// The next line that is not blank, or `None` at the end of the stream. Cancel safe.
    pub async fn next(&mut self) -> Result<Option<Frame>, ReadError> {
        loop {
            let end = memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at);
            if end.unwrap_or(self.buffer.len()) > self.limit {
                return Err(ReadError::TooLong { limit: self.limit });
            }
            if let Some(end) = end {
                match self.take(end + 1, end) {
                    Some(frame) => return Ok(Some(frame)),
                    None => continue,
                }
            }
            self.searched = self.buffer.len();
            self.buffer.reserve(READ_BYTES);
            if self.source.read_buf(&mut self.buffer).await? == 0 {
                return Ok(self.take(self.searched, self.searched));
            }
            self.read_at = Instant::now();
        }
    }

    /// The stream itself, for a caller that must keep draining it after an error.
    pub fn into_inner(self) -> R {
        self.source
    }

    fn take(&mut self, consumed: usize, length: usize) -> Option<Frame> {
        let mut bytes = self.buffer.split_to(consumed).freeze();
        bytes.truncate(length);
        self.searched = 0;
        if consumed > 4 * READ_BYTES {
            // Lets go of the large allocation, which the buffer would otherwise keep for good.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        (!bytes.trim_ascii().is_empty()).then_some(Frame { read_at: self.read_at, bytes })
    }
}

/// Writes a line made by [`crate::encode`], and returns once all of it is with the operating system.
pub async fn write_frame(sink: &mut (impl AsyncWrite + Unpin), line: &[u8]) -> io::Result<()> {
    sink.write_all(line).await?;
    sink.flush().await
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Reads `input` through a pipe that delivers at most `chunk` bytes a read.
    fn lines(input: Vec<u8>, chunk: usize, limit: usize) -> Result<Vec<Vec<u8>>, ReadError> {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let (mut sink, source) = tokio::io::duplex(chunk);
            tokio::spawn(async move { sink.write_all(&input).await });
            let mut reader = FrameReader::with_limit(source, limit);
            let mut lines = Vec::new();
            while let Some(frame) = reader.next().await? {
                lines.push(frame.bytes.to_vec());
            }
            Ok(lines)
        })
    }

    #[test]
    fn skips_blank_lines_and_keeps_an_unterminated_last_one() {
        assert_eq!(lines(b"a\n\r\n\n b".to_vec(), 3, 10).unwrap(), [&b"a"[..], b" b"]);
    }

    #[test]
    fn the_limit_is_exact() {
        assert!(lines(b"12345\n".to_vec(), 64, 5).is_ok());
        assert!(matches!(lines(b"123456\n".to_vec(), 64, 5), Err(ReadError::TooLong { limit: 5 })));
    }

    #[tokio::test]
    async fn an_endless_line_meets_the_limit() {
        let mut reader = FrameReader::with_limit(tokio::io::repeat(b'x'), 1 << 20);
        assert!(matches!(reader.next().await, Err(ReadError::TooLong { .. })));
        assert!(reader.buffer.capacity() <= 4 << 20);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn chunking_changes_nothing(
            input in prop::collection::vec(prop_oneof![Just(b'\n'), Just(b'\r'), any::<u8>()], 0..200),
            chunk in 1..40_usize,
        ) {
            let expected: Vec<_> =
                input.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).collect();
            prop_assert_eq!(lines(input.clone(), chunk, 1000).unwrap(), expected);
        }
    }
}
