//! What a target prints on stdout that is no part of its protocol.

use std::sync::{Arc, Mutex};

use firstout_process::Tail;

/// Enough of the first line to mask any credential before a report shortens it.
const FIRST_LINE_BYTES: usize = 64 << 10;

/// Clones share one record.
#[derive(Clone)]
pub(crate) struct Noise {
    pub(crate) tail: Tail,
    lines: Arc<Mutex<(usize, Option<String>)>>,
}

impl Noise {
    pub(crate) fn new(tail: Tail) -> Self {
        Self { tail, lines: Arc::default() }
    }

    pub(super) fn record(&self, line: &[u8]) {
        self.tail.push(line);
        self.tail.push(b"\n");
        let (count, first) = &mut *self.lines.lock().expect("no panic under this lock");
        *count += 1;
        first.get_or_insert_with(|| String::from_utf8_lossy(&line[..line.len().min(FIRST_LINE_BYTES)]).trim().into());
    }

    /// How many lines, and the first of them.
    pub(crate) fn lines(&self) -> (usize, Option<String>) {
        self.lines.lock().expect("no panic under this lock").clone()
    }
}
