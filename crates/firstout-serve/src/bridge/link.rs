//! The way to one running agent: what it can do, the lines it has yet to read, the calls it has yet to answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use firstout_acp::client::Calls;
use firstout_acp::write_frame;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};

use super::abilities::Abilities;
use super::{State, Timer};
use crate::error::{ApiError, Result};

/// An agent that leaves this much of its input unread has hung. Prompts are refused long before.
const UNSENT_BYTES: usize = 256 << 20;

type Then = Box<dyn FnOnce(&mut State, Result<&RawValue>) + Send>;

pub(super) struct Call {
    pub(super) method: &'static str,
    pub(super) then: Then,
    _deadline: Option<Timer>,
}

pub(super) struct AgentLink {
    pub(super) abilities: Abilities,
    /// Whether a session has ended that this agent had no way to close.
    pub(super) keeps_closed_sessions: bool,
    pub(super) calls: Calls<Call>,
    lines: mpsc::UnboundedSender<Vec<u8>>,
    unsent: Arc<AtomicUsize>,
    fault: Option<oneshot::Sender<String>>,
}

impl AgentLink {
    /// The future writes to the agent. It ends when the link has broken, with the fault if there is one to name.
    pub(super) fn open(
        abilities: Abilities,
        calls: Calls<Call>,
        mut stdin: pipe::Sender,
    ) -> (Self, impl Future<Output = Option<String>>) {
        let (lines, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let (fault, faulted) = oneshot::channel();
        let unsent = Arc::new(AtomicUsize::new(0));
        let link =
            Self { abilities, keeps_closed_sessions: false, calls, lines, unsent: unsent.clone(), fault: Some(fault) };
        let writing = async move {
            while let Some(line) = queue.recv().await
                && write_frame(&mut stdin, &line).await.is_ok()
            {
                unsent.fetch_sub(line.len(), Relaxed);
            }
        };
        let broken = async {
            tokio::select! {
                fault = faulted => fault.ok(),
                () = writing => None,
            }
        };
        (link, broken)
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent.load(Relaxed)
    }

    pub(super) fn send(&mut self, line: Vec<u8>) {
        if self.unsent.fetch_add(line.len(), Relaxed) > UNSENT_BYTES {
            self.fail(format!("it left more than {UNSENT_BYTES} bytes of its input unread"));
        } else {
            let _ = self.lines.send(line);
        }
    }

    /// Has the agent ended and started again.
    fn fail(&mut self, fault: String) {
        if let Some(sender) = self.fault.take() {
            let _ = sender.send(fault);
        }
    }
}

impl State {
    /// Sends a request. `then` runs once: on the answer, at the deadline, or when the agent dies.
    pub(super) fn call(
        &mut self,
        method: &'static str,
        params: impl Serialize,
        deadline: Option<Duration>,
        then: impl FnOnce(&mut Self, Result<&RawValue>) + Send + 'static,
    ) {
        let id = match self.link() {
            Ok(link) => link.calls.next_id(),
            Err(error) => return then(self, Err(error)),
        };
        let timer = deadline.map(|deadline| {
            self.after(deadline, move |state| {
                if let Some(call) = state.take_call(id) {
                    (call.then)(state, Err(ApiError::agent_timeout(method, deadline)));
                }
            })
        });
        if let Some(link) = &mut self.link {
            let request = link.calls.start(method, params, Call { method, then: Box::new(then), _deadline: timer });
            link.send(request);
        }
    }

    /// As [`State::call`] with the usual deadline, for a request handler that awaits what `then` makes of the answer.
    pub(super) fn ask<T: Send + 'static>(
        &mut self,
        method: &'static str,
        params: impl Serialize,
        then: impl FnOnce(&mut Self, Result<&RawValue>) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<Result<T>> {
        let (reply, replied) = oneshot::channel();
        let deadline = self.bridge().config.limits.request_timeout;
        self.call(method, params, Some(deadline), move |state, outcome| drop(reply.send(then(state, outcome))));
        replied
    }

    pub(super) fn take_call(&mut self, id: u64) -> Option<Call> {
        self.link.as_mut()?.calls.give_up(id)
    }
}
