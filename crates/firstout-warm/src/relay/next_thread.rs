//! With `--session`: when an agent in use is asked for its next thread's session, and whether that is still good.
//!
//! An agent in use is not traced. But the launch's next spare is, and has made the same session. So a session is
//! made only while such a spare waits, and is used only if that spare is still fresh.

use std::time::{Duration, SystemTime};

use super::next_session::NextSession;
use crate::Request;
use crate::fingerprint::Fingerprint;
use crate::folder::{LaunchKey, StateFolder};
use crate::messages::Question;
use crate::opening::{Call, Opening};

/// How often the spare is looked for.
pub(super) const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// Each session runs hooks and servers, so after this many unused ones in a row no more are made.
const MOST_UNUSED: usize = 3;
/// Any other request, such as `authenticate` or `session/set_model`, may change what a new session gets.
const HARMLESS_METHODS: [&str; 6] =
    ["session/prompt", "session/new", "session/load", "session/resume", "session/list", "session/close"];

pub(crate) struct NextThread {
    request: Request,
    key: LaunchKey,
    launched: SystemTime,
    made: Option<Made>,
    unused: usize,
}

struct Made {
    /// The socket of the spare that has read the same files.
    spare: String,
    opening: Opening,
    closing_methods: Vec<String>,
    is_outdated: bool,
}

impl NextThread {
    /// `launched` is before the agent was started or found fresh.
    pub(crate) fn new(request: &Request, key: &LaunchKey, launched: SystemTime) -> Self {
        Self { request: request.clone(), key: key.clone(), launched, made: None, unused: 0 }
    }

    /// The methods that end a session, if that spare has this one ready and nothing that it has read has changed.
    fn confirm(&self, spare: &str, opening: &Opening) -> Option<Vec<String>> {
        let question = Question::ConfirmSession(Fingerprint::take(&self.request).ok()?, opening.clone(), self.launched);
        StateFolder::open_existing()?.ask(spare, &question).ok()?
    }

    /// For a launch that is quiet. Returns the session to ask for, if one is due.
    pub(super) fn find_due(&mut self, opening: Opening) -> Option<Call> {
        if self.made.is_some() || self.unused >= MOST_UNUSED {
            return None;
        }
        let spares = StateFolder::open_existing()?.sockets_of(&self.key).ok()?;
        let (closing_methods, spare) = spares.into_iter().find_map(|it| Some((self.confirm(&it, &opening)?, it)))?;
        let call = opening[1].clone();
        self.made = Some(Made { spare, opening, closing_methods, is_outdated: false });
        Some(call)
    }

    pub(super) fn note_request(&mut self, method: &str) {
        if let Some(made) = &mut self.made {
            made.is_outdated |= !HARMLESS_METHODS.contains(&method);
        }
    }

    /// Whether the session that was made is what `call` would give now.
    pub(super) fn may_answer(&mut self, call: &Call) -> bool {
        let Some(made) = self.made.as_ref().filter(|made| made.opening[1] == *call) else { return false };
        let is_fresh = !made.is_outdated && self.confirm(&made.spare, &made.opening).is_some();
        self.made.iter_mut().for_each(|made| made.is_outdated = !is_fresh);
        is_fresh
    }

    pub(super) fn note_used(&mut self) {
        (self.made, self.unused) = (None, 0);
    }

    /// Returns the requests that end a session which can no longer be used.
    pub(super) fn close_if_stale(&mut self, session: &mut NextSession, is_ending: bool) -> Vec<u8> {
        let is_good = |made: &Made| {
            let waits = || StateFolder::open_existing().is_some_and(|folder| folder.offers(&made.spare));
            !is_ending && !made.is_outdated && session.is_ready() && waits()
        };
        let Some(made) = self.made.take_if(|made| !session.is_being_made() && !is_good(made)) else {
            return Vec::new();
        };
        // An agent that cannot end a session keeps its servers running.
        self.unused = if made.closing_methods.is_empty() { MOST_UNUSED } else { self.unused + 1 };
        session.close(&made.closing_methods)
    }
}
