//! One sample: a fresh process tree from spawn to verified end.

mod conversation;
mod lifecycle;
mod tree;

use std::io;
use std::time::Duration;

use firstout_process::{Launch, Scratch};
use firstout_results::{Credentials, Protocol, Sample};
pub(crate) use tree::resources;

use crate::clock::{Clock, Listener};
use crate::interrupts::Interrupts;
use crate::provider::Ledger;
use crate::sandbox::Sandbox;
use crate::user_setup::OwnSpec;
use crate::{RealAccess, ResolvedTarget};

/// How each sample of one arm is taken. The protocol says what it finds in its folders.
pub(crate) struct SampleSpec {
    pub(crate) target: ResolvedTarget,
    pub(crate) protocol: Protocol,
    pub(crate) script: Script,
    /// Whether the command is `firstout warm`, whose measured launches must be hits.
    pub(crate) uses_spare: bool,
    /// That spare has its session too.
    pub(crate) makes_session: bool,
    /// Before a second held thread, for servers that are still starting.
    pub(crate) thread_pause: std::time::Duration,
    /// The user's own set-up, in place of the target's empty folders.
    pub(crate) own: Option<OwnSpec>,
}

impl SampleSpec {
    pub(crate) fn new(target: ResolvedTarget, protocol: &Protocol, script: Script) -> Self {
        Self {
            target,
            protocol: protocol.clone(),
            script,
            uses_spare: false,
            makes_session: false,
            thread_pause: std::time::Duration::ZERO,
            own: None,
        }
    }
}

/// What every sample of a run shares.
#[derive(Clone, Copy)]
pub(crate) struct RunResources<'a> {
    pub(crate) scratch: &'a Scratch,
    pub(crate) interrupts: &'a Interrupts,
    pub(crate) credentials: &'a Credentials,
    pub(crate) real: Option<&'a RealAccess>,
}

/// All that one launch needs. A sandbox may be launched in more than once.
pub(crate) struct Launcher<'a> {
    pub(crate) spec: &'a SampleSpec,
    pub(crate) sandbox: &'a Sandbox,
    /// `None` with a real Provider.
    pub(crate) ledger: Option<&'a Ledger>,
    /// One for each turn.
    pub(crate) prompts: &'a [String],
    pub(crate) shared: RunResources<'a>,
}

/// What is done with the process once it has started.
#[derive(Clone, Copy)]
pub(crate) enum Script {
    /// One turn in each of so many sessions.
    Turns { sessions: usize },
    /// As `Turns`, but each is left at its first output, and the tree is then killed, so nothing that follows a turn runs.
    Held { sessions: usize },
    /// Two turns, which one unchanged ACP child must serve.
    ColdAndWarm,
    /// No prompt: memory is read with each of these numbers of sessions.
    Idle { session_counts: [usize; 3], settle: Duration },
}

impl Script {
    pub(crate) fn turns(self) -> usize {
        match self {
            Self::Turns { sessions } | Self::Held { sessions } => sessions,
            Self::ColdAndWarm => 2,
            Self::Idle { .. } => 0,
        }
    }

    fn is_held(self) -> bool {
        matches!(self, Self::Held { .. })
    }
}

/// Watches a sample from outside, on the sample's thread. The plain measuring commands pass `()`, which keeps them quiet.
pub(crate) trait Probe: Send {
    /// Sent as `_meta` of `initialize`.
    fn initialize_meta(&self) -> Option<serde_json::Value> {
        None
    }

    /// The sample's folders are ready.
    fn populated(&mut self, _sandbox: &Sandbox) {}

    fn change_launch(&mut self, _launch: &mut Launch) -> io::Result<()> {
        Ok(())
    }

    /// The keeper is about to be started, and the target inherits from it.
    fn before_keeper(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The clock starts, and the keeper spawns the target, when this returns.
    fn prepared(&mut self, _keeper_pid: u32) -> io::Result<Option<Listener>> {
        Ok(None)
    }

    /// The conversation is over, and the tree not yet stopped. The result is that of `initialize`.
    fn finished(&mut self, _run: &mut Sample, _clock: Clock, _initialize_result: Option<&str>) {}
}

impl Probe for () {}

/// The record of a sample that belongs to no pair, before it has run.
pub(crate) fn blank_sample(target: &ResolvedTarget, measured: bool, index: usize) -> Sample {
    Sample { variant: target.variant.name.clone(), measured, sample_index: index, ..Sample::default() }
}
