//! Sessions begin: create, load and resume.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use super::json::fields;
use super::session::{Session, Setup};
use super::settings::SessionSettings;
use super::{Bridge, Caller, Setting, State, answer};
use crate::error::{ApiError, Result};
use crate::events::{Journal, Transcript};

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
pub(crate) struct Opened {
    pub(crate) fields: Value,
    pub(crate) transcript: Option<Transcript>,
}

/// A client's place in a session.
struct Attachment {
    caller: Caller,
    /// Whether the session was open already.
    attached: bool,
}

/// What a caller asks for along with a session.
#[derive(Debug)]
pub(crate) struct SessionOptions {
    pub(crate) client: Option<String>,
    pub(crate) setup: Setup,
    pub(crate) mode: Option<String>,
    pub(crate) model: Option<String>,
}

impl Bridge {
    pub(crate) async fn create(&self, scope: Scope, options: SessionOptions) -> Result<Opened> {
        let _claim = self.claim_agent().await?;
        // Held until the mode is set: nobody may join a session that a refused mode is about to close.
        let _sharing = if scope == Scope::Single { Some(self.sharing.lock().await) } else { None };
        let (reply, replied) = oneshot::channel();
        self.state().create(scope, &options, reply)?;
        self.finish_opening(answer(replied).await?, options, None).await
    }

    pub(crate) async fn restore(&self, id: String, how: Restore, options: SessionOptions) -> Result<Opened> {
        let _claim = self.claim_agent().await?;
        // A replaced process may write to the session's files until it has ended.
        self.wait_for_retired().await;
        loop {
            let other = self.state().opening.restores.get(&id).map(|(_, done)| done.subscribe());
            let Some(mut other) = other else { break };
            let _ = other.changed().await;
        }
        let (reply, replied) = oneshot::channel();
        self.state().restore(id, how, &options, reply)?;
        self.finish_opening(answer(replied).await?, options, Some(how)).await
    }

    /// Applies the options and describes the session. If that fails, a client that was new to it leaves again.
    async fn finish_opening(
        &self,
        attachment: Attachment,
        options: SessionOptions,
        restored: Option<Restore>,
    ) -> Result<Opened> {
        let caller = &attachment.caller;
        let opened = async {
            if let Some(mode) = options.mode {
                // A session in a laxer mode than was asked for must not be handed out.
                self.set(caller, Setting::Mode, mode).await?;
            }
            if let Some(model) = options.model {
                // The stream tells of a failure, as `model_switch_failed`.
                let _ = self.set(caller, Setting::Model, model).await;
            }
            describe(self.state().session(caller)?, &attachment, restored)
        };
        let opened = opened.await;
        if opened.is_err() && caller.client != options.client {
            let _ = self.detach(caller);
        }
        opened
    }
}

fn describe(session: &Session, attachment: &Attachment, restored: Option<Restore>) -> Result<Opened> {
    let mut fields = json!({
        "sessionId": session.id,
        "workspaceCwd": session.cwd,
        "attached": attachment.attached,
        "clientId": attachment.caller.client,
        "createdAt": session.created_at,
        "hasActivePrompt": session.turn.is_some(),
        "eventEpoch": session.journal.epoch(),
    });
    if restored.is_some() {
        fields["state"] = session.settings.to_json();
        fields["lastEventId"] = session.journal.last_id().into();
    }
    if restored != Some(Restore::Load) {
        return Ok(Opened { fields, transcript: None });
    }
    let transcript = session.journal.transcript(session.turn.as_ref().map(|turn| turn.after)).ok_or_else(|| {
        let message = "The histories that are being sent would exceed twice --max-total-event-bytes";
        ApiError::unavailable("load_limit_exceeded", message)
    })?;
    if transcript.is_truncated() {
        fields["partial"] = true.into();
        fields["replayError"] =
            "The start of the history is missing: it exceeded the daemon's limit, or the session was resumed".into();
    }
    Ok(Opened { fields, transcript: Some(transcript) })
}

type Reply = oneshot::Sender<Result<Attachment>>;

