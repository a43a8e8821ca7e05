//! What the daemon says of itself: capabilities, health, status and the list of sessions.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::json::fields;
use super::session::{Session, timestamp};
use super::{Bridge, Phase, State, answer};
use crate::error::Result;
use crate::workspace;

/// Tags that hold whatever the agent is. `session_list` covers at least the open sessions.
const OWN_FEATURES: [&str; 19] = [
    "health",
    "capabilities",
    "daemon_status",
    "session_create",
    "session_scope_override",
    "session_prompt",
    "non_blocking_prompt",
    "session_cancel",
    "session_events",
    "typed_event_schema",
    "slow_client_warning",
    "permission_vote",
    "session_permission_vote",
    "client_identity",
    "client_heartbeat",
    "session_list",
    "session_context",
    "session_status",
    "session_close",
];

/// Pages of the agent's own `session/list` that one request reads.
const AGENT_PAGES: usize = 100;

impl Bridge {
    /// Waits for a start that is under way, since the agent decides some of the tags.
    pub(crate) async fn capabilities(&self) -> Value {
        let _ = self.ready().await;
        json!({
            "v": 1,
            "protocolVersions": protocol_versions(),
            "mode": "http-bridge",
            "features": self.state().features(),
            "modelServices": [],
            "workspaceCwd": self.config.workspace,
            "transports": ["rest"],
            "policy": {"permission": "first-responder"},
            "limits": {
                "maxPendingPromptsPerSession": self.config.limits.pending_prompts,
                "sessionRestoreTimeoutMs": self.config.limits.restore_timeout.as_millis(),
            },
        })
    }

    pub(crate) fn deep_health(&self) -> Value {
        let state = self.state();
        json!({
            "status": "ok",
            "sessions": state.sessions.len(),
            "activePrompts": state.total(|session| session.turn.is_some().into()),
            "pendingPermissions": state.total(|session| session.permissions.open_count()),
            "connectedClients": state.total(|session| session.journal.reader_count()),
            "channelAlive": self.is_ready(),
        })
    }

    pub(crate) fn status(&self, full: bool, loopback: bool) -> Value {
        let (config, limits, state) = (&self.config, self.config.limits, self.state());
        let issues = state.issues(self.is_ready());
        let level =
            ["error", "warning"].into_iter().find(|level| issues.iter().any(|issue| issue["severity"] == *level));
        let mut status = json!({
            "v": 1,
            "detail": if full { "full" } else { "summary" },
            "generatedAt": timestamp(),
            "status": level.unwrap_or("ok"),
            "issues": issues,
            "daemon": {
                "pid": std::process::id(),
                "uptimeMs": self.started.elapsed().as_millis(),
                "mode": "http-bridge",
                "workspaceCwd": config.workspace,
                "firstoutVersion": env!("CARGO_PKG_VERSION"),
            },
            "security": {
                "tokenConfigured": true,
                "requireAuth": config.require_auth,
                "loopbackBind": loopback,
                "allowOriginConfigured": !config.allowed_origins.is_empty(),
                "sessionShellCommandEnabled": false,
            },
            "limits": {
                "maxSessions": limits.sessions,
                "maxPendingPromptsPerSession": limits.pending_prompts,
                "listenerMaxConnections": limits.connections,
                "eventRingSize": limits.ring_events,
                "compactedReplayMaxBytes": limits.history_bytes,
                "maxSessionEventBytes": limits.session_bytes,
                "maxTotalEventBytes": limits.total_bytes,
                "sessionIdleTimeoutMs": limits.idle_timeout.as_ref().map_or(0, Duration::as_millis),
            },
            "capabilities": {"protocolVersions": protocol_versions(), "features": state.features()},
            "runtime": {
                "sessions": {"active": state.sessions.len()},
                "permissions": {"pending": state.total(|session| session.permissions.open_count()), "policy": "first-responder"},
                "channel": state.channel(self),
                "transport": {"restSseActive": state.total(|session| session.journal.reader_count())},
                "events": {"bytes": self.events.bytes()},
                "perf": {"promptQueueWait": state.queues.wait_report()},
            },
        });
        if full {
            let stderr = state.record.stderr.as_ref().map(firstout_process::Tail::bytes).unwrap_or_default();
            let stderr = config.token.redact_bytes(&stderr);
            status["full"] = json!({"sessions": state.statuses(&config.workspace), "agentStderrTail": stderr});
        }
        status
    }

