//! Owns the agent and its sessions.
//!
//! All of it is one [`State`] under one lock, which is never held across an `await`. The answer to a call
//! is handled by a closure, under that lock, before the agent's next frame is looked at.

mod abilities;
mod closing;
mod inbound;
mod json;
mod link;
mod mcp;
mod open_requests;
mod opening;
mod other_instances;
mod permissions;
mod process;
mod prompt;
mod replacement;
mod report;
mod session;
mod settings;
mod supervisor;
mod turns;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot, watch};
use tokio::task::AbortHandle;

use link::AgentLink;
pub(crate) use mcp::McpServers;
pub(crate) use opening::{Opened, Restore, Scope, SessionOptions};
pub(crate) use permissions::Vote;
pub(crate) use prompt::Prompt;
use session::Session;
pub(crate) use session::Setup;
pub(crate) use settings::Setting;
pub use supervisor::Handshake;
use supervisor::{Phase, Record};

use crate::Config;
use crate::error::{ApiError, Result};
use crate::events::Events;
use crate::log::Log;

pub(crate) struct Bridge {
    pub(crate) config: Config,
    pub(crate) log: Log,
    started: Instant,
    events: Events,
    state: Mutex<State>,
    phase: watch::Sender<Phase>,
    /// A session has opened or closed, or a request for one has come or gone.
    use_changed: Notify,
    /// How many replaced processes of the agent have not ended yet.
    retiring: watch::Sender<usize>,
    /// Held while the shared session is looked up or made, so that concurrent callers get the same one.
    sharing: tokio::sync::Mutex<()>,
}

/// The session that a request names, and the client that it says it comes from.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) session: String,
    pub(crate) client: Option<String>,
}

struct State {
    bridge: Weak<Bridge>,
    /// The running agent, from its handshake to its death.
    link: Option<AgentLink>,
    sessions: HashMap<String, Session>,
    /// The session of scope `single`, for each folder that has one.
    shared: HashMap<String, String>,
    /// Requests under way that may open a session.
    claims: usize,
    opening: opening::Opening,
    queues: turns::Queues,
    record: Record,
}

impl Bridge {
    pub(crate) fn new(config: Config) -> Arc<Self> {
        Arc::new_cyclic(|bridge| Self {
            log: Log::new(config.token.clone()),
            started: Instant::now(),
            events: Events::new(config.limits),
            state: Mutex::new(State {
                bridge: bridge.clone(),
                link: None,
                sessions: HashMap::new(),
                shared: HashMap::new(),
                claims: 0,
                opening: opening::Opening::default(),
                queues: turns::Queues::default(),
                record: Record::default(),
            }),
            phase: watch::Sender::new(Phase::Starting),
            use_changed: Notify::new(),
            retiring: watch::Sender::new(0),
            sharing: tokio::sync::Mutex::new(()),
            config,
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under this lock")
    }
}

impl State {
    fn bridge(&self) -> Arc<Bridge> {
        self.bridge.upgrade().expect("the state is part of the bridge")
    }

    fn link(&mut self) -> Result<&mut AgentLink> {
        self.link.as_mut().ok_or_else(|| ApiError::unavailable("agent_unavailable", "The agent is not running"))
    }

    fn send(&mut self, line: Vec<u8>) {
        if let Some(link) = &mut self.link {
            link.send(line);
        }
    }

    fn send_all(&mut self, lines: impl IntoIterator<Item = Vec<u8>>) {
        for line in lines {
            self.send(line);
        }
    }

    /// The caller's session, which now counts as in use.
    fn session(&mut self, caller: &Caller) -> Result<&mut Session> {
        let session = self.sessions.get_mut(&caller.session).ok_or_else(|| ApiError::no_session(&caller.session))?;
        session.admit(caller.client.as_deref())?;
        Ok(session)
    }

    /// Runs `then` after `delay`, unless the timer has been dropped.
    fn after(&self, delay: Duration, then: impl FnOnce(&mut Self) + Send + 'static) -> Timer {
        let bridge = self.bridge();
        let task = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            then(&mut bridge.state());
        });
        Timer(task.abort_handle())
    }
}

struct Timer(AbortHandle);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Waits for what a call's closure sends. Only a shutdown drops a closure without running it.
async fn answer<T>(receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
    receiver.await.unwrap_or_else(|_| Err(ApiError::shutting_down()))
}
