//! One process tree of the agent: its spawn, its handshake and its end. It knows nothing of sessions.

use std::time::{Duration, SystemTime};

use firstout_acp::client::{self, Calls, Offers};
use firstout_acp::{FrameReader, Message, decode, write_frame};
use firstout_process::{Exit, Keeper, Launch, Tail, cannot_run};
use firstout_profile::Profile;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::net::unix::pipe;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::abilities::Abilities;
use super::json::fields;
use crate::Config;
use crate::error::ApiError;
use crate::log::Log;

/// For the agent after SIGTERM, and then again for what it leaves behind.
const GRACE: Duration = Duration::from_millis(1500);
/// An exit and the end of the pipes come in either order, or only one comes. This is the wait for the other.
pub(super) const SETTLE: Duration = Duration::from_millis(60);
const STDERR_BYTES: usize = 8 << 10;
const STDERR_BYTES_IN_MESSAGE: usize = 2000;

pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) tree: Tree,
    pub(super) frames: FrameReader<pipe::Receiver>,
    /// Lines on its stdout during the handshake that were not ACP.
    pub(super) noise_lines: u64,
}

/// The parts of a [`Process`] that tell of its end.
pub(super) struct Tree {
    keeper: Keeper,
    pub(super) stderr: Tail,
    draining: JoinHandle<()>,
}

/// What a completed handshake yields.
pub(super) struct Ready {
    pub(super) stdin: pipe::Sender,
    pub(super) abilities: Abilities,
    pub(super) calls: Calls<()>,
    pub(super) profile: Option<Profile>,
    /// When `initialize` was sent, and when it was answered.
    pub(super) start: SystemTime,
    pub(super) end: SystemTime,
}

/// How a run of the agent ended.
#[derive(Default)]
pub(super) struct Ending {
    pub(super) exit: Option<Exit>,
    pub(super) fault: Option<String>,
}

impl Ending {
    pub(super) fn from_fault(fault: Option<String>) -> Self {
        Self { exit: None, fault }
    }

    /// The cause, and the end of the process's stderr if there was a process.
    pub(super) fn describe(&self, process: Option<&Process>, config: &Config) -> String {
        let cause = self.fault.clone().or(self.exit.map(|exit| exit.to_string()));
        let cause = cause.unwrap_or_else(|| "it closed its input or output".into());
        let stderr = process.map(|process| config.token.redact_bytes(&process.tree.stderr.bytes())).unwrap_or_default();
        match stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES_IN_MESSAGE))..].trim() {
            "" => cause,
            tail => format!("{cause}; its stderr ends with: {tail}"),
        }
    }
}

impl Tree {
    /// The launcher's exit is the agent's death even if survivors keep the pipes: nobody would supervise them.
    pub(super) async fn exited(&mut self) -> Ending {
        match self.keeper.exited().await {
            Ok(exit) => Ending { exit: Some(exit), fault: None },
            Err(error) => Ending::from_fault(Some(error.to_string())),
        }
    }

    /// Waits for the exit status and the last of stderr, after the agent has stopped talking.
    pub(super) async fn settle(&mut self, patience: Duration) -> Ending {
        let (exit, _) = tokio::join!(self.keeper.exit_within(patience), timeout(SETTLE, &mut self.draining));
        Ending { exit, fault: None }
    }
}

impl Process {
    /// Returns the agent's stdin too, for [`Process::handshake`].
    pub(super) async fn spawn(config: &Config) -> Result<(Self, pipe::Sender), Ending> {
        let (program, args, env) = (config.agent.clone().into(), config.agent_args.clone(), config.agent_env.clone());
        let launch = Launch { program, args, env, cwd: (&config.workspace).into(), grace: GRACE };
        let spawned = async {
            let (mut keeper, pipes) = Keeper::start(launch, None).await?;
            std::io::Result::Ok((keeper.spawn().await?, keeper, pipes))
        };
        let (pid, keeper, pipes) =
            spawned.await.map_err(|error| Ending::from_fault(Some(cannot_run(&config.agent, &error))))?;
        let stderr = Tail::new(STDERR_BYTES);
        let draining = tokio::spawn(stderr.clone().drain(pipes.stderr));
        let tree = Tree { keeper, stderr, draining };
        Ok((Self { pid, tree, frames: FrameReader::new(pipes.stdout), noise_lines: 0 }, pipes.stdin))
    }

