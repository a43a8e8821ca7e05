//! Sessions end: close, detach and reap.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::session::Session;
use super::{Bridge, Caller, State};
use crate::error::{ApiError, Result};
use crate::events::Origin;

/// A close waits this long for the agent to let go, so that a load which follows does not overtake it.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

impl Bridge {
    pub(crate) async fn close(&self, caller: &Caller) -> Result<()> {
        self.state().session(caller)?;
        let released = self.state().close(&caller.session, "client_close", caller.client.as_deref());
        let _ = released.await;
        Ok(())
    }

    pub(crate) fn detach(&self, caller: &Caller) -> Result<()> {
        self.state().detach(caller)
    }

    /// Closes the sessions that were left idle with no client, for as long as it is polled.
    pub(crate) async fn reap(&self) {
        let limits = self.config.limits;
        let Some((interval, timeout)) = limits.reap_interval.zip(limits.idle_timeout) else { return };
        loop {
            tokio::time::sleep(interval.min(timeout)).await;
            let mut state = self.state();
            state.sessions.values().for_each(|session| session.journal.trim());
            let abandoned = state.sessions.values().filter(|session| session.is_abandoned(timeout));
            for id in abandoned.map(|session| session.id.clone()).collect::<Vec<_>>() {
                state.close(&id, "idle_timeout", None);
            }
        }
    }
}

impl State {
    /// An answer that came after its deadline may hold a session that nobody will use.
    pub(super) fn release_if_unwanted(&mut self, result: &Value) {
        if let Some(id) = result["sessionId"].as_str().filter(|id| !self.is_taken(id)) {
            self.release(id);
        }
    }

    pub(super) fn detach(&mut self, caller: &Caller) -> Result<()> {
        let session = self.session(caller)?;
        session.clients.retain(|client| Some(client) != caller.client.as_ref());
        if session.clients.is_empty() && session.turn.is_none() {
            self.close(&caller.session, "last_client_detached", caller.client.as_deref());
        }
        Ok(())
    }

    /// The receiver ends when the agent has let go of the session, or has had its time to.
    fn close(&mut self, id: &str, reason: &str, client: Option<&str>) -> oneshot::Receiver<()> {
        if let Some(session) = self.sessions.remove(id) {
            let mut farewell = json!({"reason": reason});
            if let Some(client) = client {
                farewell["closedBy"] = client.into();
            }
            let error = ApiError::unavailable("session_closed", "The session was closed");
            self.end_session(session, &error, "session_closed", farewell);
        }
        self.release(id)
    }

    fn release(&mut self, id: &str) -> oneshot::Receiver<()> {
        let (done, released) = oneshot::channel();
        let Some(link) = &mut self.link else { return released };
        if let Some(method) = link.abilities.close {
            self.call(method, json!({"sessionId": id}), Some(CLOSE_WAIT), move |_, _| drop(done));
        } else {
            link.keeps_closed_sessions = true;
            self.bridge().use_changed.notify_one();
        }
        released
    }

    /// Fails the session's prompts with `error`, and ends its streams with an event of `kind`.
    pub(super) fn end_session(&mut self, mut session: Session, error: &ApiError, kind: &'static str, data: Value) {
        if self.shared.get(&session.cwd) == Some(&session.id) {
            self.shared.remove(&session.cwd);
        }
        self.abandon_prompts(&mut session, error);
        session.announce(kind, &Origin::default(), data);
    }
}
