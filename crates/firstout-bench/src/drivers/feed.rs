//! Carries events from a driver's readers straight into the tracker of the current turn, with no queue between.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use firstout_results::{Failure, Milestone};
use firstout_targets::{LocalUpdate, Settings};
use tokio::sync::watch;

use crate::clock::{Clock, Listener};
use crate::provider::Ledger;
use crate::turn::{Event, Tracker, Turn};

/// Clones share one turn.
#[derive(Clone)]
pub(crate) struct Feed {
    state: Arc<watch::Sender<State>>,
    pub(super) marks: Arc<[LocalUpdate]>,
    ledger: Option<Ledger>,
    listener: Arc<OnceLock<Listener>>,
}

#[derive(Default)]
struct State {
    turn: Option<Live>,
    ends_at_first_output: bool,
    /// Streams that have ended: that of one session, or of all.
    ended: Vec<(Option<String>, Failure)>,
}

struct Live {
    session: String,
    clock: Clock,
    since: Instant,
    tracker: Tracker,
}

impl Feed {
    pub(crate) fn new(settings: &Settings, ledger: Option<Ledger>) -> Self {
        let marks = settings.local_updates.values().cloned().collect();
        Self { state: Arc::default(), marks, ledger, listener: Arc::default() }
    }

    pub(crate) fn end_turns_at_first_output(&self) {
        self.state.send_modify(|state| state.ends_at_first_output = true);
    }

    /// Sets who hears the milestones of this launch.
    pub(crate) fn tell(&self, listener: Option<Listener>) {
        if let Some(listener) = listener {
            self.listener.get_or_init(|| listener);
        }
    }

    pub(crate) fn announce(&self, milestone: Milestone) {
        if let Some(listener) = self.listener.get() {
            listener(milestone);
        }
    }

    /// Events from before this call belong to no turn.
    pub(crate) fn begin(&self, session: &str, prompt: &str, clock: Clock) {
        if let Some(ledger) = &self.ledger {
            ledger.expect(prompt, self.listener.get().cloned());
        }
        let tracker = Tracker::new(prompt, self.ledger.is_some());
        let live = Live { session: session.into(), clock, since: Instant::now(), tracker };
        self.state.send_modify(|state| state.turn = Some(live));
    }

    pub(super) fn accept(&self, prompt_id: String) {
        self.change(|live| live.tracker.handle_acceptance(prompt_id));
    }

    /// `read` gets the time and the current prompt's id, and is called only if `session` is in a turn.
    pub(super) fn event(&self, session: &str, at: Instant, read: impl FnOnce(f64, Option<String>) -> Event) {
        self.change(|live| {
            if live.session == session && at >= live.since {
                live.tracker.handle_event(read(live.clock.ms(at), live.tracker.turn().prompt_id.clone()));
            }
        });
    }

    pub(super) fn stream_ended(&self, session: Option<&str>, failure: Failure) {
        self.state.send_modify(|state| state.ended.push((session.map(String::from), failure)));
    }

    /// Waits for the turn's end. Buffered events may hold the terminal, so a stream's end counts only
    /// once the prompt is accepted.
    pub(crate) async fn end(&self) -> Result<(), Failure> {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(end) = self.state.borrow().end() {
                return end;
            }
            let _ = changes.changed().await;
        }
    }

    pub(crate) fn turn(&self) -> Option<Turn> {
        self.state.borrow().turn.as_ref().map(|live| live.tracker.turn().clone())
    }

    fn change(&self, edit: impl FnOnce(&mut Live)) {
        self.state.send_if_modified(|state| {
            if let Some(live) = &mut state.turn {
                if let Some(ready) = self.ledger.as_ref().and_then(|ledger| ledger.turn().ready) {
                    live.tracker.handle_provider_ready(live.clock.ms(ready));
                }
                let had_output = live.tracker.turn().first_output.is_some();
                edit(live);
                if !had_output && live.tracker.turn().first_output.is_some() {
                    self.announce(Milestone::FirstOutput);
                }
            }
            state.end().is_some()
        });
    }
}

impl State {
    fn end(&self) -> Option<Result<(), Failure>> {
        let live = self.turn.as_ref()?;
        if self.ends_at_first_output && live.tracker.turn().first_output.is_some() {
            return Some(Ok(()));
        }
        let ended =
            self.ended.iter().find(|(session, _)| session.as_ref().is_none_or(|session| *session == live.session));
        let cut_off = ended.filter(|_| live.tracker.turn().prompt_id.is_some());
        live.tracker.poll_end().or_else(|| cut_off.map(|(_, failure)| Err(failure.clone())))
    }
}
