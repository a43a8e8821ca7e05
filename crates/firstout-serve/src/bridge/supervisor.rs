//! Starts the agent under a keeper, notices its end, and starts it again.

use std::fmt::Write;
use std::time::{Duration, Instant, SystemTime};

use firstout_acp::{FrameReader, PROTOCOL_VERSION};
use firstout_process::{Exit, Keeper, Launch, Pipes, Tail, signal_name};
use firstout_profile::Profile;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::json::fields;
use super::link::{Abilities, Link};
use super::{Bridge, State};
use crate::error::{ApiError, Result};

/// For the agent after SIGTERM, and then again for what it leaves behind.
const GRACE: Duration = Duration::from_millis(1500);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// An agent that has served this long is not in a crash loop.
const STABLE: Duration = Duration::from_secs(10);
/// Callers wait for a restart that is this near, and are refused otherwise.
const WORTH_WAITING: Duration = Duration::from_secs(2);
/// An exit and the end of the pipes come in either order, or only one comes. This is the wait for the other.
const SETTLE: Duration = Duration::from_millis(60);
const STDERR_BYTES: usize = 8 << 10;
const STDERR_BYTES_IN_MESSAGE: usize = 2000;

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
    Down(ApiError),
}

/// What daemon status tells of the agent's past.
#[derive(Default)]
pub(super) struct Record {
    pub(super) starts: u64,
    pub(super) handshake: Option<Handshake>,
    pub(super) ready_at: Option<Instant>,
    pub(super) last_failure: Option<ApiError>,
    pub(super) noise_lines: u64,
    /// Whether the last session to open had these. Nothing earlier tells.
    pub(super) has_modes: bool,
    pub(super) has_models: bool,
    pub(super) stderr: Option<Tail>,
}

type OnHandshake = std::sync::Arc<dyn Fn(Handshake) + Send + Sync>;

/// How a run of the agent ended.
#[derive(Default)]
struct Ending {
    exit: Option<Exit>,
    fault: Option<String>,
}

