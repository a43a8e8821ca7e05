//! Carries frames on two threads of their own.
//!
//! Blocking calls work on whatever a client hands over (pipe, socket, file or terminal), and leave the flags of
//! descriptors that it may share with others alone.

use std::io::{self, Read, Write};
use std::thread;

use firstout_acp::{Frame, FrameReader, ReadError};
use futures_util::FutureExt;
use futures_util::io::AllowStdIo;
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::FuturesAsyncReadCompatExt;

/// Lines that may wait for a slow client. Past this, reading from the Provider pauses.
const QUEUED_LINES: usize = 64;

pub(crate) type Input = mpsc::Receiver<Result<Frame, ReadError>>;

/// Resolves once a line is with the operating system, and fails if it never will be.
pub(crate) type Written = oneshot::Receiver<()>;

#[derive(Clone)]
pub(crate) struct Output(mpsc::Sender<(Vec<u8>, oneshot::Sender<()>)>);

impl Output {
    /// Queues a line behind all earlier ones.
    pub(crate) async fn send(&self, line: Vec<u8>) {
        drop(self.send_observed(line).await);
    }

    pub(crate) async fn send_observed(&self, line: Vec<u8>) -> Written {
        let (acknowledge, written) = oneshot::channel();
        // A closed output ends the server, which watches for it.
        let _ = self.0.send((line, acknowledge)).await;
        written
    }

    /// Waits for everything queued so far.
    pub(crate) async fn flush(&self) {
        let _ = self.send_observed(Vec::new()).await.await;
    }

    pub(crate) async fn closed(&self) {
        self.0.closed().await;
    }
}

pub(crate) fn open(
    source: impl Read + Send + 'static,
    mut sink: impl Write + Send + 'static,
) -> io::Result<(Input, Output)> {
    let (frames, input) = mpsc::channel(1);
    thread::Builder::new().name("acp-read".into()).spawn(move || {
        let mut reader = FrameReader::new(AllowStdIo::new(source).compat());
        // The reads block, so the future is ready when first polled.
        while let Some(read) = reader.next().now_or_never().and_then(Result::transpose) {
            let failed = read.is_err();
            if frames.blocking_send(read).is_err() || failed {
                break;
            }
        }
    })?;

    let (output, mut lines) = mpsc::channel::<(Vec<u8>, oneshot::Sender<()>)>(QUEUED_LINES);
    thread::Builder::new().name("acp-write".into()).spawn(move || {
        while let Some((line, acknowledge)) = lines.blocking_recv() {
            if sink.write_all(&line).and_then(|()| sink.flush()).is_err() {
                break;
            }
            let _ = acknowledge.send(());
        }
    })?;
    Ok((input, Output(output)))
}
