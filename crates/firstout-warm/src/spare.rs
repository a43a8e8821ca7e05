//! A keeper whose agent waits for a claim, and is replaced when it goes stale.

mod agent;
mod held;
mod offer;
mod outside;
mod policy;
mod session;
mod writes;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use firstout_process::{Memory, Peer, SignalQueue, Tree, descendants, since_boot, wait_readable, wire};

use self::agent::WaitingAgent;
use self::offer::Offer;
pub(crate) use self::policy::watch_for;
use crate::fingerprint::Fingerprint;
use crate::folder::{LaunchKey, StateFolder};
use crate::launch_log::LaunchLog;
use crate::messages::{PATIENCE, Question, SpareOrder, SpareReport, set_patience};
use crate::opening::{Call, Opening};
use crate::{Reason, Request, SessionReport};

/// Memory is weighed often while the agent grows, and then at this interval. It also bounds how long a
/// spare that expired during a suspend lives on.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);
const FIRST_WEIGHING: Duration = Duration::from_millis(500);
/// The pause before a stale spare is replaced. It doubles with each spare in a row that lasted less than a minute.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const SHORT_LIFE: Duration = Duration::from_mins(1);

const NO_OPENING: &str = "the latest client asked for none, or signed in first";

/// What lasts from one spare to the one that replaces it.
struct Series<'a> {
    order: &'a SpareOrder,
    folder: &'a StateFolder,
    key: &'a LaunchKey,
    /// Since boot. A replacement has only the time that the first spare had left.
    opened: Duration,
    /// Why the latest spare ended.
    replaces: Option<Reason>,
    /// What has ruled out a spare with a session.
    no_session: Option<Reason>,
    /// How long the next spare waits as a process alone, before it is asked for its session.
    session_delay: Duration,
}

struct Spare<'a> {
    series: &'a Series<'a>,
    offer: Offer<'a>,
    fingerprint: Fingerprint,
    agent: WaitingAgent,
    /// Since boot.
    started: Duration,
    /// The socket of the process that made this spare end. It is closed once the agent's tree has exited.
    asker: Option<UnixStream>,
}

/// Starts a spare unless enough wait, and keeps it to its end. Closing `respawner` says that it is on offer.
pub(crate) fn keep(order: &SpareOrder, respawner: UnixStream) -> io::Result<()> {
    // While there is little memory to copy, and before the pid is used.
    Tree::guard()?;
    let Some(folder) = StateFolder::open_existing() else { return Ok(()) };
    let key = LaunchKey::of(&order.request, &Fingerprint::take(&order.request)?)?;
    let mut series = Series {
        order,
        folder: &folder,
        key: &key,
        opened: since_boot(),
        replaces: None,
        no_session: None,
        session_delay: Duration::ZERO,
    };
    let (mut respawner, mut pause) = (Some(respawner), FIRST_PAUSE);
    loop {
        let (started, mut had_session) = (since_boot(), false);
        let reason = match Spare::start(&series) {
            Ok(Some(spare)) => {
                respawner = None;
                spare.run(&mut had_session)
            }
            Ok(None) => None,
            Err(reason) => {
                LaunchLog::update(&folder, |log| log.record_vacancy(&key, reason.clone()))?;
                Some(reason)
            }
        };
        match reason {
            Some(Reason::NeedsPassword(_)) if reason != series.replaces => {}
            Some(ref reason) if series.opening().is_some() && reason.may_come_from_session() => {
                series.no_session = Some(reason.clone());
            }
            Some(ref reason) if reason.is_staleness() => {
                respawner.take();
                let is_short_lived = since_boot().saturating_sub(started) < series.session_delay + SHORT_LIFE;
                let this_pause = if is_short_lived { pause } else { FIRST_PAUSE };
                // Each saved file can make a session stale. A process alone lasts, so it need not wait as long.
                let process_pause = if had_session { FIRST_PAUSE } else { this_pause };
                series.session_delay = this_pause.saturating_sub(process_pause);
                if !series.outlasts(process_pause)? {
                    return Ok(());
                }
                pause = this_pause * 2;
            }
            _ => return Ok(()),
        }
        series.replaces = reason;
    }
}

