//! One sample: a fresh process tree from spawn to verified end.

mod conversation;
mod lifecycle;
mod tree;

use std::time::Duration;

use firstout_results::{ProcessRun, Protocol};
pub(crate) use lifecycle::Launcher;
pub(crate) use tree::resources;

use crate::Subject;
use crate::clock::Clock;

#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) protocol: &'a Protocol,
    pub(crate) script: Script,
}

/// What is done with the process once it has started.
#[derive(Clone, Copy)]
pub(crate) enum Script {
    /// One turn in each of so many sessions.
    Turns { sessions: usize },
    /// Two turns, which one unchanged ACP child must serve.
    ColdAndWarm,
    /// No prompt: memory is read with each of these numbers of sessions.
    Idle { session_counts: [usize; 3], settle: Duration },
}

/// Where a sample stands in its plan.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot<'a> {
    pub(crate) variant: &'a str,
    pub(crate) measured: bool,
    pub(crate) index: usize,
    pub(crate) pair_index: Option<usize>,
    pub(crate) position: Option<usize>,
}

/// Watches a sample from outside. The plain measuring commands pass `()`, which keeps them quiet.
pub(crate) trait Observer {
    /// Sent as `_meta` of `initialize`.
    fn initialize_meta(&self) -> Option<serde_json::Value> {
        None
    }

    /// The target is about to be spawned, as a child of this process.
    fn prepared(&mut self, _keeper_pid: u32) {}

    /// The conversation is over, and the tree not yet stopped. The result is that of `initialize`.
    fn finished(&mut self, _clock: Clock, _initialize_result: Option<&str>) {}
}

impl Observer for () {}

impl Slot<'_> {
    pub(crate) fn blank_run(self, subject: &Subject) -> ProcessRun {
        ProcessRun {
            variant: self.variant.into(),
            transport: subject.variant.transport,
            sample_index: self.index,
            pair_index: self.pair_index,
            order_position: self.position,
            measured: self.measured,
            ..ProcessRun::default()
        }
    }
}
