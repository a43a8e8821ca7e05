//! The process that the client starts: gets an agent by the best means that works, and stands in for it.

mod early_requests;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;

use firstout_process::{Exit, KeeperLink, Peer, file_time_now, wire};

use self::early_requests::EarlyRequests;
use crate::fingerprint::Fingerprint;
use crate::folder::{LaunchKey, StateFolder};
use crate::helper::Helper;
use crate::launch_log::{LaunchLog, LaunchOutcome};
use crate::messages::{Question, SpareOrder};
use crate::plan::Plan;
use crate::relay::{NextThread, Relay, Traffic};
use crate::respawner::{LaunchEvent, Respawner};
use crate::{Reason, Request};

/// What a shell gives for a program that it cannot run.
const NOT_RUN: Exit = Exit::Code(126);

/// This run of the shim, and the spares that could serve it.
struct Launch<'a> {
    request: &'a Request,
    folder: StateFolder,
    fingerprint: Fingerprint,
    key: LaunchKey,
}

/// Ends this process as the agent ends. It returns only if the agent's program cannot be run at all.
pub fn run_shim(request: &Request) -> io::Error {
    // A login flow needs the terminal itself.
    if !io::stdin().is_terminal() {
        let mut early_requests = EarlyRequests::default();
        let Err(reason) = stand_in(request, &mut early_requests);
        if !early_requests.is_untouched() {
            return io::Error::other(reason);
        }
        // The `exec` will fail too, and say why.
        if reason != Reason::NoProgram {
            notify(&reason);
        }
    }
    request.agent().exec()
}

/// Fails only while no byte but the `early_requests` has been taken from the client, so that the agent can start without us.
fn stand_in(request: &Request, early_requests: &mut EarlyRequests) -> Result<std::convert::Infallible, Reason> {
    let (folder, fingerprint) = (StateFolder::open()?, Fingerprint::take(request)?);
    let launch = Launch { request, folder, key: LaunchKey::of(request, &fingerprint)?, fingerprint };
    let refusal = if request.makes_session { launch.greet(early_requests) } else { None };
    let launched = file_time_now();
    let ((keeper, sent), outcome) = match launch.claim(early_requests, refusal) {
        Ok(claimed) => (claimed, LaunchOutcome::Hit),
        Err(miss) => {
            Plan::make(request).inspect_err(|reason| drop(launch.record(LaunchOutcome::Miss(reason.clone()))))?;
            ((KeeperLink::over(Helper::start_cold_keeper(request)?.into_socket()), 0), miss)
        }
    };
    // Before the relay, since a client that has seen an answer may kill us at once. The keeper works meanwhile.
    let respawner = launch.start_respawner(outcome).unwrap_or_else(|error| {
        notify(&Reason::from(error));
        Respawner::default()
    });
    let Ok(streams) = keeper.take_streams() else {
        respawner.reap();
        respawner.finish(&LaunchEvent::Failed(NOT_RUN));
        return Err(Reason::NoProgram);
    };
    let traffic = Traffic::new(respawner, request.makes_session);
    let next_thread = request.makes_session.then(|| NextThread::new(request, &launch.key, launched));
    let relay = Relay::start(keeper, streams, traffic, early_requests.resume(sent), next_thread)
        .inspect_err(|_| drop(firstout_process::unblock_signals()))?;
    firstout_process::exit_like(relay.run())
}

impl Launch<'_> {
    /// Answers `initialize` for a spare that has a session. Returns the reason of one that ended over the question.
    fn greet(&self, early_requests: &mut EarlyRequests) -> Option<Reason> {
        let name = self.folder.sockets_of(&self.key).ok()?.into_iter().next()?;
        let question = Question::Greet(self.fingerprint.clone(), early_requests.read_first()?.clone());
        match self.folder.ask(&name, &question).ok()? {
            Ok(Some(greeting)) => (!early_requests.greet(greeting)).then(|| firstout_process::exit_like(Exit::Code(0))),
            Ok(None) => None,
            Err(reason) => Some(reason),
        }
    }

    /// Tries the oldest spare first: it has had the most time to start. Also returns how many requests it has had.
    fn claim(
        &self,
        early_requests: &EarlyRequests,
        mut miss: Option<Reason>,
    ) -> Result<(KeeperLink, usize), LaunchOutcome> {
        for name in self.folder.sockets_of(&self.key).map_err(|error| LaunchOutcome::Miss(error.into()))? {
            match self.claim_one(&name, early_requests) {
                Ok(claimed) => return Ok(claimed),
                Err(reason) => miss = miss.or(reason),
            }
        }
        Err(miss.map_or_else(|| LaunchOutcome::Vacant(self.difference()), LaunchOutcome::Miss))
    }

    /// The error is `None` if the spare has gone to another launch, or has ended and left its reason in the launch log.
    fn claim_one(&self, name: &str, early_requests: &EarlyRequests) -> Result<(KeeperLink, usize), Option<Reason>> {
        let is_gone = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        let keeper = self.folder.connect(name).map_err(|error| (!is_gone(&error)).then_some(Reason::NoAnswer))?;
        let within_reach = Peer::of(&keeper).is_ok_and(Peer::is_within_reach);
        if !self.folder.withdraw(name) {
            return Err(None);
        }
        let claim = Question::Claim(self.fingerprint.clone(), self.request.limits.ttl, early_requests.calls());
        match wire::send(&keeper, &claim).and_then(|()| wire::receive(&keeper)) {
            Ok(Ok(sent)) if within_reach => Ok((KeeperLink::over(keeper), sent)),
            Ok(Ok(_)) => Err(Some(Reason::changed("sandbox"))),
            Ok(Err(reason)) => Err(Some(reason)),
            Err(error) => Err((error.kind() == io::ErrorKind::WouldBlock).then_some(Reason::NoAnswer)),
        }
    }

    /// What sets this launch apart from the latest spare of the same command and directory.
    fn difference(&self) -> Option<Reason> {
        let other = self.folder.sockets_beside(&self.key).ok()?.pop()?;
        self.folder.ask::<Result<(), Reason>>(&other, &Question::Compare(self.fingerprint.clone())).ok()?.err()
    }

    /// Returns the launch log's count of `warm stop`.
    fn record(&self, outcome: LaunchOutcome) -> io::Result<u64> {
        LaunchLog::update(&self.folder, |log| {
            log.record_launch(self.request, &self.key, outcome);
            log.stops
        })
    }

    fn start_respawner(&self, outcome: LaunchOutcome) -> io::Result<Respawner> {
        let is_hit = matches!(outcome, LaunchOutcome::Hit);
        let order = SpareOrder { request: self.request.clone(), stops: self.record(outcome)?, opening: None };
        Respawner::start(order, &self.key, is_hit)
    }
}

fn notify(reason: &impl Display) {
    let line = format!("firstout warm: starting cold: {reason}").replace(char::is_control, "?");
    // A client may have closed our stderr, which is no cause to fail.
    let _ = writeln!(io::stderr(), "{line}");
}