impl Bridge {
    /// Waits for the start that is under way, if one is.
    pub(super) async fn ready(&self) -> Result<()> {
        let mut phase = self.phase.subscribe();
        match &*phase.wait_for(|phase| !matches!(phase, Phase::Starting)).await.expect("the bridge is the sender") {
            Phase::Down(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Keeps an agent running until `stop`, and returns once its tree is gone. `hurry` cuts the grace period short.
    pub(crate) async fn supervise(
        &self,
        on_handshake: OnHandshake,
        stop: &CancellationToken,
        hurry: &CancellationToken,
    ) {
        let mut delay = FIRST_DELAY;
        while !stop.is_cancelled() {
            self.phase.send_replace(Phase::Starting);
            let (start, stderr) = (SystemTime::now(), Tail::new(STDERR_BYTES));
            self.state().record.begin(stderr.clone());
            let (ending, keeper) = match self.spawn().await {
                Ok((mut keeper, pid, pipes)) => {
                    (self.run(&mut keeper, pid, pipes, &stderr, on_handshake.clone(), stop).await, Some(keeper))
                }
                Err(error) => {
                    let fault = format!(
                        "cannot run {}, or the interpreter in its first line: {error}",
                        self.config.agent.display()
                    );
                    (Ending { exit: None, fault: Some(fault) }, None)
                }
            };

            if stop.is_cancelled() {
                self.shut_down();
            } else {
                let ready_at = self.state().record.ready_at;
                if ready_at.is_some_and(|at| at.elapsed() >= STABLE) {
                    delay = FIRST_DELAY;
                }
                self.mourn(&ending, &stderr, ready_at.is_some(), delay);
                if ready_at.is_none() {
                    let attempt = self.state().record.starts;
                    on_handshake(Handshake { start, end: SystemTime::now(), profile: None, attempt, succeeded: false });
                }
            }
            // The next agent starts only when this one's tree is gone: they would share locks, ports and files.
            tokio::join!(self.end_tree(keeper, hurry), stop.run_until_cancelled(sleep(delay)));
            delay = (delay * 2).min(LONGEST_DELAY);
        }
        self.shut_down();
    }

    async fn spawn(&self) -> std::io::Result<(Keeper, u32, Pipes)> {
        let config = &self.config;
        let env = config.agent_env.clone();
        let (program, args, cwd) = (config.agent.clone().into(), config.agent_args.clone(), (&config.workspace).into());
        let (mut keeper, pipes) = Keeper::start(Launch { program, args, env, cwd, grace: GRACE }, None).await?;
        let pid = keeper.spawn().await?;
        Ok((keeper, pid, pipes))
    }

    async fn run(
        &self,
        keeper: &mut Keeper,
        pid: u32,
        pipes: Pipes,
        stderr: &Tail,
        on_handshake: OnHandshake,
        stop: &CancellationToken,
    ) -> Ending {
        let draining = tokio::spawn(stderr.clone().drain(pipes.stderr));
        let mut frames = FrameReader::new(pipes.stdout);
        let (link, broken) = Link::open(pid, pipes.stdin);
        self.state().initialize(link, on_handshake);

        // The launcher's exit is the agent's death even if survivors keep the pipes: nobody would supervise them.
        let mut ending = tokio::select! {
            fault = self.pump(&mut frames, true) => Ending { exit: None, fault },
            fault = broken => Ending { exit: None, fault },
            exit = keeper.exited() => match exit {
                Ok(exit) => Ending { exit: Some(exit), fault: None },
                Err(error) => Ending { exit: None, fault: Some(error.to_string()) },
            },
            () = stop.cancelled() => Ending::default(),
        };
        if ending.fault.is_none() && !stop.is_cancelled() {
            let exit = async { ending.exit = keeper.exited().await.ok() };
            // No session waits on a failed start, and its exit code is all that the user has to go on.
            let patience = if self.state().record.ready_at.is_some() { SETTLE } else { 20 * SETTLE };
            let _ = tokio::join!(
                timeout(patience, exit),
                timeout(SETTLE, self.pump(&mut frames, false)),
                timeout(SETTLE, draining)
            );
        }
        tokio::spawn(discard(frames.into_inner()));
        ending
    }

    fn mourn(&self, ending: &Ending, stderr: &Tail, was_ready: bool, delay: Duration) {
        let cause = ending.fault.clone().or(ending.exit.map(|exit| exit.to_string()));
        let cause = cause.as_deref().unwrap_or("it closed its input or output");
        let mut message = format!("The agent {}: {cause}", if was_ready { "ended" } else { "did not start" });
        let stderr = self.config.token.redact_bytes(&stderr.bytes());
        let tail = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES_IN_MESSAGE))..];
        if !tail.trim().is_empty() {
            let _ = write!(message, "; its stderr ends with: {}", tail.trim());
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

    async fn end_tree(&self, keeper: Option<Keeper>, hurry: &CancellationToken) {
        let Some(mut keeper) = keeper else { return };
        let cleanup = match hurry.run_until_cancelled(keeper.stop()).await {
            Some(cleanup) => cleanup,
            None => keeper.kill().await,
        };
        match cleanup {
            Ok(cleanup) if cleanup.residual.is_empty() => {}
            Ok(cleanup) => self.log.line(format!("killed what the agent left behind: {:?}", cleanup.residual)),
            Err(error) => self.log.line(format!("cannot confirm that the agent's processes have ended: {error}")),
        }
    }
}

impl Record {
    fn begin(&mut self, stderr: Tail) {
        self.starts += 1;
        (self.handshake, self.ready_at, self.noise_lines, self.stderr) = (None, None, 0, Some(stderr));
    }
}

impl State {
    fn initialize(&mut self, link: Link, on_handshake: OnHandshake) {
        self.link = Some(link);
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false},
            "clientInfo": {"name": "firstout-serve", "version": env!("CARGO_PKG_VERSION")},
            "_meta": firstout_profile::request_meta(),
        });
        let (start, bridge) = (SystemTime::now(), self.bridge());
        self.call("initialize", params, Some(bridge.config.limits.request_timeout), move |state, outcome| {
            let end = SystemTime::now();
            let Some(link) = &mut state.link else { return };
            match outcome.and_then(accept) {
                Ok((abilities, profile)) => {
                    link.abilities = abilities;
                    let handshake = Handshake { start, end, profile, attempt: state.record.starts, succeeded: true };
                    (state.record.handshake, state.record.ready_at) = (Some(handshake.clone()), Some(Instant::now()));
                    bridge.phase.send_replace(Phase::Ready);
                    on_handshake(handshake);
                }
                Err(error) => link.fail(format!("initialize failed: {}", error.message())),
            }
        });
    }

    /// Tells every session, turn and caller that the agent is gone.
    fn lose_agent(&mut self, error: &ApiError) {
        let link = self.link.take();
        let (reason, code, signal) = (error.field("code"), error.field("exitCode"), error.field("signalCode"));
        let farewell = json!({"reason": reason, "exitCode": code, "signalCode": signal});
        for (_, session) in std::mem::take(&mut self.sessions) {
            self.end_session(session, error, "session_died", farewell.clone());
        }
        for call in link.into_iter().flat_map(|link| link.calls.into_values()) {
            (call.then)(self, Err(error.clone()));
        }
    }
}

fn accept(result: &RawValue) -> Result<(Abilities, Option<Profile>)> {
    // The profile is left out here, so that nothing in it can fail the handshake.
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Promises<'a> {
        protocol_version: Option<u64>,
        #[serde(borrow)]
        agent_capabilities: Option<&'a RawValue>,
        agent_info: Option<&'a RawValue>,
    }
    match serde_json::from_str::<Promises>(result.get()) {
        Ok(promises) if promises.protocol_version == Some(PROTOCOL_VERSION.into()) => {
            let (capabilities, info) = (promises.agent_capabilities.map(fields), promises.agent_info.map(fields));
            let abilities = Abilities::read(&capabilities.unwrap_or_default(), info.unwrap_or_default());
            Ok((abilities, Profile::from_initialize_result(result.get())))
        }
        _ => Err(ApiError::bad_answer(format!("the agent does not speak ACP version {PROTOCOL_VERSION}"))),
    }
}

/// Keeps a dying agent from blocking on its output.
async fn discard(mut stdout: pipe::Receiver) {
    let _ = tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await;
}
