//! The traced agent of a spare: its start, its wait, and its handover or end.

use std::cell::RefCell;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use firstout_process::{KeptTree, Streams, has_exclusive_lock, wait_readable, wire};

use super::held::HeldOutput;
use super::policy::Policy;
use super::session::EarlySession;
use crate::opening::{Call, Opening};
use crate::plan::Plan;
use crate::{Reason, Request, SessionReport, keeping};

/// How long an ending spare may go on writing files, and how often that is looked at.
const WRITING_PATIENCE: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// How long it may take to close its session.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct PreparedAgent {
    command: Command,
    policy: Policy,
}

pub(super) struct WaitingAgent {
    kept: KeptTree,
    policy: Rc<RefCell<Policy>>,
    output: HeldOutput,
    session: Option<EarlySession>,
}

impl PreparedAgent {
    pub(super) fn start(mut self, opening: Option<&Opening>, session_delay: Duration) -> Result<WaitingAgent, Reason> {
        let output = HeldOutput::new(Streams::connect(&mut self.command)?);
        let session = opening.map(|opening| EarlySession::begin(opening, &output, session_delay)).transpose()?;
        self.policy.makes_session = session.is_some();
        let policy = Rc::new(RefCell::new(self.policy));
        match KeptTree::spawn(self.command, KeptTree::USUAL_GRACE, Some(policy.clone())) {
            Ok(kept) => Ok(WaitingAgent { kept, policy, output, session }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Reason::NoProgram),
            Err(error) => Err(policy.borrow().objection().unwrap_or(Reason::Untraceable(error.to_string()))),
        }
    }
}

impl WaitingAgent {
    /// `replaces` says why the spare before it ended.
    pub(super) fn prepare(request: &Request, replaces: Option<&Reason>) -> Result<PreparedAgent, Reason> {
        let mut passwords = Plan::make(request)?.rules.map(|rules| rules.passwords).unwrap_or_default();
        // Behind a wrapper, an agent shows only as it starts.
        if let Some(Reason::NeedsPassword(names)) = replaces {
            passwords.clone_from(names);
        }
        let mut command = request.agent();
        for name in passwords.iter().filter(|name| std::env::var_os(name).is_none_or(|value| value.is_empty())) {
            command.env(name, random_password()?);
        }
        Ok(PreparedAgent { command, policy: Policy::new(request)? })
    }

    pub(super) fn pid(&self) -> u32 {
        self.kept.tree.leader()
    }

    pub(super) fn paths(&self) -> Vec<String> {
        self.policy.borrow().watch.paths()
    }

    /// Sleeps until [`WaitingAgent::poll`] has work, `other` is readable, or `deadline` has come.
    pub(super) fn wait(&self, other: Option<BorrowedFd<'_>>, deadline: Instant) {
        let watch = &self.policy.borrow().watch;
        let mut sources = Vec::from(self.kept.events());
        sources.extend(self.output.open_streams().chain(other).chain(watch.descriptor()));
        wait_readable(&sources, Some(watch.deadline().map_or(deadline, |due| due.min(deadline))));
    }

    /// Lets the agent run, and says if it can no longer serve a launch.
    pub(super) fn poll(&mut self) -> Result<(), Reason> {
        let exit = self.kept.tree.poll();
        if self.kept.is_asked_to_end() {
            return Err(Reason::Stopped);
        }
        self.policy.borrow_mut().poll()?;
        if let Some(fault) = self.kept.tree.tracing_fault() {
            return Err(Reason::Untraceable(fault.to_string()));
        }
        exit.map_or(Ok(()), |exit| Err(Reason::SpareEnded(exit)))?;
        self.output.drain()?;
        if let Some(session) = &mut self.session
            && session.advance(&mut self.output)?
        {
            self.policy.borrow_mut().begin_session();
        }
        Ok(())
    }

    pub(super) fn session_report(&self) -> Option<SessionReport> {
        self.session.as_ref().map(|it| if it.is_ready() { SessionReport::Ready } else { SessionReport::Starting })
    }

    /// `None` unless its session is ready, and stands for the next one of an agent that was `launched` earlier.
    pub(super) fn closing_methods_for_next_thread(&self, launched: SystemTime) -> Option<Vec<String>> {
        let policy = self.policy.borrow();
        let session = self.session.as_ref().filter(|session| session.is_ready() && policy.stands_for(launched))?;
        Some(session.closing_methods(policy.close_method().as_deref()))
    }

    /// The agents of presets are known to run side by side.
    pub(super) fn may_block_others(&self) -> bool {
        !self.policy.borrow().has_preset() && has_exclusive_lock(std::process::id())
    }

    /// The requests that the agent has been sent.
    pub(super) fn sent(&self) -> &[Call] {
        self.session.as_ref().map_or(&[], EarlySession::sent)
    }

    /// Its output up to its response to `initialize`, if it has gone on to a session. Only what it had read by then counts.
    pub(super) fn greeting(&mut self, initialize: &Call) -> Result<Option<Vec<u8>>, Reason> {
        if self.sent().first().is_some_and(|sent| sent != initialize) {
            return Err(Reason::OtherOpening);
        }
        let greeting = self.session.as_mut().and_then(|session| session.greeting(&mut self.output));
        greeting.map(|greeting| self.policy.borrow_mut().confirm_start_fresh().map(|()| greeting)).transpose()
    }

    pub(super) fn confirm_fresh(&self) -> Result<(), Reason> {
        self.policy.borrow_mut().confirm_fresh()
    }

    /// Grants the shim's claim, and keeps the agent for it, untraced.
    pub(super) fn serve(mut self, shim: &UnixStream) {
        if wire::send(shim, &Ok::<_, Reason>(self.sent().len())).is_err() {
            self.end();
            return;
        }
        self.kept.tree.stop_tracing();
        // Closing the watch takes tens of milliseconds.
        keeping::serve(self.kept, shim, self.output.into_streams(), self.policy);
    }

    /// Ends the tree once its session is closed and it is not halfway through a file.
    /// True if this process was asked to end meanwhile.
    pub(super) fn end(mut self) -> bool {
        let close_method = self.policy.borrow().close_method();
        let mut is_asked_to_end = self.run_until(CLOSING_PATIENCE, |agent| {
            agent.session.as_mut().is_none_or(|session| session.close(&mut agent.output, close_method.as_deref()))
        });
        is_asked_to_end |= self.run_until(WRITING_PATIENCE, |agent| !agent.policy.borrow().is_writing());
        self.policy.borrow_mut().is_ending = true;
        drop((self.output, self.kept));
        self.policy.borrow().remove_leftovers();
        is_asked_to_end
    }

    /// True if this process was asked to end meanwhile.
    fn run_until(&mut self, patience: Duration, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let (deadline, mut is_asked_to_end) = (Instant::now() + patience, false);
        while !is_done(self) && Instant::now() < deadline {
            let look_again = Instant::now() + LOOK_AGAIN;
            while Instant::now() < look_again {
                is_asked_to_end |= self.kept.is_asked_to_end();
                wait_readable(&self.kept.events(), Some(look_again));
                self.kept.tree.poll();
                let _ = self.output.drain();
            }
        }
        is_asked_to_end
    }
}

fn random_password() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
