//! Times, frames and files as the profilers give them.

use std::path::PathBuf;
use std::time::Duration;

use firstout_results::functions::{Frame, FrameKind};
use percent_encoding::percent_decode_str;

pub(super) const NODE_PRELOAD: &str = "firstout-profiler.cjs";

/// The spawn on the monotonic clock, by which every profiler stamps its samples.
#[derive(Clone, Copy, Default)]
pub(super) struct Spawn(pub(super) Duration);

impl Spawn {
    pub(super) fn ms_until(self, microseconds: f64) -> f64 {
        microseconds / 1e3 - self.0.as_secs_f64() * 1e3
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct RawFrame {
    pub(super) name: String,
    /// A path or a URL. Empty for a built-in.
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) column: usize,
}

pub(super) fn local_path(file: &str) -> Option<PathBuf> {
    match file.strip_prefix("file://") {
        Some(url) => Some(percent_decode_str(url.split(['?', '#']).next()?).decode_utf8_lossy().into_owned().into()),
        None => file.starts_with('/').then(|| file.into()),
    }
}

pub(super) fn loader() -> Frame {
    Frame::new(FrameKind::Loader, "loading modules".into())
}
