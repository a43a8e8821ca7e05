//! The end of a stream, in bounded memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt};

/// The last bytes written to it. Clones share one buffer.
#[derive(Debug, Clone)]
pub struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    limit: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Arc::default(), limit }
    }

    pub fn push(&self, more: &[u8]) {
        let more = &more[more.len().saturating_sub(self.limit)..];
        let mut bytes = self.bytes.lock().expect("no panic under this lock");
        let excess = (bytes.len() + more.len()).saturating_sub(self.limit);
        bytes.drain(..excess);
        bytes.extend(more);
    }

    /// Reads `source` to its end, so that its writer never blocks.
    pub async fn drain(self, mut source: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = source.read(&mut buffer).await {
            self.push(&buffer[..count]);
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes.lock().expect("no panic under this lock").iter().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_the_end() {
        let tail = Tail::new(4);
        tail.push(b"abc");
        tail.push(b"de");
        assert_eq!(tail.bytes(), b"bcde");
        tail.push(b"0123456789");
        assert_eq!(tail.bytes(), b"6789");
    }
}
