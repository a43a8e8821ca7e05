//! The session that a spare makes in advance. Nothing but the client's opening, and the session's end, is ever sent.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::held::HeldOutput;
use crate::Reason;
use crate::opening::{Call, Opening, Response};

pub(super) struct EarlySession {
    opening: Opening,
    /// How many requests have been sent, and the result of each that has been answered.
    sent: usize,
    results: Vec<Value>,
    /// How much of stdout has been searched for responses.
    searched: usize,
    /// Where the response to `initialize` ends.
    greeting_end: Option<usize>,
    /// The session is not asked for before this.
    due_at: Instant,
    /// A launch is about to claim the agent as it is.
    is_paused: bool,
    /// What is left to send for its end. `None` until that has begun.
    closing: Option<VecDeque<Call>>,
}

impl EarlySession {
    pub(super) fn begin(opening: &Opening, output: &HeldOutput, delay: Duration) -> Result<Self, Reason> {
        output.send(&opening[0].line(0))?;
        Ok(Self {
            opening: opening.clone(),
            sent: 1,
            results: Vec::new(),
            searched: 0,
            greeting_end: None,
            due_at: Instant::now() + delay,
            is_paused: false,
            closing: None,
        })
    }

    /// The requests that the agent has been sent.
    pub(super) fn sent(&self) -> &[Call] {
        &self.opening[..self.sent.min(self.opening.len())]
    }

    pub(super) fn is_ready(&self) -> bool {
        self.results.len() >= self.opening.len()
    }

    /// Takes note of a response, and asks for the session once the agent is initialized. True when it has just asked.
    pub(super) fn advance(&mut self, output: &mut HeldOutput) -> Result<bool, Reason> {
        self.receive(output)?;
        let is_due = self.sent == 1 && self.results.len() == 1 && !self.is_paused && Instant::now() >= self.due_at;
        if is_due {
            output.send(&self.opening[1].line(1))?;
            self.sent = 2;
        }
        Ok(is_due)
    }

    fn receive(&mut self, output: &mut HeldOutput) -> Result<(), Reason> {
        let Some(unread) = output.stdout().get(self.searched..).filter(|_| self.results.len() < self.sent) else {
            return Ok(());
        };
        let Some(response) = Response::find(unread, self.results.len()) else {
            self.searched += unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            return Ok(());
        };
        self.searched += response.end;
        self.greeting_end.get_or_insert(self.searched);
        self.results.push(response.result.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default());
        match self.sent().get(self.results.len() - 1) {
            Some(call) if response.result.is_none() => {
                Err(Reason::NoSession(format!("the agent refused {}", call.method)))
            }
            _ => Ok(()),
        }
    }

    /// The agent's output up to its response to `initialize`, if it has gone on to the session. If not, it never will.
    pub(super) fn greeting(&mut self, output: &mut HeldOutput) -> Option<Vec<u8>> {
        self.is_paused = true;
        self.greeting_end.filter(|_| self.sent == 2).map(|end| output.stdout()[..end].into())
    }

    /// For an agent that has answered `initialize`.
    pub(super) fn closing_methods(&self, own_method: Option<&str>) -> Vec<String> {
        let offered = |name: &&str| self.results[0]["agentCapabilities"]["sessionCapabilities"][name].is_object();
        let standard = ["close", "delete"].into_iter().filter(offered).map(|name| format!("session/{name}"));
        own_method.map_or_else(|| standard.collect(), |method| vec![method.to_owned()])
    }

    /// Takes the next step in closing and deleting the session. True once none is left.
    pub(super) fn close(&mut self, output: &mut HeldOutput, own_method: Option<&str>) -> bool {
        let _ = self.receive(output);
        if self.sent < 2 {
            return true;
        }
        if self.results.len() < self.sent {
            return false;
        }
        let methods = self.closing_methods(own_method);
        let closing = self.closing.get_or_insert_with(|| {
            let id = self.results[1].get("sessionId");
            methods.into_iter().filter_map(|method| Some(Call { method, params: json!({"sessionId": id?}) })).collect()
        });
        let Some(call) = closing.pop_front() else { return true };
        self.sent += 1;
        output.send(&call.line(self.sent - 1)).is_err()
    }
}
