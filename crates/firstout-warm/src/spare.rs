//! A keeper whose agent waits for a claim. Nothing is ever written to that agent.

mod held;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant, SystemTime};

use firstout_process::{Memory, Peer, Tree, descendants, since_boot, wait_readable};

use self::held::HeldOutput;
use crate::fingerprint::Fingerprint;
use crate::folder::{Slot, StateFolder};
use crate::keeper::Keeper;
use crate::ledger::Ledger;
use crate::plan::Plan;
use crate::watch::Witness;
use crate::wire::{self, Grant, Planting, Question, SpareReport};
use crate::{Reason, Request};

/// Memory is weighed often while the agent grows, and then at this interval. It also bounds how long a
/// spare that expired during a suspend lives on.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);
const FIRST_WEIGHING: Duration = Duration::from_millis(500);

/// A spare's place in the state folder.
struct Offer<'a> {
    folder: &'a StateFolder,
    slot: &'a Slot,
    name: String,
    listener: UnixListener,
}

struct Spare<'a> {
    request: &'a Request,
    offer: Offer<'a>,
    fingerprint: Fingerprint,
    witness: Witness,
    keeper: Keeper,
    output: HeldOutput,
    /// Since boot.
    started: Duration,
    /// Whoever ended the wait. Closing it says that the tree is gone.
    asker: Option<UnixStream>,
}

/// Starts a spare unless its slot is taken, and keeps it to its end. Closing `planter` says that it is on offer.
pub(crate) fn keep(planting: &Planting, planter: UnixStream) -> io::Result<()> {
    // While there is little memory to copy, and before the pid is used.
    Tree::guard()?;
    let (Some(folder), slot) = (StateFolder::open_existing(), Slot::of(&planting.request)?) else { return Ok(()) };
    match Spare::start(planting, &folder, &slot) {
        Ok(Some(spare)) => {
            drop(planter);
            spare.run()
        }
        Ok(None) => Ok(()),
        Err(reason) => Ledger::update(&folder, |ledger| ledger.record_vacancy(&slot, reason)),
    }
}

impl<'a> Spare<'a> {
    fn start(planting: &'a Planting, folder: &'a StateFolder, slot: &'a Slot) -> Result<Option<Self>, Reason> {
        let request = &planting.request;
        let fingerprint = Fingerprint::take(request)?;
        let plan = Plan::make(request)?;
        // Before the spawn, so that no change can fall between the agent's reading and ours.
        let witness = Witness::begin(&plan.watch_list(request)?)?;
        let Some(offer) = Offer::make(planting, folder, slot)? else { return Ok(None) };
        let mut agent = request.agent();
        for name in plan.passwords().filter(|name| std::env::var_os(name).is_none_or(|value| value.is_empty())) {
            agent.env(name, random_password()?);
        }
        let (keeper, streams) = match plan.may_delete() {
            None => Keeper::spawn(agent, None)?,
            traced => Keeper::spawn(agent, traced).map_err(|error| Reason::Untraceable(error.to_string()))?,
        };
        let (output, started) = (HeldOutput::new(streams), since_boot());
        Ok(Some(Self { request, offer, fingerprint, witness, keeper, output, started, asker: None }))
    }

    fn run(mut self) -> io::Result<()> {
        let claim = self.wait_for_claim();
        let Self { offer, witness, mut keeper, output, asker, .. } = self;
        match claim {
            Ok(shim) => {
                drop(offer);
                output.hand_over(&shim)?;
                keeper.tree.stop_tracing();
                drop(witness);
                keeper.serve(shim);
            }
            Err(reason) => {
                let _ending = offer.folder.mark_ending();
                // Recorded first, for a launch that finds the socket gone. One that removed it records its own miss.
                if offer.folder.offers(&offer.name) {
                    let _ = Ledger::update(offer.folder, |ledger| ledger.record_vacancy(offer.slot, reason.clone()));
                }
                drop(offer);
                if let Some(asker) = &asker {
                    let _ = wire::send(asker, &Err::<Grant, _>(reason));
                }
                drop((output, keeper));
            }
        }
        Ok(())
    }

    fn wait_for_claim(&mut self) -> Result<UnixStream, Reason> {
        let mut next_weighing = FIRST_WEIGHING;
        loop {
            if let Ok((asker, _)) = self.offer.listener.accept() {
                if let Some(shim) = self.answer(asker)? {
                    return Ok(shim);
                }
                continue;
            }
            self.stay_fit()?;
            if self.age() >= next_weighing {
                self.weigh()?;
                next_weighing = self.age() + self.age().min(LONGEST_SLEEP);
            }
            let sleep = next_weighing.min(self.request.limits.ttl).saturating_sub(self.age());
            let wake = Instant::now() + sleep;
            let mut sources = vec![self.offer.listener.as_fd(), self.witness.as_fd(), self.keeper.tree.as_fd()];
            sources.extend(self.output.open_streams().chain([self.keeper.stop_signals.as_fd()]));
            wait_readable(&sources, Some(self.witness.deadline().map_or(wake, |due| due.min(wake))));
        }
    }

