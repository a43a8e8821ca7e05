//! One session: its clients, its events, and how it presents itself.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use uuid::Uuid;

use super::json::fields;
use super::mcp::McpServers;
use super::open_requests::PermissionRequests;
use super::prompt::{Prompt, Turn};
use super::settings::{SessionSettings, Setting};
use super::{Bridge, Caller};
use crate::error::{ApiError, Result};
use crate::events::{Event, Journal, Origin, Start, Subscription, epoch_ms};

/// Clients seldom detach, so the one that came first makes way. The SDK then attaches again by itself.
const CLIENTS: usize = 1024;
const READERS: usize = 64;

/// The parameters that ACP takes for every way of opening a session.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Setup {
    /// A real path, in the workspace.
    pub(crate) cwd: String,
    pub(crate) mcp_servers: McpServers,
}

pub(super) struct Session {
    pub(super) id: String,
    pub(super) cwd: String,
    pub(super) mcp_servers: McpServers,
    pub(super) journal: Journal,
    pub(super) settings: SessionSettings,
    pub(super) clients: VecDeque<String>,
    pub(super) turn: Option<Turn>,
    pub(super) queue: VecDeque<Prompt>,
    pub(super) permissions: PermissionRequests,
    pub(super) created_at: String,
    pub(super) last_used: Instant,
    title: Option<String>,
}

pub(super) fn timestamp() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

impl Session {
    pub(super) fn new(id: String, setup: Setup, journal: Journal, settings: SessionSettings) -> Self {
        Self {
            id,
            cwd: setup.cwd,
            mcp_servers: setup.mcp_servers,
            journal,
            settings,
            clients: VecDeque::new(),
            turn: None,
            queue: VecDeque::new(),
            permissions: PermissionRequests::default(),
            created_at: timestamp(),
            last_used: Instant::now(),
            title: None,
        }
    }

    pub(super) fn refuse(&self, setting: Setting, origin: &Origin, value: &str, error: &ApiError) {
        if setting == Setting::Model {
            self.announce("model_switch_failed", origin, json!({"requestedModelId": value, "error": error.message()}));
        }
    }

    /// Gives the caller a client id, unless it already has one here.
    pub(super) fn attach(&mut self, proposed: Option<&str>) -> String {
        self.last_used = Instant::now();
        if let Some(known) = proposed.filter(|proposed| self.knows(proposed)) {
            return known.into();
        }
        if self.clients.len() == CLIENTS {
            self.clients.pop_front();
        }
        let client = format!("client_{}", Uuid::new_v4());
        self.clients.push_back(client.clone());
        client
    }

    pub(super) fn admit(&mut self, client: Option<&str>) -> Result<()> {
        if let Some(client) = client.filter(|client| !self.knows(client)) {
            let message = format!("Client id \"{client}\" is not registered on session \"{}\"", self.id);
            return Err(ApiError::bad_request("invalid_client_id", message).with("sessionId", &*self.id));
        }
        self.last_used = Instant::now();
        Ok(())
    }

    fn knows(&self, client: &str) -> bool {
        self.clients.iter().any(|known| known == client)
    }

    /// Of the running turn, or none.
    pub(super) fn origin(&self) -> Origin {
        self.turn.as_ref().map(|turn| turn.origin.clone()).unwrap_or_default()
    }

    /// Publishes an event of the daemon's own. `data` is an object, which gets the session's id.
    pub(super) fn announce(&self, kind: &'static str, origin: &Origin, mut data: Value) {
        data["sessionId"] = self.id.as_str().into();
        self.journal.publish(Event::new(kind, origin, data));
    }

    /// Takes note of the updates that change what `context` and `status` say.
    pub(super) fn observe(&mut self, update: &RawValue) {
        #[derive(Deserialize)]
        struct Kind<'a> {
            #[serde(rename = "sessionUpdate")]
            name: &'a str,
        }
        match serde_json::from_str::<Kind>(update.get()).map(|kind| kind.name) {
            Ok("current_mode_update") => self.settings.note(Setting::Mode, &fields(update)["currentModeId"]),
            Ok("current_model_update") => self.settings.note(Setting::Model, &fields(update)["currentModelId"]),
            Ok("config_option_update") => self.settings.note_options(&fields(update)),
            Ok("session_info_update") => {
                if let Some(title) = fields(update).get("title") {
                    self.title = title.as_str().map(String::from);
                }
            }
            _ => {}
        }
    }

    /// Whether nobody has used or watched it for `timeout`. A turn that waits for a vote is not work.
    pub(super) fn is_abandoned(&self, timeout: Duration) -> bool {
        let working = self.turn.is_some() && self.permissions.open_count() == 0;
        !working && self.journal.unread_since().is_some_and(|left| left.max(self.last_used).elapsed() >= timeout)
    }

    pub(super) fn prompt_count(&self) -> usize {
        self.queue.len() + usize::from(self.turn.is_some())
    }

    pub(super) fn status(&self) -> Value {
        let mut status = json!({
            "sessionId": self.id,
            "workspaceCwd": self.cwd,
            "createdAt": self.created_at,
            "clientCount": self.clients.len(),
            "subscriberCount": self.journal.reader_count(),
            "hasActivePrompt": self.turn.is_some(),
            "pendingPromptCount": self.prompt_count(),
            "isWaitingForPermission": self.permissions.open_count() > 0,
            "pendingPermissionCount": self.permissions.open_count(),
            "lastEventId": self.journal.last_id(),
            "isArchived": false,
        });
        if let Some(title) = &self.title {
            status["displayName"] = title.as_str().into();
        }
        status
    }
}

impl Bridge {
    pub(crate) fn session_status(&self, caller: &Caller) -> Result<Value> {
        Ok(self.state().session(caller)?.status())
    }

    pub(crate) fn context(&self, caller: &Caller) -> Result<Value> {
        let mut state = self.state();
        let session = state.session(caller)?;
        Ok(json!({"v": 1, "sessionId": session.id, "workspaceCwd": session.cwd, "state": session.settings.to_json()}))
    }

    pub(crate) fn heartbeat(&self, caller: &Caller) -> Result<Value> {
        self.state().session(caller)?;
        let mut answer = json!({"sessionId": caller.session, "lastSeenAt": epoch_ms()});
        if let Some(client) = &caller.client {
            answer["clientId"] = client.as_str().into();
        }
        Ok(answer)
    }

    /// A stream of the session's events, and their epoch.
    /// It takes no client id: one from before a restart must lead to a resync, not to a refusal.
    pub(crate) fn subscribe(&self, id: String, mut start: Start, snapshot: bool) -> Result<(Subscription, String)> {
        let mut state = self.state();
        let session = state.session(&Caller { session: id, client: None })?;
        if session.journal.reader_count() >= READERS {
            let message = format!("The session already has {READERS} event streams");
            let status = axum::http::StatusCode::TOO_MANY_REQUESTS;
            return Err(ApiError::new(status, "subscriber_limit_exceeded", message).with("limit", READERS));
        }
        start.snapshot = snapshot.then(|| {
            let (model, mode) = (session.settings.current(Setting::Model), session.settings.current(Setting::Mode));
            let data = json!({"sessionId": session.id, "currentModelId": model, "currentApprovalMode": mode});
            Event::notice("session_snapshot", data)
        });
        Ok((session.journal.subscribe(start), session.journal.epoch()))
    }
}
