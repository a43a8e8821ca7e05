//! Lines for stderr. A thread writes them, so that a pipe that nobody reads cannot stop the daemon.

use std::io::Write;
use std::sync::OnceLock;

use tokio::sync::{mpsc, oneshot};

use crate::Token;

/// Lines beyond these are dropped while stderr is blocked.
const QUEUED_LINES: usize = 256;
const LINE_CHARACTERS: usize = 4096;
const NOISE_LINES: u64 = 5;
const NOISE_BYTES: usize = 1000;

enum Entry {
    Line(String),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Log {
    token: Token,
    writer: OnceLock<mpsc::Sender<Entry>>,
}

impl Log {
    pub(crate) fn new(token: Token) -> Self {
        Self { token, writer: OnceLock::new() }
    }

    /// Writes one line. Text from the agent cannot start another, or steer the terminal.
    pub(crate) fn line(&self, text: impl Into<String>) {
        let mut line = String::from("firstout serve: ");
        for character in self.token.redact(text.into()).chars().take(LINE_CHARACTERS) {
            if character.is_control() {
                line.extend(character.escape_default());
            } else {
                line.push(character);
            }
        }
        line.push('\n');
        let _ = self.writer.get_or_init(start_writer).try_send(Entry::Line(line));
    }

    /// Counts a line on the agent's stdout that is not ACP, and logs the first few.
    pub(crate) fn noise(&self, count: &mut u64, noise: &[u8]) {
        *count += 1;
        if *count <= NOISE_LINES {
            let mut text = self.token.redact_bytes(noise);
            text.truncate(text.floor_char_boundary(NOISE_BYTES));
            self.line(format!("not relayed from the agent's stdout: {text}"));
        }
    }

    pub(crate) async fn flush(&self) {
        if let Some(writer) = self.writer.get() {
            let (done, flushed) = oneshot::channel();
            let _ = writer.send(Entry::Flush(done)).await;
            let _ = flushed.await;
        }
    }
}

fn start_writer() -> mpsc::Sender<Entry> {
    let (sender, mut entries) = mpsc::channel(QUEUED_LINES);
    std::thread::spawn(move || {
        while let Some(entry) = entries.blocking_recv() {
            match entry {
                Entry::Line(line) => drop(std::io::stderr().write_all(line.as_bytes())),
                Entry::Flush(done) => drop(done),
            }
        }
    });
    sender
}
