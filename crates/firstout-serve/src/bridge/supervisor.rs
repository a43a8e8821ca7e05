//! Keeps an agent running: starts it, notices its end, and starts it again or hands over to its replacement.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use firstout_process::{Exit, Tail, signal_name};
use firstout_profile::Profile;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::link::AgentLink;
use super::process::{Ending, Process, Ready, SETTLE};
use super::{Bridge, State};
use crate::error::{ApiError, Result};
use crate::workspace;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// An agent that has served this long is not in a crash loop.
const STABLE: Duration = Duration::from_secs(10);
/// Callers wait for a restart that is this near, and are refused otherwise.
const WORTH_WAITING: Duration = Duration::from_secs(2);
/// Between looks for a workspace that is gone.
const WORKSPACE_POLL: Duration = Duration::from_millis(250);

/// One `initialize` exchange, from the agent's spawn to its answer or failure.
#[derive(Debug, Clone)]
pub struct Handshake {
    pub start: SystemTime,
    pub end: SystemTime,
    pub profile: Option<Profile>,
    /// Which start of the agent this was, from 1.
    pub attempt: u64,
    pub succeeded: bool,
}

pub(super) enum Phase {
    Starting,
    Ready,
    /// The agent is ready, but opens no session while its replacement starts.
    Replacing,
    Down(ApiError),
}

/// What daemon status tells of the agent's past.
#[derive(Default)]
pub(super) struct Record {
    pub(super) starts: u64,
    pub(super) pid: Option<u32>,
    pub(super) handshake: Option<Handshake>,
    pub(super) ready_at: Option<Instant>,
    pub(super) last_failure: Option<ApiError>,
    pub(super) noise_lines: u64,
    /// Whether the last session to open had these. Nothing earlier tells.
    pub(super) has_modes: bool,
    pub(super) has_models: bool,
    pub(super) stderr: Option<Tail>,
}

type OnHandshake<'a> = &'a (dyn Fn(Handshake) + Sync);

/// The agent's processes that have yet to be ended.
#[derive(Default)]
struct Processes {
    serving: Option<Process>,
    replacement: Option<Process>,
}

impl Bridge {
    /// Waits for the start that is under way, if one is.
    pub(super) async fn ready(&self) -> Result<()> {
        self.wait_for_phase(|phase| !matches!(phase, Phase::Starting)).await
    }

