//! The fake Provider: a loopback server that speaks four model APIs, for measurements and for tests.
//!
//! It answers every request properly, since an error would start a storm of retries. Its [`Observer`] says which
//! requests get the answer; the others get a text that cannot pass for it.

mod encoding;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod instance;
mod reply;
mod request;
mod server;
mod sleep;

use std::io;
use std::time::{Duration, Instant};

pub use request::Request;
pub use server::Server;
pub use sleep::sleep_precisely_until;

#[derive(Debug, Clone)]
pub struct Config {
    /// The one model that it lists.
    pub model: String,
    pub answer: String,
    /// From a request's last byte to the first word.
    pub delay: Duration,
    /// Between the words.
    pub pace: Duration,
    pub max_body_bytes: usize,
}

/// Called on the server's thread.
pub trait Observer: Clone + Send + Sync + 'static {
    /// Names a request between [`Observer::admit`] and [`Observer::mark_ready`].
    type Entry: Send;

    /// Also returns whether the request gets the answer.
    fn admit(&self, request: &Request, arrival: Instant) -> (Self::Entry, bool);

    /// Called before the first byte of the response, so that whatever it causes finds a stamp in place.
    fn mark_ready(&self, _entry: Self::Entry) {}

    fn fail(&self, fault: Fault);
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the fake Provider stopped: {0}")]
    Stopped(io::Error),
    #[error("a Provider request is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("a Provider request is not compressed as its Content-Encoding says")]
    Damaged,
    #[error("a Provider request has a Content-Encoding other than gzip, deflate, br and zstd")]
    UnknownEncoding,
}
