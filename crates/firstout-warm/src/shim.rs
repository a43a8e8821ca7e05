//! The process that the client starts: gets an agent by the best means that works, and stands in for it.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;

use firstout_process::{Exit, Peer};

use crate::fingerprint::Fingerprint;
use crate::folder::{Slot, StateFolder};
use crate::helper::Helper;
use crate::ledger::{Ledger, Outcome};
use crate::plan::Plan;
use crate::planter::Planter;
use crate::relay::{Agent, Relay};
use crate::wire::{self, Planting, Question, Role};
use crate::{Reason, Request};

/// What a shell gives for a program that it cannot run.
const NOT_RUN: Exit = Exit::Code(126);

enum Source {
    Spare(Agent),
    /// A keeper that is still starting the agent.
    Cold(Helper),
}

/// Ends this process as the agent ends. It returns only if the agent's program cannot be run at all.
pub fn run_shim(request: &Request) -> io::Error {
    // A login flow needs the terminal itself.
    if !io::stdin().is_terminal() {
        let Err(reason) = stand_in(request);
        // The `exec` will fail too, and say why.
        if reason != Reason::NoProgram {
            notify(&reason);
        }
    }
    request.agent().exec()
}

/// Fails only while no byte has been taken from the client, so that the agent can still start without us.
fn stand_in(request: &Request) -> Result<std::convert::Infallible, Reason> {
    let (folder, slot) = (StateFolder::open()?, Slot::of(request)?);
    let record = |outcome| {
        Ledger::update(&folder, |ledger| {
            ledger.record_launch(request, &slot, outcome);
            ledger.stops
        })
    };
    let start_cold = || Helper::start(&Role::ColdKeeper(request.clone())).map(Source::Cold);
    let (source, outcome) = match claim(request, &folder, &slot) {
        Ok(agent) => (Source::Spare(agent), Outcome::Hit),
        Err(miss) => match Plan::make(request) {
            Ok(_) => (start_cold()?, miss),
            Err(reason @ Reason::NoPreset(_)) => {
                notify(&reason);
                (start_cold()?, Outcome::Miss(reason))
            }
            Err(reason) => {
                let _ = record(Outcome::Miss(reason.clone()));
                return Err(reason);
            }
        },
    };
    let wants_spare = !matches!(outcome, Outcome::Miss(Reason::NoPreset(_)));

    // Before the relay, since a client that has seen an answer may kill us at once. A cold start runs meanwhile.
    let planter = record(outcome).and_then(|stops| {
        wants_spare.then(|| Helper::start(&Role::Planter(Planting { request: request.clone(), stops }))).transpose()
    });
    let planter = planter.inspect_err(|error| notify(&Reason::Failed(error.to_string()))).ok().flatten();
    let agent = match source.into_agent() {
        Ok(agent) => agent,
        Err(reason) => {
            if let Some(planter) = planter {
                Planter::new(planter).launch_has_ended(Some(NOT_RUN));
            }
            return Err(reason);
        }
    };
    let relay = Relay::start(agent).inspect_err(|_| drop(firstout_process::unblock_signals()))?;
    firstout_process::exit_like(relay.run(planter.map(Planter::new)))
}

fn claim(request: &Request, folder: &StateFolder, slot: &Slot) -> Result<Agent, Outcome> {
    let failed = |error: io::Error| Outcome::Miss(error.into());
    let name = folder.sockets_of(slot).map_err(failed)?.pop().ok_or(Outcome::Vacant)?;
    let claim = Question::Claim(Fingerprint::take(request).map_err(failed)?, request.limits.ttl);
    let keeper = folder.connect(&name).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Outcome::Vacant,
        _ => Outcome::Miss(Reason::NoAnswer),
    })?;
    let within_reach = Peer::of(&keeper).is_ok_and(Peer::is_within_reach);
    if !folder.withdraw(&name) {
        return Err(Outcome::Vacant);
    }
    let answer = wire::send(&keeper, &claim).and_then(|()| Agent::receive(keeper));
    match answer {
        Ok(Ok(agent)) if within_reach => Ok(agent),
        Ok(Ok(_)) => Err(Outcome::Miss(Reason::changed("sandbox"))),
        Ok(Err(reason)) => Err(Outcome::Miss(reason)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Outcome::Miss(Reason::NoAnswer)),
        // The spare was ending just then, and has left its reason.
        Err(_) => Err(Outcome::Vacant),
    }
}

impl Source {
    fn into_agent(self) -> Result<Agent, Reason> {
        match self {
            Self::Spare(agent) => Ok(agent),
            Self::Cold(keeper) => Agent::receive(keeper.into_socket()).map_err(|_| Reason::NoProgram)?,
        }
    }
}

fn notify(reason: &impl Display) {
    let line = format!("firstout warm: starting cold: {reason}").replace(char::is_control, "?");
    // A client may have closed our stderr, which is no cause to fail.
    let _ = writeln!(io::stderr(), "{line}");
}
