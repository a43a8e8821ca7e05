//! Starts a target, lets the conversation run, and ends the tree in the design's order.

use std::time::{Duration, Instant};

use firstout_acp::FrameReader;
use firstout_process::{Cleanup, Exit, Keeper, Pipes, Tail};
use firstout_results::{CleanupEvidence, Failure, FailureCode, Sample, SampleState, Text, Transport, text};
use serde_json::json;
use tokio::time::timeout;

use super::conversation::Conversation;
use super::{Launcher, Probe, SampleSpec};
use crate::clock::{Clock, within};
use crate::disclosure::quote;
use crate::drivers::{Driver, Feed, Http, Noise, Stdio, gone_before_close};
use crate::mounts::Mounts;

/// How long the end of a stream and the exit of its process may lie apart, in either order.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// Node writes its compile cache only when it exits by itself, so a warm-up whose state is kept gets this long to do so.
const CACHE_FLUSH: Duration = Duration::from_secs(2);

impl Launcher<'_> {
    pub(crate) fn new_session_params(&self) -> serde_json::Value {
        let servers = self.sandbox.mcp_servers(&self.spec.target.settings);
        json!({ "cwd": self.sandbox.workspace.to_string_lossy(), "mcpServers": servers })
    }

    /// Fills in `run`. True if its tree is known to be gone.
    pub(crate) async fn launch(&self, sample: &mut Sample, probe: &mut impl Probe) -> Result<bool, Failure> {
        let is_gone = self.run_tree(sample, probe).await;
        if let Some(links) = self.sandbox.links.get() {
            links.return_replaced_files()?;
        }
        is_gone
    }

    async fn run_tree(&self, sample: &mut Sample, probe: &mut impl Probe) -> Result<bool, Failure> {
        let SampleSpec { target, protocol, .. } = self.spec;
        let (sandbox, settings, limits) = (self.sandbox, &target.settings, protocol.limits);
        let mut launch = sandbox.launch(target, Duration::from_millis(protocol.timeouts_ms.grace));
        probe.populated(sandbox);
        sandbox.mounts.iter().try_for_each(Mounts::enter)?;
        probe.change_launch(&mut launch)?;
        probe.before_keeper()?;
        let (mut keeper, Pipes { stdin, stdout, stderr }) = Keeper::start(launch, Some(self.shared.scratch)).await?;

        let new_tail = || Tail::new(limits.output_tail_bytes + self.shared.credentials.longest());
        let (noise, stderr_tail) = (Noise::new(new_tail()), new_tail());
        let draining = tokio::spawn(stderr_tail.clone().drain(stderr));
        let stdout = FrameReader::with_limit(stdout, limits.message_bytes);
        let feed = Feed::new(settings, self.ledger.cloned());
        if self.spec.script.is_held() {
            feed.end_turns_at_first_output();
        }
        let verified = if sample.transport == Transport::Stdio {
            let driver = Stdio::new(stdin, stdout, feed.clone(), noise.clone(), self.new_session_params())
                .authenticating(settings.authenticate.as_deref())
                .with_initialize_meta(probe.initialize_meta());
            self.drive(driver, &feed, &noise, &mut keeper, sample, probe).await
        } else {
            let driver = Http::new(
                stdout,
                feed.clone(),
                noise.clone(),
                &sandbox.token,
                &sandbox.workspace,
                limits.message_bytes,
            );
            self.drive(driver, &feed, &noise, &mut keeper, sample, probe).await
        };
        let _ = timeout(LAST_WORDS, draining).await;

        if !sample.is_valid() {
            let text = |tail: &Tail| {
                let masked = self
                    .shared
                    .credentials
                    .mask_tail(&String::from_utf8_lossy(&tail.bytes()), limits.output_tail_bytes);
                Some(Text::private(masked))
            };
            (sample.stdout, sample.stderr) = (text(&noise.tail), text(&stderr_tail));
        }
        Ok(verified)
    }

    /// True if the tree is known to be gone.
    async fn drive(
        &self,
        mut driver: impl Driver,
        feed: &Feed,
        noise: &Noise,
        keeper: &mut Keeper,
        sample: &mut Sample,
        probe: &mut impl Probe,
    ) -> bool {
        let listening = probe.prepared(keeper.pid()).map(|listener| feed.tell(listener));
        let clock = Clock { spawn: Instant::now() };
        let spawned = if let Err(error) = listening { Err(error) } else { keeper.spawn().await };
        sample.pid = spawned.as_ref().ok().copied();
        let mut conversation = Conversation::new(self, feed, clock, keeper.pid(), sample);
        let ending = match spawned {
            Ok(_) => self.converse(&mut conversation, &mut driver, keeper).await,
            Err(error) => Err(FailureCode::DaemonExitedBeforeListen
                .because(text!("cannot run the command, or the interpreter in its first line: {}", &error))),
        };
        let initialize_result = conversation.finish(ending);
        probe.finished(sample, clock, initialize_result.as_deref());
        // Before the cleanup, whose signal may cut a frame in half.
        let (lines, first) = noise.lines();
        (sample.diagnostics.stdout_noise_lines, sample.diagnostics.first_stdout_noise) =
            (lines, first.map(Text::private));

        let stopped = tokio::select! {
            stopped = self.stop(&mut driver, keeper, sample) => stopped,
            () = self.shared.interrupts.reach(2) => keeper.kill().await,
        };
        let _ = timeout(LAST_WORDS, driver.drained()).await;
        if let Some(ledger) = self.ledger {
            sample.provider_requests = ledger.take_requests(clock);
            // A request may also come after the last turn.
            sample.failure = sample.failure.take().or(ledger.take_violation());
        }
        sample.derive_metrics();
        let verified = stopped.as_ref().is_ok_and(|cleanup| cleanup.verified);
        sample.cleanup = evidence(stopped);
        verified
    }

    /// Holds the conversation until it ends, or something outside it ends it.
    async fn converse(
        &self,
        conversation: &mut Conversation<'_>,
        driver: &mut impl Driver,
        keeper: &mut Keeper,
    ) -> Result<(), Failure> {
        let violated = async {
            match self.ledger {
                Some(ledger) => ledger.violated().await,
                None => std::future::pending().await,
            }
        };
        let crashed = async {
            // A launcher may exit cleanly and leave the pipes to its child.
            if matches!(keeper.exited().await, Ok(Exit::Code(0))) {
                std::future::pending::<()>().await;
            }
            tokio::time::sleep(LAST_WORDS).await;
        };
        let ending = tokio::select! {
            biased;
            failure = violated => return Err(failure),
            () = self.shared.interrupts.reach(1) => return Err(FailureCode::HarnessError.because("the run was interrupted")),
            ending = conversation.hold(driver) => ending,
            () = crashed => Err(conversation.code_for_exit().because("the target ended")),
        };
        let Err(mut failure) = ending else { return Ok(()) };
        let may_be_dying = failure.code == conversation.code_for_exit() || failure.code == FailureCode::PromptRejected;
        if let Some(exit) = keeper.exit_within(if may_be_dying { LAST_WORDS } else { Duration::ZERO }).await {
            failure.message = text!("{} ({})", failure.message, Text::harmless(exit));
            failure.signal = if let Exit::Signal(signal) = exit { Some(signal) } else { None };
        }
        Err(failure)
    }

    async fn stop(
        &self,
        driver: &mut impl Driver,
        keeper: &mut Keeper,
        sample: &mut Sample,
    ) -> std::io::Result<Cleanup> {
        if self.spec.script.is_held() {
            // Nothing had time to end by itself, so nothing is to blame for having been left.
            return keeper.kill().await.map(|cleanup| match cleanup {
                Cleanup { verified: true, .. } => Cleanup { residual: Vec::new(), ..cleanup },
                _ => cleanup,
            });
        }
        driver.close_events().await;
        let limit = self.spec.protocol.timeouts_ms.session_close;
        for session in &mut sample.sessions {
            if let Some(id) = &session.session_id {
                let closing = within(
                    limit,
                    FailureCode::CleanupTimeout,
                    "answer to closing the session",
                    driver.close_session(id.whole()),
                );
                // A death that has failed the turn is not counted twice.
                let is_new = |failure: &Failure| sample.failure.is_none() || *failure != gone_before_close();
                session.cleanup_failure = closing.await.err().filter(is_new);
                // A target that hangs on one would hang on each of the rest.
                if session.cleanup_failure.is_some() {
                    break;
                }
            }
        }
        let is_kept =
            self.spec.target.compile_cache.is_some() || self.spec.protocol.state == Some(SampleState::Returning);
        let fills_cache = !sample.measured && sample.failure.is_none() && is_kept;
        if driver.hang_up().await && fills_cache {
            let _ = timeout(CACHE_FLUSH, keeper.exited()).await;
        }
        keeper.stop().await
    }
}

fn evidence(stopped: std::io::Result<Cleanup>) -> CleanupEvidence {
    let cleanup = match stopped {
        Ok(cleanup) => cleanup,
        Err(error) => return CleanupEvidence { failure: Some(error.into()), ..CleanupEvidence::default() },
    };
    let survivors =
        Text::join(cleanup.residual.iter().map(|(pid, name)| text!("{} (pid {})", quote(name), *pid)), ", ");
    let failure = if !cleanup.verified {
        Some(FailureCode::CleanupTimeout.because(text!("SIGKILL did not end all of: {}", survivors)))
    } else if !cleanup.residual.is_empty() {
        Some(FailureCode::ResidualProcess.because(text!("outlived the grace period: {}", survivors)))
    } else {
        (!cleanup.enumeration_complete).then(|| FailureCode::HarnessError.because("the tree could not be listed"))
    };
    CleanupEvidence {
        completed: failure.is_none(),
        daemon_exited: cleanup.leader_exit.is_some(),
        captured_pids: cleanup.captured,
        enumeration_complete: cleanup.enumeration_complete,
        escalated: cleanup.escalated,
        residual_process_count: cleanup.residual.len(),
        failure,
    }
}
