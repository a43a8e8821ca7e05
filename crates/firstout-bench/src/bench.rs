//! The frame around every plan: its network, its interrupts and its progress.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use firstout_process::Network;
use firstout_results::modes::Fatal;
use firstout_results::{Artifact, Body, NetworkKind, Platform, Status};

use crate::interrupts::{Interrupter, Interrupts};
use crate::{BenchError, RealAccess, ResultFolder, platform};

/// Reported before each sample, and never during one.
#[derive(Debug)]
pub struct Progress<'a> {
    /// A result that need not wait for the rest of the run.
    pub news: Option<&'a str>,
    /// The part of a longer plan that is running.
    pub stage: Option<&'a str>,
    pub next: &'a str,
    pub done: usize,
    /// At most, for a plan that can stop early.
    pub total: usize,
    pub time_left: Option<Duration>,
}

pub struct Bench {
    pub(crate) network: NetworkKind,
    pub(crate) interrupts: Interrupts,
    /// Set whenever this process goes on after having been stopped, as by Ctrl-Z.
    pub(crate) was_paused: Arc<AtomicBool>,
    pub(crate) report: Box<dyn Fn(&Progress<'_>) + Send + Sync>,
}

impl Bench {
    /// Call it before starting any thread: a process with several cannot enter a user namespace.
    pub fn new(isolate: bool, report: impl Fn(&Progress<'_>) + Send + Sync + 'static) -> Result<Self, BenchError> {
        let network = match isolate.then(Network::isolated_if_possible).transpose() {
            Ok(None) => NetworkKind::Host,
            Ok(Some(Network::LoopbackOnly)) => NetworkKind::LoopbackOnly,
            Ok(Some(Network::Host)) => NetworkKind::IsolationRefused,
            Err(error) => return Err(BenchError::harness("isolate the network")(error)),
        };
        let was_paused = Arc::default();
        signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&was_paused))
            .map_err(BenchError::harness("handle signals"))?;
        Ok(Self { network, was_paused, interrupts: Interrupts::default(), report: Box::new(report) })
    }

    pub fn interrupter(&self) -> Interrupter {
        self.interrupts.interrupter()
    }

    /// The artifact of a run that `error` ended before its first sample.
    pub fn fatal(requested_mode: Option<&str>, error: &BenchError) -> Result<Artifact, BenchError> {
        let platform =
            platform::describe(NetworkKind::LoopbackOnly).map_err(BenchError::harness("describe the host"))?;
        let body = Body::Failed(Fatal::new(requested_mode.map(String::from), error.to_failure()));
        let mut artifact = Artifact::new(now(), platform, body);
        artifact.conclude(Status::Complete);
        Ok(artifact)
    }

    pub(crate) fn platform(&self, real: bool) -> Result<Platform, BenchError> {
        let network = if real { RealAccess::NETWORK } else { self.network };
        let described = platform::describe(network).map_err(BenchError::harness("describe the host"))?;
        Ok(Platform { node_version: platform::node_version(), ..described })
    }
}

/// Where a run's results go, and what sets it apart within a longer plan.
#[derive(Clone, Copy)]
pub(crate) struct RunContext<'a> {
    pub(crate) folder: &'a ResultFolder,
    pub(crate) stage: Option<&'a str>,
    pub(crate) real: Option<&'a RealAccess>,
}

impl<'a> From<&'a ResultFolder> for RunContext<'a> {
    fn from(folder: &'a ResultFolder) -> Self {
        Self { folder, stage: None, real: None }
    }
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}