impl State {
    fn create(&mut self, scope: Scope, options: &SessionOptions, reply: Reply) -> Result<()> {
        if let Some(shared) = self.shared.get(&options.setup.cwd).filter(|_| scope == Scope::Single) {
            return self.join(shared.clone(), options, reply);
        }
        let (setup, deadline) = (options.setup.clone(), self.bridge().config.limits.request_timeout);
        self.check_can_open(&setup)?;
        self.opening.last_ticket += 1;
        let ticket = self.opening.last_ticket;
        self.opening.creates.insert(ticket);
        self.call("session/new", &options.setup, Some(deadline), move |state, outcome| {
            let cwd = setup.cwd.clone();
            let opened = outcome.map(fields).and_then(|result| state.open_created(setup, result));
            let Opening { creates, early, .. } = &mut state.opening;
            creates.remove(&ticket);
            early.retain(|_, (newest, _)| creates.first().is_some_and(|oldest| oldest <= newest));
            if let (Ok(id), Scope::Single) = (&opened, scope) {
                state.shared.entry(cwd).or_insert_with(|| id.clone());
            }
            state.attach(opened, None, false, reply);
        });
        Ok(())
    }

    fn open_created(&mut self, setup: Setup, result: Value) -> Result<String> {
        let id = result["sessionId"].as_str().filter(|id| !id.is_empty());
        let id =
            id.ok_or_else(|| ApiError::bad_answer("The agent's answer to session/new has no sessionId"))?.to_owned();
        if self.is_taken(&id) {
            return Err(ApiError::bad_answer(format!(
                "The agent gave the new session the id of an open one, \"{id}\""
            )));
        }
        let journal = self.opening.early.remove(&id).map_or_else(|| self.bridge().events.journal(), |early| early.1);
        self.open(id.clone(), setup, journal, result);
        Ok(id)
    }

    fn restore(&mut self, id: String, how: Restore, options: &SessionOptions, reply: Reply) -> Result<()> {
        if self.sessions.contains_key(&id) {
            return self.join(id, options, reply);
        }
        let abilities = &self.link()?.abilities;
        let method = match how {
            Restore::Resume if abilities.resume => "session/resume",
            _ if abilities.load => "session/load",
            Restore::Load => return Err(ApiError::unsupported("loading a closed session")),
            Restore::Resume => return Err(ApiError::unsupported("resuming a closed session")),
        };
        let (setup, bridge) = (options.setup.clone(), self.bridge());
        self.check_can_open(&setup)?;
        let journal = bridge.events.journal();
        journal.expect_replay();
        self.opening.restores.insert(id.clone(), (journal, watch::Sender::new(())));
        let mut params = json!(setup);
        params["sessionId"] = id.as_str().into();
        self.call(method, params, Some(bridge.config.limits.restore_timeout), move |state, outcome| {
            let Some((journal, _)) = state.opening.restores.remove(&id) else { return };
            let opened = match outcome {
                Ok(result) => {
                    journal.seed(method == "session/load");
                    state.open(id.clone(), setup, journal, fields(result));
                    Ok(id)
                }
                Err(error) if NOT_FOUND_CODES.iter().any(|code| error.field("code") == code) => {
                    Err(ApiError::no_session(&id))
                }
                Err(error) => Err(error),
            };
            state.attach(opened, None, false, reply);
        });
        Ok(())
    }

    fn open(&mut self, id: String, setup: Setup, journal: Journal, result: Value) {
        let settings = SessionSettings::new(result);
        self.record.has_modes = settings.offers(Setting::Mode);
        self.record.has_models = settings.offers(Setting::Model);
        self.sessions.insert(id.clone(), Session::new(id, setup, journal, settings));
    }

    /// Adds the caller to a session that is open.
    fn join(&mut self, id: String, options: &SessionOptions, reply: Reply) -> Result<()> {
        options.setup.mcp_servers.check_joinable(&id, &self.sessions[&id].mcp_servers)?;
        self.attach(Ok(id), options.client.as_deref(), true, reply);
        Ok(())
    }

    /// Makes the caller a client of the session. A session whose creator has hung up is closed again.
    fn attach(&mut self, opened: Result<String>, client: Option<&str>, attached: bool, reply: Reply) {
        let attachment = opened.and_then(|id| {
            let client = self.sessions.get_mut(&id).ok_or_else(|| ApiError::no_session(&id))?.attach(client);
            Ok(Attachment { caller: Caller { session: id, client: Some(client) }, attached })
        });
        if let Err(Ok(attachment)) = reply.send(attachment) {
            let _ = self.detach(&attachment.caller);
        }
        self.bridge().use_changed.notify_one();
    }

    /// Those that are open, and those that the agent has been asked for.
    pub(super) fn session_count(&self) -> usize {
        self.sessions.len() + self.opening.creates.len() + self.opening.restores.len()
    }

    fn check_can_open(&mut self, setup: &Setup) -> Result<()> {
        setup.mcp_servers.check_transports(&self.link()?.abilities)?;
        match self.bridge().config.limits.sessions {
            Some(limit) if self.session_count() >= limit => {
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
