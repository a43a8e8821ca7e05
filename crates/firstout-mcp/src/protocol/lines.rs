//! Cuts a stream into lines, and joins what is passed on with what the shim says itself.

/// A longer line is passed on in parts, unread.
const MAX_LINE_BYTES: usize = 64 << 20;
/// What an empty buffer may keep allocated.
const KEPT_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    /// With its line break, unless it is the last of the stream.
    Line(&'a [u8]),
    Part(&'a [u8]),
}

#[derive(Debug)]
pub(super) struct Splitter {
    limit: usize,
    held: Vec<u8>,
    is_in_long_line: bool,
}

impl Default for Splitter {
    fn default() -> Self {
        Self { limit: MAX_LINE_BYTES, held: Vec::new(), is_in_long_line: false }
    }
}

impl Splitter {
    /// No bytes mean the end of the stream.
    pub(super) fn split(&mut self, mut bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        if bytes.is_empty() && !self.held.is_empty() {
            take(Piece::Line(&std::mem::take(&mut self.held)));
        }
        while !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes).map(|at| at + 1);
            let (head, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            bytes = rest;
            if self.is_in_long_line {
                self.is_in_long_line = end.is_none();
                take(Piece::Part(head));
            } else if end.is_some() && self.held.is_empty() {
                take(Piece::Line(head));
            } else {
                self.held.extend_from_slice(head);
                if end.is_some() {
                    take(Piece::Line(&std::mem::take(&mut self.held)));
                } else if self.held.len() > self.limit {
                    self.is_in_long_line = true;
                    take(Piece::Part(&std::mem::take(&mut self.held)));
                }
            }
        }
    }
}

/// Bytes that wait to be written to one stream.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    /// The shim's own lines, while a line that is being passed on has not ended.
    postponed: Option<Vec<u8>>,
}

impl Outbox {
    /// Adds the other side's bytes.
    pub(crate) fn pass(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if bytes.ends_with(b"\n") {
            self.bytes.extend(self.postponed.take().unwrap_or_default());
        } else if !bytes.is_empty() {
            self.postponed.get_or_insert_default();
        }
    }

    /// Adds a whole line of the shim's own.
    pub(super) fn say(&mut self, line: &[u8]) {
        self.postponed.as_mut().unwrap_or(&mut self.bytes).extend_from_slice(line);
    }

    /// Ends a line that its writer never will.
    pub(super) fn end_line(&mut self) {
        if self.postponed.is_some() {
            self.pass(b"\n");
        }
    }

    pub(crate) fn unwritten(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    pub(crate) fn advance(&mut self, count: usize) {
        self.written += count;
        if self.written >= self.unwritten().len() {
            self.bytes.drain(..self.written);
            self.written = 0;
        }
        if self.bytes.is_empty() {
            self.bytes.shrink_to(KEPT_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::seeded;

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn own_lines_never_land_inside_a_passed_one(text in "([ab]{0,12}\n){0,8}", size in 1_usize..9) {
            let (mut splitter, mut outbox) = (Splitter { limit: 5, ..Splitter::default() }, Outbox::default());
            let mut out = Vec::new();
            for chunk in text.as_bytes().chunks(size) {
                splitter.split(chunk, |(Piece::Line(bytes) | Piece::Part(bytes))| outbox.pass(bytes));
                prop_assert!(splitter.held.len() <= 5);
                outbox.say(b"own\n");
                let count = outbox.unwritten().len().min(3);
                out.extend_from_slice(&outbox.unwritten()[..count]);
                outbox.advance(count);
            }
            let out = String::from_utf8([&out, outbox.unwritten()].concat()).unwrap();
            let (own, passed): (Vec<_>, Vec<_>) = out.split_inclusive('\n').partition(|line| *line == "own\n");
            prop_assert_eq!((own.len(), passed.concat()), (text.len().div_ceil(size), text));
        }
    }
}