    pub(super) async fn wait_for_phase(&self, wanted: impl FnMut(&Phase) -> bool) -> Result<()> {
        match &*self.phase.subscribe().wait_for(wanted).await.expect("the bridge is the sender") {
            Phase::Down(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Waits until the processes that were replaced have ended.
    pub(super) async fn wait_for_retired(&self) {
        let _ = self.retiring.subscribe().wait_for(|&count| count == 0).await;
    }

    /// Keeps an agent running until `stop`, and returns once its tree is gone. `hurry` cuts the grace period short.
    pub(crate) async fn supervise(
        self: &Arc<Self>,
        on_handshake: OnHandshake<'_>,
        stop: &CancellationToken,
        hurry: &CancellationToken,
    ) {
        let mut delay = FIRST_DELAY;
        while stop.run_until_cancelled(self.wait_for_workspace()).await.is_some() {
            self.phase.send_replace(Phase::Starting);
            let (start, mut processes) = (SystemTime::now(), Processes::default());
            let ending = stop.run_until_cancelled(self.run(&mut processes, on_handshake, hurry)).await;
            if let Some(ending) = ending.filter(|_| !stop.is_cancelled()) {
                let ready_at = self.state().record.ready_at;
                if ready_at.is_some_and(|at| at.elapsed() >= STABLE) {
                    delay = FIRST_DELAY;
                }
                self.report_exit(&ending, processes.serving.as_ref(), ready_at.is_some(), delay);
                if ready_at.is_none() {
                    let attempt = self.state().record.starts;
                    on_handshake(Handshake { start, end: SystemTime::now(), profile: None, attempt, succeeded: false });
                }
            } else {
                self.shut_down();
            }

            // The next agent starts only when these trees are gone: they would share locks, ports and files.
            let end = async |process: Option<Process>| {
                if let Some(process) = process {
                    process.end(&self.log, hurry.cancelled()).await;
                }
            };
            let pause = stop.run_until_cancelled(sleep(delay));
            tokio::join!(end(processes.serving), end(processes.replacement), self.wait_for_retired(), pause);
            delay = (delay * 2).min(LONGEST_DELAY);
        }
        self.shut_down();
    }

    async fn wait_for_workspace(&self) {
        let Err(gone) = workspace::check_exists(&self.config.workspace) else { return };
        self.log.line(format!("{}; the agent starts when it is back", gone.message()));
        self.phase.send_replace(Phase::Down(gone.clone()));
        self.state().record.last_failure = Some(gone);
        while workspace::check_exists(&self.config.workspace).is_err() {
            sleep(WORKSPACE_POLL).await;
        }
    }

    /// Starts the agent and serves with it, and then with each replacement, until one ends.
    async fn run(
        self: &Arc<Self>,
        processes: &mut Processes,
        on_handshake: OnHandshake<'_>,
        hurry: &CancellationToken,
    ) -> Ending {
        self.state().record.begin();
        let (process, stdin) = match Process::spawn(&self.config).await {
            Ok((process, stdin)) => (processes.serving.insert(process), stdin),
            Err(ending) => return ending,
        };
        self.state().record.follow(process);
        let handshake = process.handshake(stdin, &self.config, &self.log).await;
        self.state().record.follow(process);
        let mut ready = match handshake {
            Ok(ready) => ready,
            Err(ending) => return ending,
        };
        let ending = loop {
            let broken = self.adopt(ready, on_handshake);
            ready = tokio::select! {
                fault = self.pump(&mut process.frames, true) => break Ending::from_fault(fault),
                fault = broken => break Ending::from_fault(fault),
                ending = process.tree.exited() => break ending,
                ready = self.prepare_replacement(&mut processes.replacement) => ready,
            };
            let replacement = processes.replacement.take().expect("the process that is ready");
            self.retire(std::mem::replace(process, replacement), hurry.clone());
            let record = &mut self.state().record;
            record.begin();
            record.follow(process);
        };
        if ending.fault.is_some() {
            return ending;
        }
        tokio::join!(process.tree.settle(SETTLE), timeout(SETTLE, self.pump(&mut process.frames, false))).0
    }

    /// Sends all further calls to the process that is `ready`. The future is that of [`AgentLink::open`].
    fn adopt(&self, ready: Ready, on_handshake: OnHandshake) -> impl Future<Output = Option<String>> + use<> {
        let Ready { stdin, abilities, calls, profile, start, end } = ready;
        let (link, broken) = AgentLink::open(abilities, calls.continued(), stdin);
        let mut state = self.state();
        let handshake = Handshake { start, end, profile, attempt: state.record.starts, succeeded: true };
        state.link = Some(link);
        (state.record.handshake, state.record.ready_at) = (Some(handshake.clone()), Some(Instant::now()));
        self.phase.send_replace(Phase::Ready);
        on_handshake(handshake);
        broken
    }

    /// Ends a replaced process in the background.
    fn retire(self: &Arc<Self>, process: Process, hurry: CancellationToken) {
        self.log.line(format!("replaced the agent (pid {}), which cannot close sessions", process.pid));
        self.retiring.send_modify(|count| *count += 1);
        let bridge = self.clone();
        tokio::spawn(async move {
            process.end(&bridge.log, hurry.cancelled()).await;
            bridge.retiring.send_modify(|count| *count -= 1);
        });
    }

    fn report_exit(&self, ending: &Ending, process: Option<&Process>, was_ready: bool, delay: Duration) {
        let cause = ending.describe(process, &self.config);
        let mut message = format!("The agent {}: {cause}", if was_ready { "ended" } else { "did not start" });
        if let Err(gone) = workspace::check_exists(&self.config.workspace) {
            message = format!("{}. {message}", gone.message());
        }
        self.log.line(format!("{message} (next start in {} ms)", delay.as_millis()));

        let (code, signal) = match ending.exit {
            Some(Exit::Code(code)) => (json!(code), Value::Null),
            Some(Exit::Signal(signal)) => (Value::Null, json!(signal_name(signal))),
            None => (Value::Null, Value::Null),
        };
        let kind = if was_ready { "channel_closed" } else { "agent_start_failed" };
        let error = ApiError::unavailable(kind, self.config.token.redact(message));
        let error = error.with("exitCode", code).with("signalCode", signal);
        let wait = was_ready && delay <= WORTH_WAITING;
        self.phase.send_replace(if wait { Phase::Starting } else { Phase::Down(error.clone()) });
        let mut state = self.state();
        state.lose_agent(&error);
        state.record.last_failure = Some(error);
    }

    fn shut_down(&self) {
        self.phase.send_replace(Phase::Down(ApiError::shutting_down()));
        self.state().lose_agent(&ApiError::shutting_down());
    }
}

impl Record {
    fn begin(&mut self) {
        self.starts += 1;
        (self.handshake, self.ready_at, self.noise_lines, self.stderr) = (None, None, 0, None);
    }

    fn follow(&mut self, process: &Process) {
        (self.pid, self.noise_lines) = (Some(process.pid), process.noise_lines);
        self.stderr = Some(process.tree.stderr.clone());
    }
}

impl State {
    /// Tells every session, turn and caller that the agent is gone.
    fn lose_agent(&mut self, error: &ApiError) {
        let link = self.link.take();
        self.record.pid = None;
        let (reason, code, signal) = (error.field("code"), error.field("exitCode"), error.field("signalCode"));
        let farewell = json!({"reason": reason, "exitCode": code, "signalCode": signal});
        for (_, session) in std::mem::take(&mut self.sessions) {
            self.end_session(session, error, "session_died", farewell.clone());
        }
        for call in link.into_iter().flat_map(|mut link| link.calls.give_up_all()) {
            (call.then)(self, Err(error.clone()));
        }
    }
}
