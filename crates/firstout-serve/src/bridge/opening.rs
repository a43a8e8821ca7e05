//! Sessions begin: create, load and resume.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use super::json::fields;
use super::session::Session;
use super::settings::Settings;
use super::{Bridge, Caller, Setting, State, answer};
use crate::error::{ApiError, Result};
use crate::events::Journal;

/// Unknown session ids that updates are held for, beyond one for each create under way.
const SPARE_JOURNALS: usize = 1024;
/// ACP's "resource not found", and Qwen Code's own code for a missing session.
const NOT_FOUND_CODES: [i64; 2] = [-32002, -32023];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Single,
    Thread,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restore {
    Load,
    Resume,
}

/// Sessions that the agent has been asked for and has not yet given.
#[derive(Default)]
pub(super) struct Opening {
    /// Tickets, which count up, of the creates under way.
    creates: BTreeSet<u64>,
    last_ticket: u64,
    /// Updates for ids that a create may yet return, each with the newest ticket that could be its own.
    early: HashMap<String, (u64, Journal)>,
    /// Whoever wants the same session waits for the sender to be dropped.
    restores: HashMap<String, (Journal, watch::Sender<()>)>,
}

/// The answer to create, load and resume.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Attachment {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    compacted_replay: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    live_journal: Option<Box<RawValue>>,
}

/// A client's place in a session.
struct Seat {
    caller: Caller,
    attached: bool,
}

/// What a caller asks for along with a session.
#[derive(Debug, Default)]
pub(crate) struct Wishes {
    pub(crate) client: Option<String>,
    pub(crate) mode: Option<String>,
    pub(crate) model: Option<String>,
}

impl Bridge {
    pub(crate) async fn create(&self, scope: Scope, wishes: Wishes) -> Result<Attachment> {
        self.ready().await?;
        // Held until the mode is set: nobody may join a session that a refused mode is about to close.
        let _sharing = if scope == Scope::Single { Some(self.sharing.lock().await) } else { None };
        let (reply, replied) = oneshot::channel();
        self.state().create(scope, wishes.client.as_deref(), reply)?;
        self.furnish(answer(replied).await?, wishes, None).await
    }

    pub(crate) async fn restore(&self, id: String, how: Restore, wishes: Wishes) -> Result<Attachment> {
        self.ready().await?;
        loop {
            let other = self.state().opening.restores.get(&id).map(|(_, done)| done.subscribe());
            let Some(mut other) = other else { break };
            let _ = other.changed().await;
        }
        let (reply, replied) = oneshot::channel();
        self.state().restore(id, how, wishes.client.as_deref(), reply)?;
        self.furnish(answer(replied).await?, wishes, Some(how)).await
    }

    async fn furnish(&self, seat: Seat, wishes: Wishes, restored: Option<Restore>) -> Result<Attachment> {
        let Seat { caller, attached } = seat;
        if let Some(mode) = wishes.mode
            && let Err(error) = self.set(&caller, Setting::Mode, mode).await
        {
            // A session in a laxer mode than was asked for must not be handed out.
            if caller.client != wishes.client {
                let _ = self.detach(&caller);
            }
            return Err(error);
        }
        if let Some(model) = wishes.model {
            // The stream tells of a failure, as `model_switch_failed`.
            let _ = self.set(&caller, Setting::Model, model).await;
        }

        let mut state = self.state();
        let session = state.session(&caller)?;
        let mut fields = json!({
            "sessionId": session.id,
            "workspaceCwd": self.config.workspace,
            "attached": attached,
            "clientId": caller.client,
            "createdAt": session.created_at,
            "hasActivePrompt": session.turn.is_some(),
            "eventEpoch": session.journal.epoch(),
        });
        if restored.is_some() {
            fields["state"] = session.settings.to_json();
            fields["lastEventId"] = session.journal.last_id().into();
        }
        if restored != Some(Restore::Load) {
            return Ok(Attachment { fields, compacted_replay: None, live_journal: None });
        }
        let transcript = session.journal.transcript(session.turn.as_ref().map(|turn| turn.after));
        if transcript.truncated {
            fields["partial"] = true.into();
            fields["replayError"] =
                "The start of the history is missing: it exceeded the daemon's limit, or the session was resumed"
                    .into();
        }
        Ok(Attachment { fields, compacted_replay: Some(transcript.finished), live_journal: Some(transcript.running) })
    }
}

type Reply = oneshot::Sender<Result<Seat>>;