    /// The open sessions in or below `cwd`, newest first, then those that the agent has stored for it.
    pub(crate) async fn list(&self, cwd: &str, skip: usize, size: usize) -> Result<Value> {
        // A list without the stored sessions would pass for the whole one.
        self.ready().await?;
        let mut sessions = self.state().statuses(cwd);
        let mut seen: HashSet<_> = sessions.iter().map(|session| session["sessionId"].to_string()).collect();
        let mut request = self.state().link()?.abilities.list.then(|| json!({"cwd": cwd}));
        let end = skip.saturating_add(size);
        for _ in 0..AGENT_PAGES {
            let Some(params) = request.take_if(|_| sessions.len() <= end) else { break };
            let replied = self.state().ask("session/list", params, |_, outcome| outcome.map(fields));
            let page = answer(replied).await?;
            let stored = page["sessions"].as_array().into_iter().flatten();
            let ours = stored.filter(|stored| stored["sessionId"].is_string() && stored["cwd"] == cwd);
            sessions.extend(ours.filter(|stored| seen.insert(stored["sessionId"].to_string())).map(summary));
            request = page["nextCursor"].as_str().map(|cursor| json!({"cwd": cwd, "cursor": cursor}));
        }
        let mut page = json!({"sessions": sessions.iter().skip(skip).take(size).collect::<Vec<_>>()});
        if sessions.len() > end {
            page["nextCursor"] = end.to_string().into();
        } else if request.is_some() {
            page["truncated"] = true.into();
        }
        Ok(page)
    }

    fn is_ready(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Ready | Phase::Replacing)
    }
}

impl State {
    fn total(&self, count: impl Fn(&Session) -> usize) -> usize {
        self.sessions.values().map(count).sum()
    }

    fn statuses(&self, folder: &str) -> Vec<Value> {
        let mut sessions: Vec<_> =
            self.sessions.values().filter(|session| workspace::contains(folder, &session.cwd)).collect();
        sessions.sort_unstable_by_key(|&session| std::cmp::Reverse((&session.created_at, &session.id)));
        sessions.into_iter().map(Session::status).collect()
    }

    fn features(&self) -> Vec<&'static str> {
        let (load, resume) =
            self.link.as_ref().map_or((false, false), |link| (link.abilities.load, link.abilities.resume));
        let agents = [
            ("session_load", load),
            ("session_resume", load || resume),
            ("session_approval_mode_control", self.record.has_modes),
            ("session_set_model", self.record.has_models),
        ];
        OWN_FEATURES.into_iter().chain(agents.into_iter().filter_map(|(tag, holds)| holds.then_some(tag))).collect()
    }

    fn channel(&self, bridge: &Bridge) -> Value {
        let (record, link) = (&self.record, self.link.as_ref());
        let handshake = record.handshake.as_ref();
        let took = handshake.and_then(|handshake| handshake.end.duration_since(handshake.start).ok());
        json!({
            "live": bridge.is_ready(),
            "pid": record.pid,
            "agent": link.map(|link| &link.abilities.info),
            "starts": record.starts,
            "initializeMs": took.map(|took| took.as_secs_f64() * 1000.0),
            "startupProfile": handshake.and_then(|handshake| Some(handshake.profile.as_ref()?.to_json())),
            "noiseLines": record.noise_lines,
            "lastError": record.last_failure.as_ref().map(crate::error::ApiError::message),
        })
    }

    fn issues(&self, ready: bool) -> Vec<Value> {
        let issue = |code, severity, message: &str| json!({"code": code, "severity": severity, "message": message});
        let down = self.record.last_failure.as_ref().filter(|_| !ready);
        let message = format!("{} lines on the agent's stdout were not ACP", self.record.noise_lines);
        let noisy = (self.record.noise_lines > 0).then(|| issue("agent_stdout_noise", "warning", &message));
        down.map(|error| issue("acp_channel_down", "error", error.message())).into_iter().chain(noisy).collect()
    }
}

fn protocol_versions() -> Value {
    json!({"current": "v1", "supported": ["v1"]})
}

/// A session that the agent has stored and that is not open.
fn summary(stored: &Value) -> Value {
    let mut summary = json!({
        "sessionId": stored["sessionId"],
        "workspaceCwd": stored["cwd"],
        "clientCount": 0,
        "hasActivePrompt": false,
        "isArchived": false,
    });
    for (ours, theirs) in [("displayName", "title"), ("updatedAt", "updatedAt")] {
        if stored[theirs].is_string() {
            summary[ours] = stored[theirs].clone();
        }
    }
    summary
}
