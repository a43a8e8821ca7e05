//! Prompts: admitted, queued for each session, run one at a time, and each given one terminal event.

use std::time::{Duration, Instant};

use firstout_acp::encode;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::fields;
use super::link::AgentLink;
use super::prompt::{Prompt, Turn};
use super::session::Session;
use super::{Bridge, Caller, State};
use crate::error::{ApiError, Result};
use crate::events::{Event, Origin, epoch_ms};

/// Prompts of all sessions that the agent has not read yet.
const QUEUED_BYTES: usize = 128 << 20;

/// Figures over the queues of all sessions.
#[derive(Default)]
pub(super) struct Queues {
    bytes: usize,
    started: u64,
    total_wait: Duration,
    longest_wait: Duration,
    last_wait: Duration,
}

impl Queues {
    pub(super) fn wait_report(&self) -> Value {
        let ms = |duration: Duration| duration.as_secs_f64() * 1000.0;
        let mean = ms(self.total_wait) / self.started.max(1) as f64;
        json!({"count": self.started, "meanMs": mean, "maxMs": ms(self.longest_wait), "lastMs": ms(self.last_wait)})
    }
}

impl Bridge {
    pub(crate) fn prompt(&self, caller: &Caller, mut prompt: Prompt) -> Result<Value> {
        let mut state = self.state();
        state.session(caller)?;
        let abilities = &state.link()?.abilities;
        std::mem::take(&mut prompt.kinds).iter().try_for_each(|kind| abilities.check_block(kind))?;
        let backlog = state.queues.bytes + state.link.as_ref().map_or(0, AgentLink::unsent_bytes);
        let session = state.session(caller)?;
        let (pending, bytes) = (session.prompt_count(), prompt.bytes());
        let full = |message| ApiError::unavailable("prompt_queue_full", message).with("pendingCount", pending);
        if let Some(limit) = self.config.limits.pending_prompts.filter(|&limit| pending >= limit) {
            return Err(full(format!("The session already has {limit} prompts pending")).with("limit", limit));
        }
        if backlog + bytes > QUEUED_BYTES {
            return Err(full(format!("The queued prompts of all sessions would exceed {QUEUED_BYTES} bytes")));
        }

        let journal = &session.journal;
        let accepted = json!({"promptId": prompt.id, "lastEventId": journal.last_id(), "eventEpoch": journal.epoch()});
        journal.reserve();
        if pending > 0 {
            prompt.waited = true;
            let data = json!({"promptId": prompt.id, "text": prompt.preview(), "queuedAt": epoch_ms()});
            session.announce("pending_prompt_added", &prompt.origin, data);
        }
        session.queue.push_back(prompt);
        state.queues.bytes += bytes;
        state.start_next_turn(&caller.session);
        Ok(accepted)
    }

    /// Stops the running turn only. It ends when the agent says so, and the next one then starts.
    pub(crate) fn cancel(&self, caller: &Caller) -> Result<()> {
        let mut state = self.state();
        let session = state.session(caller)?;
        if let Some(turn) = &mut session.turn
            && !std::mem::replace(&mut turn.cancelled, true)
        {
            let origin = Origin::new(Some(&turn.id), caller.client.as_deref());
            session.announce("prompt_cancelled", &origin, json!({}));
        }
        let notice = session.turn.is_some().then(|| cancellation(&caller.session));
        let answers = session.cancel_requests();
        state.send_all(notice.into_iter().chain(answers));
        Ok(())
    }
}

impl State {
    fn start_next_turn(&mut self, id: &str) {
        let Some(session) = self.sessions.get_mut(id).filter(|session| session.turn.is_none()) else { return };
        let Some(prompt) = session.queue.pop_front() else { return };
        let (queues, wait) = (&mut self.queues, prompt.accepted.elapsed());
        queues.bytes -= prompt.bytes();
        queues.started += 1;
        queues.total_wait += wait;
        (queues.longest_wait, queues.last_wait) = (queues.longest_wait.max(wait), wait);

        let after = session.journal.last_id();
        if prompt.waited {
            let data = json!({"promptId": prompt.id, "text": prompt.preview()});
            session.announce("pending_prompt_started", &prompt.origin, data);
        }
        for block in prompt.blocks() {
            session.journal.publish(echo(id, block, &prompt.origin));
        }
        let call = self.link.as_ref().map(|link| link.calls.next_id());
        let Prompt { id: prompt_id, origin, params, waited, .. } = prompt;
        session.turn = Some(Turn { id: prompt_id, origin, after, call, waited, cancelled: false });
        let id = id.to_owned();
        self.call("session/prompt", params, None, move |state, outcome| state.finish_turn(&id, outcome));
    }

    fn finish_turn(&mut self, id: &str, outcome: Result<&RawValue>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let answers = session.cancel_requests();
        let Some(turn) = session.turn.take() else { return };
        session.last_used = Instant::now();
        match outcome.map(fields) {
            Ok(mut result) if result["stopReason"].is_string() => {
                result["promptId"] = turn.id.as_str().into();
                session.announce("turn_complete", &turn.origin, result);
            }
            Ok(_) => {
                let error = ApiError::bad_answer("The agent ended the turn without a stopReason");
                session.fail_prompt(&turn.id, &turn.origin, &error);
            }
            Err(error) => session.fail_prompt(&turn.id, &turn.origin, &error),
        }
        if turn.waited {
            session.announce(
                "pending_prompt_completed",
                &turn.origin,
                json!({"promptId": turn.id, "state": "completed"}),
            );
        }
        self.send_all(answers);
        self.start_next_turn(id);
    }

    /// Fails the running and the queued prompts of a session that is ending.
    pub(super) fn abandon_prompts(&mut self, session: &mut Session, error: &ApiError) {
        let answers = session.cancel_requests();
        if let Some(turn) = session.turn.take() {
            turn.call.and_then(|call| self.take_call(call));
            self.send(cancellation(&session.id));
            session.fail_prompt(&turn.id, &turn.origin, error);
        }
        self.send_all(answers);
        for prompt in std::mem::take(&mut session.queue) {
            self.queues.bytes -= prompt.bytes();
            session.fail_prompt(&prompt.id, &prompt.origin, error);
        }
    }
}

impl Session {
    fn fail_prompt(&self, id: &str, origin: &Origin, error: &ApiError) {
        let code = error.field("code");
        let code = code.as_str().map_or_else(|| code.to_string(), String::from);
        let mut data = json!({"promptId": id, "message": error.message(), "code": code});
        if !error.field("data").is_null() {
            data["data"] = error.field("data").clone();
        }
        self.announce("turn_error", origin, data);
    }
}

fn cancellation(session: &str) -> Vec<u8> {
    encode::notification("session/cancel", json!({"sessionId": session}))
}

/// Shows the session's other clients what was asked.
fn echo(session: &str, block: &RawValue, origin: &Origin) -> Event {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        session_id: &'a str,
        update: Update<'a>,
    }
    #[derive(Serialize)]
    #[serde(tag = "sessionUpdate", rename = "user_message_chunk")]
    struct Update<'a> {
        content: &'a RawValue,
        #[serde(rename = "_meta")]
        meta: Value,
    }
    let update = Update { content: block, meta: json!({"source": "bridge-echo"}) };
    Event::new("session_update", origin, Params { session_id: session, update })
}