    /// Returns the connection if it has won the agent.
    fn answer(&mut self, asker: UnixStream) -> Result<Option<UnixStream>, Reason> {
        let question = Peer::of(&asker)
            .and_then(|_| wire::set_patience(&asker, wire::PATIENCE))
            .and_then(|()| wire::receive(&asker));
        let verdict = match question {
            Ok(Question::Claim(launch, ttl)) => match self.judge(&launch, ttl) {
                Ok(()) => return Ok(Some(asker)),
                refusal => refusal,
            },
            Ok(Question::Check(launch)) => self.judge(&launch, self.request.limits.ttl / 2),
            Ok(Question::End(reason)) => Err(reason),
            Ok(Question::Describe) => {
                let _ = wire::send(&asker, &self.describe()?);
                Ok(())
            }
            // A shim may have died between withdrawing this spare and claiming it.
            Err(_) => self.stay_on_offer(),
        };
        if verdict.is_err() {
            self.asker = Some(asker);
        }
        verdict.map(|()| None)
    }

    fn judge(&mut self, launch: &Fingerprint, ttl: Duration) -> Result<(), Reason> {
        self.fingerprint.compare(launch)?;
        self.stay_fit()?;
        if self.age() >= ttl {
            return Err(Reason::Expired);
        }
        self.witness.confirm_unchanged()
    }

    /// Attends to all that can happen while nobody asks.
    fn stay_fit(&mut self) -> Result<(), Reason> {
        let exit = self.keeper.tree.poll();
        if let Some(fault) = self.keeper.tree.tracing_fault() {
            return Err(Reason::Untraceable(fault.to_string()));
        }
        if let Some(exit) = exit {
            return Err(Reason::SpareEnded(exit));
        }
        if !self.keeper.stop_signals.take().is_empty() {
            return Err(Reason::Stopped);
        }
        if self.age() >= self.request.limits.ttl {
            return Err(Reason::Expired);
        }
        self.output.drain()?;
        self.witness.poll()
    }

    fn stay_on_offer(&self) -> Result<(), Reason> {
        // A shim connects before it withdraws the socket, so a claim that is under way shows at the listener.
        let claimed = || wait_readable(&[self.offer.listener.as_fd()], Some(Instant::now()));
        if self.offer.folder.offers(&self.offer.name) || claimed() { Ok(()) } else { Err(Reason::Stopped) }
    }

    fn weigh(&self) -> Result<(), Reason> {
        self.stay_on_offer()?;
        let (Offer { folder, name, .. }, memory) = (&self.offer, self.describe()?.memory_bytes);
        let weigh = |ledger: &mut Ledger| folder.offers(name).then(|| ledger.weigh(name, memory, self.request.limits));
        end_all(folder, Ledger::update(folder, weigh)?.unwrap_or_default());
        Ok(())
    }

    fn describe(&self) -> io::Result<SpareReport> {
        let tree = descendants(std::process::id())?;
        // A process that hides its memory, as a setuid helper does, must not hide that of the others.
        let memory = tree.iter().filter_map(|process| Memory::of([process.pid]).ok());
        Ok(SpareReport {
            agent: self.request.name(),
            directory: std::env::current_dir()?.display().to_string(),
            pid: self.keeper.tree.leader(),
            processes: tree.len(),
            memory_bytes: memory.map(|memory| memory.pss_bytes).sum(),
            age_seconds: self.age().as_secs(),
            expires_in_seconds: self.request.limits.ttl.saturating_sub(self.age()).as_secs(),
        })
    }

    fn age(&self) -> Duration {
        since_boot().saturating_sub(self.started)
    }
}

impl<'a> Offer<'a> {
    /// `None` if another spare has the slot, or `warm stop` has run since the launch.
    fn make(planting: &Planting, folder: &'a StateFolder, slot: &'a Slot) -> Result<Option<Self>, Reason> {
        Ledger::update(folder, |ledger| {
            if ledger.stops != planting.stops {
                return Err(Reason::Stopped);
            }
            if ledger.is_backing_off(slot, SystemTime::now()) {
                return Err(Reason::BackingOff);
            }
            let key = slot.key();
            let alive: Vec<_> = folder.sockets()?.into_iter().filter(|name| folder.connect(name).is_ok()).collect();
            if alive.iter().any(|name| name.starts_with(&key)) {
                return Ok(None);
            }
            let (name, listener) = folder.listen(slot)?;
            end_all(folder, ledger.weigh(&name, 0, planting.request.limits));
            Ok(Some(Self { folder, slot, name, listener }))
        })?
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.folder.withdraw(&self.name);
    }
}

/// Waits for no answer: two keepers may be ending each other.
fn end_all(folder: &StateFolder, spares: Vec<(String, Reason)>) {
    for (name, reason) in spares {
        let _ = folder.connect(&name).and_then(|spare| wire::send(&spare, &Question::End(reason)));
    }
}

fn random_password() -> io::Result<String> {
    let mut bytes = [0; 24];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(hex::encode(bytes))
}
