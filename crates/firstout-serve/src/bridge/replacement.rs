//! Replaces an agent that cannot close sessions, and so keeps their memory and MCP servers.
//!
//! A start can harm a session in use: gemini deletes the project's chat files that have no prompt yet. So the
//! new process starts only while no session is open, and the old one stays until the new one is ready. If a
//! client wants a session meanwhile, the new process is ended first and the old one serves that client.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::other_instances::find_other_instance;
use super::process::{Process, Ready};
use super::{Bridge, Phase, State};
use crate::error::Result;

/// The agent must be unused for this long, so that a client that closes and reopens starts no process.
const UNUSED_TIME: Duration = Duration::from_millis(500);
/// After this many attempts in a row have given way to a client, clients wait for the next one.
/// Sessions that follow each other without a pause would otherwise pile up in the agent for good.
const MOST_POSTPONEMENTS: u32 = 16;
/// For an unwanted new process to release its locks after SIGTERM. A client is waiting.
const SHORT_GRACE: Duration = Duration::from_millis(200);
/// Between looks for another instance of the agent: while one is there, and while the new process starts.
const INSTANCE_GONE_POLL: Duration = Duration::from_secs(2);
const INSTANCE_APPEARED_POLL: Duration = Duration::from_millis(200);
const LAST_CALL_POLL: Duration = Duration::from_millis(10);

/// A request that may open a session. No replacement starts while one exists.
pub(super) struct Claim<'a>(&'a Bridge);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.state().claims -= 1;
        self.0.use_changed.notify_one();
    }
}

impl Bridge {
    /// Waits until the agent is ready and no other process of it is starting.
    pub(super) async fn claim_agent(&self) -> Result<Claim<'_>> {
        self.state().claims += 1;
        let claim = Claim(self);
        self.use_changed.notify_one();
        self.wait_for_phase(|phase| !matches!(phase, Phase::Starting | Phase::Replacing)).await?;
        Ok(claim)
    }

    /// Returns when the running agent needs replacing and the process in `slot` can take over.
    /// If the future is dropped, the caller must end whatever is in `slot`.
    pub(super) async fn prepare_replacement(&self, slot: &mut Option<Process>) -> Ready {
        let mut postponements = 0;
        loop {
            self.wait_for_state(|state| state.is_unused() && state.keeps_closed_sessions()).await;
            let overdue = postponements >= MOST_POSTPONEMENTS;
            if !overdue && timeout(UNUSED_TIME, self.wait_for_state(|state| !state.is_unused())).await.is_ok() {
                postponements += 1;
                continue;
            }
            self.wait_for_other_instances().await;
            if !self.begin_replacing() {
                continue;
            }

            let outcome = match Process::spawn(&self.config).await {
                Ok((process, stdin)) => tokio::select! {
                    biased;
                    outcome = slot.insert(process).handshake(stdin, &self.config, &self.log) => Some(outcome),
                    () = self.wait_for_state(|state| state.claims > 0), if !overdue => None,
                    () = self.other_instance_appears() => None,
                },
                Err(ending) => Some(Err(ending)),
            };
            match outcome {
                Some(Ok(ready)) => {
                    // A list of sessions is the one call that the old process can still owe an answer to.
                    while self.state().link.as_ref().is_some_and(|link| link.calls.waiters().len() > 0) {
                        sleep(LAST_CALL_POLL).await;
                    }
                    return ready;
                }
                Some(Err(ending)) => {
                    let cause = ending.describe(slot.as_ref(), &self.config);
                    self.log.line(format!("the agent stays, because its replacement did not start: {cause}"));
                    // The next closed session brings the next attempt.
                    self.state().link.iter_mut().for_each(|link| link.keeps_closed_sessions = false);
                    postponements = 0;
                }
                None => postponements += 1,
            }
            if let Some(process) = slot.take() {
                process.end(&self.log, sleep(SHORT_GRACE)).await;
            }
            self.phase.send_replace(Phase::Ready);
        }
    }

    /// Holds back new sessions, unless one is wanted already. The lock keeps a claim from coming in between.
    fn begin_replacing(&self) -> bool {
        let state = self.state();
        if state.is_unused() {
            self.phase.send_replace(Phase::Replacing);
        }
        state.is_unused()
    }

    async fn wait_for_state(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state()) {
            self.use_changed.notified().await;
        }
    }

    /// Another instance in the workspace may have a session that a start would harm.
    async fn wait_for_other_instances(&self) {
        let Some(pid) = find_other_instance(&self.config) else { return };
        self.log.line(format!("the agent is not replaced while process {pid} runs it in the workspace too"));
        while find_other_instance(&self.config).is_some() {
            sleep(INSTANCE_GONE_POLL).await;
        }
    }

    async fn other_instance_appears(&self) {
        loop {
            sleep(INSTANCE_APPEARED_POLL).await;
            if find_other_instance(&self.config).is_some() {
                return;
            }
        }
    }
}

impl State {
    fn is_unused(&self) -> bool {
        self.claims == 0 && self.session_count() == 0
    }

    fn keeps_closed_sessions(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.keeps_closed_sessions)
    }
}