impl State {
    fn create(&mut self, scope: Scope, client: Option<&str>, reply: Reply) -> Result<()> {
        if let Some(shared) = self.shared.clone().filter(|_| scope == Scope::Single) {
            self.seat(Ok(shared), client, true, reply);
            return Ok(());
        }
        let bridge = self.bridge();
        self.check_room()?;
        self.opening.last_ticket += 1;
        let ticket = self.opening.last_ticket;
        self.opening.creates.insert(ticket);
        let params = json!({"cwd": bridge.config.workspace, "mcpServers": []});
        self.call("session/new", params, Some(bridge.config.limits.request_timeout), move |state, outcome| {
            let opened = outcome.map(fields).and_then(|result| state.open_created(result));
            let Opening { creates, early, .. } = &mut state.opening;
            creates.remove(&ticket);
            early.retain(|_, (newest, _)| creates.first().is_some_and(|oldest| oldest <= newest));
            if let (Ok(id), Scope::Single) = (&opened, scope) {
                state.shared.get_or_insert_with(|| id.clone());
            }
            state.seat(opened, None, false, reply);
        });
        Ok(())
    }

    fn open_created(&mut self, result: Value) -> Result<String> {
        let id = result["sessionId"].as_str().filter(|id| !id.is_empty());
        let id =
            id.ok_or_else(|| ApiError::bad_answer("The agent's answer to session/new has no sessionId"))?.to_owned();
        if self.is_taken(&id) {
            return Err(ApiError::bad_answer(format!(
                "The agent gave the new session the id of an open one, \"{id}\""
            )));
        }
        let journal = self.opening.early.remove(&id).map_or_else(|| self.bridge().events.journal(), |early| early.1);
        self.open(id.clone(), journal, result);
        Ok(id)
    }

    fn restore(&mut self, id: String, how: Restore, client: Option<&str>, reply: Reply) -> Result<()> {
        if self.sessions.contains_key(&id) {
            self.seat(Ok(id), client, true, reply);
            return Ok(());
        }
        let abilities = &self.link()?.abilities;
        let method = match how {
            Restore::Resume if abilities.resume => "session/resume",
            _ if abilities.load => "session/load",
            Restore::Load => return Err(ApiError::unsupported("loading a closed session")),
            Restore::Resume => return Err(ApiError::unsupported("resuming a closed session")),
        };
        self.check_room()?;
        let bridge = self.bridge();
        self.opening.restores.insert(id.clone(), (bridge.events.journal(), watch::Sender::new(())));
        let params = json!({"sessionId": id, "cwd": bridge.config.workspace, "mcpServers": []});
        self.call(method, params, Some(bridge.config.limits.restore_timeout), move |state, outcome| {
            let Some((journal, _)) = state.opening.restores.remove(&id) else { return };
            let opened = match outcome {
                Ok(result) => {
                    journal.seed(method == "session/load");
                    state.open(id.clone(), journal, fields(result));
                    Ok(id)
                }
                Err(error) if NOT_FOUND_CODES.iter().any(|code| error.field("code") == code) => {
                    Err(ApiError::no_session(&id))
                }
                Err(error) => Err(error),
            };
            state.seat(opened, None, false, reply);
        });
        Ok(())
    }

    fn open(&mut self, id: String, journal: Journal, result: Value) {
        let settings = Settings::new(result);
        self.record.has_modes = settings.offers(Setting::Mode);
        self.record.has_models = settings.offers(Setting::Model);
        self.sessions.insert(id.clone(), Session::new(id, journal, settings));
    }

    /// Makes the caller a client of the session. A session whose creator has hung up is closed again.
    fn seat(&mut self, opened: Result<String>, client: Option<&str>, attached: bool, reply: Reply) {
        let seat = opened.and_then(|id| {
            let client = self.sessions.get_mut(&id).ok_or_else(|| ApiError::no_session(&id))?.attach(client);
            Ok(Seat { caller: Caller { session: id, client: Some(client) }, attached })
        });
        if let Err(Ok(seat)) = reply.send(seat) {
            let _ = self.detach(&seat.caller);
        }
    }

    fn check_room(&self) -> Result<()> {
        let count = self.sessions.len() + self.opening.creates.len() + self.opening.restores.len();
        match self.bridge().config.limits.sessions {
            Some(limit) if count >= limit => {
                let message = format!("The daemon already has {limit} sessions (--max-sessions)");
                Err(ApiError::unavailable("session_limit_exceeded", message).with("limit", limit))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_taken(&self, id: &str) -> bool {
        self.sessions.contains_key(id) || self.opening.restores.contains_key(id)
    }

    /// Where an update goes that precedes the answer to session/new or session/load, if it may be one.
    pub(super) fn journal_before_answer(&mut self, id: &str) -> Option<&Journal> {
        let bridge = self.bridge();
        let Opening { creates, last_ticket, early, restores } = &mut self.opening;
        if let Some((journal, _)) = restores.get(id) {
            return Some(journal);
        }
        if creates.is_empty() || (!early.contains_key(id) && early.len() >= creates.len() + SPARE_JOURNALS) {
            return None;
        }
        Some(&early.entry(id.into()).or_insert_with(|| (*last_ticket, bridge.events.journal())).1)
    }
}