    /// Sends `initialize`, and `authenticate` if the daemon was given a method.
    pub(super) async fn handshake(&mut self, stdin: pipe::Sender, config: &Config, log: &Log) -> Result<Ready, Ending> {
        let exchange = Exchange {
            stdin,
            calls: Calls::default(),
            frames: &mut self.frames,
            noise_lines: &mut self.noise_lines,
            config,
            log,
        };
        let ending = tokio::select! {
            biased;
            outcome = exchange.complete() => match outcome {
                Ok(ready) => return Ok(ready),
                Err(ending) => ending,
            },
            ending = self.tree.exited() => ending,
        };
        // No session waits on a failed start, and its exit code is all that the user has to go on.
        Err(if ending.fault.is_some() { ending } else { self.tree.settle(20 * SETTLE).await })
    }

    /// Returns once the tree is gone. When `hurry` completes, what is left of the grace period is skipped.
    pub(super) async fn end(self, log: &Log, hurry: impl Future<Output = ()>) {
        let (mut keeper, mut stdout) = (self.tree.keeper, self.frames.into_inner());
        // A dying agent must not block on its output.
        tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
        let cleanup = tokio::select! {
            cleanup = keeper.stop() => cleanup,
            () = hurry => keeper.kill().await,
        };
        match cleanup {
            Ok(cleanup) if cleanup.residual.is_empty() => {}
            Ok(cleanup) => log.line(format!("killed what the agent left behind: {:?}", cleanup.residual)),
            Err(error) => log.line(format!("cannot confirm that the agent's processes have ended: {error}")),
        }
    }
}

/// The handshake's side of the pipes. It makes one call at a time.
struct Exchange<'a> {
    stdin: pipe::Sender,
    calls: Calls<()>,
    frames: &'a mut FrameReader<pipe::Receiver>,
    noise_lines: &'a mut u64,
    config: &'a Config,
    log: &'a Log,
}

impl Exchange<'_> {
    async fn complete(mut self) -> Result<Ready, Ending> {
        let params = client::initialize_params("firstout-serve", Some(firstout_profile::request_meta()));
        let start = SystemTime::now();
        let answer = self.call("initialize", params).await?;
        let end = SystemTime::now();
        let (abilities, profile) = answer
            .and_then(|result| accept(&result))
            .map_err(|error| Ending::from_fault(Some(format!("initialize failed: {}", error.message()))))?;

        if let Some(method) = &self.config.authenticate
            && let Err(error) = self.call("authenticate", client::authenticate_params(method)).await?
        {
            let (why, methods) = (error.message(), abilities.describe_auth_methods());
            return Err(Ending::from_fault(Some(format!("--authenticate {method} failed: {why}; {methods}"))));
        }
        Ok(Ready { stdin: self.stdin, abilities, calls: self.calls, profile, start, end })
    }

    /// The outer error is the end of the pipes. The inner one is the agent's refusal, or its silence.
    async fn call(&mut self, method: &str, params: Value) -> Result<Result<Box<RawValue>, ApiError>, Ending> {
        let (request, deadline) = (self.calls.start(method, params, ()), self.config.limits.request_timeout);
        let answer = async {
            // If the agent has closed its input, its output or its exit tells why.
            let _ = write_frame(&mut self.stdin, &request).await;
            loop {
                let unreadable = |error| Ending::from_fault(Some(format!("its output cannot be read: {error}")));
                let frame = self.frames.next().await.map_err(unreadable)?.ok_or_else(Ending::default)?;
                let decoded = decode(&frame.bytes);
                if let Some(noise) = decoded.noise {
                    self.log.noise(self.noise_lines, noise);
                }
                match decoded.message {
                    Some(Message::Response { id, outcome }) if self.calls.answered(id).is_some() => {
                        let refusal = |error| ApiError::from_agent(method, &fields(error));
                        return Ok(outcome.map(RawValue::to_owned).map_err(refusal));
                    }
                    Some(Message::Request { id, method, .. }) => {
                        let _ = write_frame(&mut self.stdin, &client::refusal(id, &method)).await;
                    }
                    _ => {}
                }
                // An agent that floods its output must not keep the deadline or the routes from running.
                tokio::task::consume_budget().await;
            }
        };
        timeout(deadline, answer).await.unwrap_or_else(|_| Ok(Err(ApiError::agent_timeout(method, deadline))))
    }
}

fn accept(result: &RawValue) -> Result<(Abilities, Option<Profile>), ApiError> {
    let offers = Offers::read(result.get()).map_err(|refusal| ApiError::bad_answer(refusal.to_string()))?;
    Ok((Abilities::new(offers), Profile::from_initialize_result(result.get())))
}