impl Series<'_> {
    fn opening(&self) -> Option<&Opening> {
        self.order.opening.as_ref().filter(|_| self.no_session.is_none())
    }

    fn time_left(&self) -> Duration {
        self.order.request.limits.ttl.saturating_sub(since_boot().saturating_sub(self.opened))
    }

    /// Waits for `pause`. False as soon as no replacement is wanted.
    fn outlasts(&self, pause: Duration) -> io::Result<bool> {
        let (stop_signals, end) = (SignalQueue::open(&SignalQueue::STOP)?, Instant::now() + pause);
        while Instant::now() < end {
            let is_wanted = self.time_left() > end.saturating_duration_since(Instant::now())
                && self.folder.sockets_of(self.key)?.len() < self.order.request.spares
                && LaunchLog::update(self.folder, |log| log.stops)? == self.order.stops;
            if !is_wanted || wait_readable(&[stop_signals.as_fd()], Some(end.min(Instant::now() + FIRST_PAUSE / 4))) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl<'a> Spare<'a> {
    fn start(series: &'a Series<'a>) -> Result<Option<Self>, Reason> {
        let request = &series.order.request;
        let fingerprint = Fingerprint::take(request)?;
        // The directory may have been moved since the first spare.
        if LaunchKey::of(request, &fingerprint)? != *series.key {
            return Ok(None);
        }
        let prepared = WaitingAgent::prepare(request, series.replaces.as_ref())?;
        let Some(offer) = Offer::make(series.order, series.folder, series.key)? else { return Ok(None) };
        Ok(Some(Self {
            series,
            offer,
            fingerprint,
            agent: prepared.start(series.opening(), series.session_delay)?,
            started: since_boot(),
            asker: None,
        }))
    }

    fn request(&self) -> &'a Request {
        &self.series.order.request
    }

    /// Returns why the spare ended, if it did so with nobody asking.
    fn run(mut self, had_session: &mut bool) -> Option<Reason> {
        let claim = self.wait_for_claim();
        *had_session = self.agent.sent().len() > 1;
        let Self { series, offer, agent, asker, .. } = self;
        let reason = match claim {
            Ok(shim) => {
                drop(offer);
                agent.serve(&shim);
                return None;
            }
            Err(reason) => reason,
        };
        let _ending = series.folder.mark_ending();
        // Recorded first, for a launch that finds the socket gone or whose claim stays unread. An asker is told.
        if offer.confirm_open().is_ok() {
            let _ = LaunchLog::update(series.folder, |log| log.record_vacancy(series.key, reason.clone()));
        }
        drop(offer);
        let _ = asker.as_ref().map(|asker| wire::send(asker, &Err::<(), _>(&reason)));
        let is_asked_to_end = agent.end();
        (asker.is_none() && !is_asked_to_end).then_some(reason)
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
                self.offer.weigh(self.describe()?.memory_bytes, self.request().limits)?;
                self.confirm_surroundings()?;
                next_weighing = self.age() + self.age().min(LONGEST_SLEEP);
            }
            let sleep = next_weighing.saturating_sub(self.age()).min(self.series.time_left());
            self.agent.wait(Some(self.offer.listener.as_fd()), Instant::now() + sleep);
        }
    }

    /// Returns the connection if it has won the agent.
    fn answer(&mut self, asker: UnixStream) -> Result<Option<UnixStream>, Reason> {
        let question =
            Peer::of(&asker).and_then(|_| set_patience(&asker, PATIENCE)).and_then(|()| wire::receive(&asker));
        // One that has gone needs no answer.
        let reply = |sent: io::Result<()>| sent.or(Ok(()));
        let verdict = match question {
            Ok(Question::Claim(launch, ttl, calls)) => match self.judge(&launch, ttl) {
                Ok(()) if calls.starts_with(self.agent.sent()) => return Ok(Some(asker)),
                Ok(()) => Err(Reason::OtherOpening),
                refusal => refusal,
            },
            Ok(Question::Greet(launch, initialize)) => self
                .greet(&launch, &initialize)
                .and_then(|greeting| reply(wire::send(&asker, &Ok::<_, Reason>(greeting)))),
            Ok(Question::Check(_, latest @ Some(_))) if latest != self.series.order.opening => {
                Err(Reason::OtherOpening)
            }
            Ok(Question::Check(launch, _)) if self.series.time_left() > self.request().limits.ttl / 2 => {
                self.judge(&launch, Duration::MAX)
            }
            Ok(Question::Check(..)) => Err(Reason::Expired),
            Ok(Question::ConfirmSession(launch, opening, launched)) => {
                let is_same = self.series.opening() == Some(&opening) && self.fingerprint.compare(&launch).is_ok();
                let methods = self.agent.closing_methods_for_next_thread(launched).filter(|_| is_same);
                if methods.is_some() {
                    self.judge(&launch, Duration::MAX)?;
                }
                reply(wire::send(&asker, &methods))
            }
            Ok(Question::ReleaseLocks) if self.agent.may_block_others() => Err(Reason::HoldsLock),
            Ok(Question::ReleaseLocks) => Ok(()),
            Ok(Question::Compare(launch)) => reply(wire::send(&asker, &self.fingerprint.compare(&launch))),
            Ok(Question::Describe) => reply(wire::send(&asker, &self.describe()?)),
            Ok(Question::ListPaths) => reply(wire::send(&asker, &self.agent.paths())),
            Ok(Question::End(reason)) => Err(reason),
            // A shim may have died between withdrawing this spare and claiming it.
            Err(_) => self.offer.confirm_open(),
        };
        if verdict.is_err() {
            self.asker = Some(asker);
        }
        verdict.map(|()| None)
    }

    fn greet(&mut self, launch: &Fingerprint, initialize: &Call) -> Result<Option<Vec<u8>>, Reason> {
        self.fingerprint.compare(launch)?;
        self.stay_fit()?;
        self.agent.greeting(initialize)
    }

    /// Once this has passed, the agent makes no system call until its tree is polled or released.
    fn judge(&mut self, launch: &Fingerprint, ttl: Duration) -> Result<(), Reason> {
        self.fingerprint.compare(launch)?;
        self.confirm_surroundings()?;
        self.stay_fit()?;
        if self.age() >= ttl {
            return Err(Reason::Expired);
        }
        self.agent.confirm_fresh()
    }

    /// The date moves on, and the spare's own `PATH` may come to lead elsewhere than the launch's.
    fn confirm_surroundings(&self) -> Result<(), Reason> {
        self.fingerprint.compare(&Fingerprint::take(self.request())?)
    }

    /// Attends to all that can happen while nobody asks.
    fn stay_fit(&mut self) -> Result<(), Reason> {
        self.agent.poll()?;
        if self.series.time_left().is_zero() { Err(Reason::Expired) } else { Ok(()) }
    }

    fn describe(&self) -> io::Result<SpareReport> {
        let tree = descendants(std::process::id())?;
        // A process that hides its memory must not hide that of the others.
        let memory = tree.iter().filter_map(|process| Memory::of([process.pid]).ok());
        Ok(SpareReport {
            agent: self.request().name(),
            directory: std::env::current_dir()?.display().to_string(),
            pid: self.agent.pid(),
            processes: tree.len(),
            memory_bytes: memory.map(|memory| memory.pss_bytes).sum(),
            age_seconds: self.age().as_secs(),
            expires_in_seconds: self.series.time_left().as_secs(),
            replaces: self.series.replaces.as_ref().filter(|reason| reason.is_staleness()).map(ToString::to_string),
            session: self.agent.session_report().or_else(|| {
                let reason = self.series.no_session.as_ref().map_or(NO_OPENING.into(), ToString::to_string);
                self.request().makes_session.then_some(SessionReport::None(reason))
            }),
        })
    }

    fn age(&self) -> Duration {
        since_boot().saturating_sub(self.started)
    }
}
