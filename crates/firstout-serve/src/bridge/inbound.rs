//! Reads the agent's output, and hands each frame to whom it concerns.

use std::borrow::Cow;

use firstout_acp::{FrameReader, Message, client, decode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::net::unix::pipe;

use super::json::fields;
use super::{Bridge, State};
use crate::error::ApiError;
use crate::events::{Event, Origin, Waiting};
use crate::workspace;

/// After this much output the streams and the routes get a turn.
const BYTES_A_TURN: usize = 64 << 10;

/// The little that is read of a notification's parameters. All of them are relayed.
#[derive(Deserialize)]
struct Addressed<'a> {
    #[serde(rename = "sessionId", borrow)]
    session: Cow<'a, str>,
    update: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Extension<'a> {
    #[serde(rename = "sessionId")]
    session: &'a str,
    method: &'a str,
    params: &'a RawValue,
}

impl Bridge {
    /// Handles frames until the output ends, and returns the fault if that is why. Cancel safe.
    /// Without `paced` it waits for no reader, which suits the last words of a dead agent.
    pub(super) async fn pump(&self, frames: &mut FrameReader<pipe::Receiver>, paced: bool) -> Option<String> {
        let mut handled = 0;
        loop {
            if paced {
                self.events.make_room(|| self.state().waiting()).await;
                if handled >= BYTES_A_TURN {
                    handled = 0;
                    tokio::task::yield_now().await;
                }
            }
            let frame = match frames.next().await {
                Ok(frame) => frame?,
                Err(error) => return Some(format!("its output cannot be read: {error}")),
            };
            handled += frame.bytes.len();
            self.state().handle_line(&frame.bytes);
        }
    }
}

impl State {
    fn waiting(&self) -> Waiting {
        match self.link.as_ref().map_or(0, |link| link.calls.waiters().len()) {
            0 => Waiting::Nobody,
            1 => {
                let working = self.sessions.values().find(|session| session.turn.is_some());
                working.map_or(Waiting::Others, |session| session.journal.waiting_alone())
            }
            _ => Waiting::Others,
        }
    }

    fn handle_line(&mut self, line: &[u8]) {
        let decoded = decode(line);
        if let Some(noise) = decoded.noise {
            self.report_noise(noise);
        }
        match decoded.message {
            Some(Message::Response { id, outcome }) => self.handle_response(id, outcome, line),
            Some(Message::Request { id, method, params }) if method == "session/request_permission" => {
                self.request_permission(id, params);
            }
            Some(Message::Request { id, method, .. }) => self.send(client::refusal(id, &method)),
            Some(Message::Notification { method, params }) => match params {
                Some(params) if method == "$/cancel_request" => self.withdraw_permission(&fields(params)["requestId"]),
                _ => self.handle_notification(&method, params, line),
            },
            None => {}
        }
    }

    fn handle_response(&mut self, id: &RawValue, outcome: Result<&RawValue, &RawValue>, line: &[u8]) {
        match (self.link.as_mut().and_then(|link| link.calls.answered(id)), outcome) {
            (Some(call), _) => {
                let outcome = outcome.map_err(|error| self.explain(ApiError::from_agent(call.method, &fields(error))));
                (call.then)(self, outcome);
            }
            (None, Ok(result)) => self.release_if_unwanted(&fields(result)),
            (None, Err(_)) if id.get() == "null" => self.report_noise(line),
            (None, Err(_)) => {}
        }
    }

    /// Adds what the daemon knows of the cause to an error of the agent's.
    fn explain(&self, error: ApiError) -> ApiError {
        if let Err(gone) = workspace::check_exists(&self.bridge().config.workspace) {
            let message = format!("{}. The agent said: {}", gone.message(), error.message());
            return gone.with("error", message);
        }
        match &self.link {
            Some(link) => link.abilities.explain(error),
            None => error,
        }
    }

    fn handle_notification(&mut self, method: &str, params: Option<&RawValue>, line: &[u8]) {
        let is_update = method == "session/update";
        let addressed = params.and_then(|params| Some((params, serde_json::from_str::<Addressed>(params.get()).ok()?)));
        let Some((params, Addressed { session: id, update })) = addressed else {
            if is_update {
                self.report_noise(line);
            }
            return;
        };
        let event = |origin: &Origin| {
            if is_update {
                Event::relayed("session_update", origin, params.get())
            } else {
                Event::new("agent_notification", origin, Extension { session: &id, method, params })
            }
        };
        if let Some(session) = self.sessions.get_mut(&*id) {
            session.journal.publish(event(&session.origin()));
            if let Some(update) = update.filter(|_| is_update) {
                session.observe(update);
            }
        } else if let Some(journal) = self.journal_before_answer(&id) {
            journal.publish(event(&Origin::default()));
        }
    }

    fn report_noise(&mut self, noise: &[u8]) {
        self.bridge().log.noise(&mut self.record.noise_lines, noise);
    }
}
