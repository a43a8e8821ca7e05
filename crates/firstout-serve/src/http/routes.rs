//! Turns each route's request into a call on the bridge.

use std::collections::BTreeMap;
use std::path::Path;

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::body::Object;
use super::{Client, Daemon, Query, Segments};
use crate::bridge::{Attachment, Caller, Prompt, Restore, Scope, Setting, Vote, Wishes};
use crate::error::{ApiError, Result};

const PATH_BYTES: usize = 4096;
const SETTING_BYTES: usize = 1024;
const PAGE_SIZE: usize = 1000;

type Answer = Result<Json<Value>>;

pub(super) async fn health(app: Daemon, query: Query) -> Json<Value> {
    Json(if query.is_on("deep") { app.bridge.deep_health() } else { json!({"status": "ok"}) })
}

pub(super) async fn capabilities(app: Daemon) -> Json<Value> {
    Json(app.bridge.capabilities().await)
}

pub(super) async fn daemon_status(app: Daemon, query: Query) -> Answer {
    let full = match query.get("detail") {
        None | Some("summary") => false,
        Some("full") => true,
        Some(_) => return Err(ApiError::bad_request("invalid_detail", "`detail` must be `summary` or `full`")),
    };
    Ok(Json(app.bridge.status(full, app.address.ip().is_loopback())))
}

pub(super) async fn list(app: Daemon, Segments(cwd): Segments<String>, query: Query) -> Answer {
    check_workspace(&app, &cwd)?;
    if let Some(filter) =
        ["group", "parentSessionId", "sourceType", "sourceId"].iter().find(|name| query.get(name).is_some())
    {
        return Err(not_offered(filter));
    }
    if query.get("archiveState") == Some("archived") {
        return Ok(Json(json!({"sessions": []})));
    }
    let number = |name, default| {
        let invalid = |_| ApiError::bad_request("invalid_query", format!("`{name}` must be a whole number"));
        query.get(name).map_or(Ok(default), str::parse).map_err(invalid)
    };
    app.bridge.list(number("cursor", 0)?, number("size", PAGE_SIZE)?.clamp(1, PAGE_SIZE)).await.map(Json)
}

/// The body of create, load and resume.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Open {
    cwd: Option<String>,
    session_scope: Option<Box<RawValue>>,
    approval_mode: Option<String>,
    model_service_id: Option<String>,
    session_id: Option<IgnoredAny>,
    worktree: Option<IgnoredAny>,
    branch: Option<IgnoredAny>,
}

impl Open {
    fn into_wishes(self, app: &Daemon, Client(client): Client) -> Result<Wishes> {
        if let Some(cwd) = &self.cwd {
            check_workspace(app, cwd)?;
        }
        // To ignore a wish for a worktree would let the agent loose on the user's own checkout.
        if let Some(field) = self.worktree.map(|_| "worktree").or(self.branch.map(|_| "branch")) {
            return Err(not_offered(field));
        }
        let mode = self.approval_mode.map(|mode| setting("approvalMode", mode)).transpose()?;
        let model = self.model_service_id.map(|model| setting("modelServiceId", model)).transpose()?;
        Ok(Wishes { client, mode, model })
    }
}

pub(super) async fn create(app: Daemon, client: Client, Object(body): Object<Open>) -> Result<Json<Attachment>> {
    let scope = match body.session_scope.as_deref().map(RawValue::get) {
        None | Some(r#""single""#) => Scope::Single,
        Some(r#""thread""#) => Scope::Thread,
        Some(_) => {
            return Err(ApiError::bad_request("invalid_session_scope", "`sessionScope` must be `single` or `thread`"));
        }
    };
    if body.session_id.is_some() {
        return Err(not_offered("sessionId"));
    }
    app.bridge.create(scope, body.into_wishes(&app, client)?).await.map(Json)
}

pub(super) async fn load(app: Daemon, caller: Caller, Object(body): Object<Open>) -> Result<Json<Attachment>> {
    app.bridge.restore(caller.session, Restore::Load, body.into_wishes(&app, Client(caller.client))?).await.map(Json)
}

pub(super) async fn resume(app: Daemon, caller: Caller, Object(body): Object<Open>) -> Result<Json<Attachment>> {
    app.bridge.restore(caller.session, Restore::Resume, body.into_wishes(&app, Client(caller.client))?).await.map(Json)
}

pub(super) async fn prompt(
    app: Daemon,
    caller: Caller,
    Object(body): Object<BTreeMap<String, Box<RawValue>>>,
) -> Result<(StatusCode, Json<Value>)> {
    Ok((StatusCode::ACCEPTED, Json(app.bridge.prompt(&caller, Prompt::new(body, &caller)?)?)))
}

pub(super) async fn cancel(app: Daemon, caller: Caller, _: Object<IgnoredAny>) -> Result<StatusCode> {
    app.bridge.cancel(&caller).map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn vote(app: Daemon, Segments(id): Segments<String>, client: Client, vote: Object<Vote>) -> Answer {
    app.bridge.vote(None, client.0, &id, &vote.0).map(|()| Json(json!({})))
}

pub(super) async fn session_vote(
    app: Daemon,
    Segments((session, id)): Segments<(String, String)>,
    client: Client,
    vote: Object<Vote>,
) -> Answer {
    app.bridge.vote(Some(session), client.0, &id, &vote.0).map(|()| Json(json!({})))
}

#[derive(Deserialize)]
pub(super) struct Mode {
    mode: String,
    #[serde(default)]
    persist: bool,
}

pub(super) async fn approval_mode(app: Daemon, caller: Caller, Object(body): Object<Mode>) -> Answer {
    if body.persist {
        return Err(not_offered("persist"));
    }
    app.bridge.set(&caller, Setting::Mode, setting("mode", body.mode)?).await.map(Json)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Model {
    model_id: String,
}

pub(super) async fn model(app: Daemon, caller: Caller, Object(body): Object<Model>) -> Answer {
    app.bridge.set(&caller, Setting::Model, setting("modelId", body.model_id)?).await.map(Json)
}

pub(super) async fn heartbeat(app: Daemon, caller: Caller, _: Object<IgnoredAny>) -> Answer {
    app.bridge.heartbeat(&caller).map(Json)
}

pub(super) async fn status(app: Daemon, caller: Caller) -> Answer {
    app.bridge.session_status(&caller).map(Json)
}

pub(super) async fn context(app: Daemon, caller: Caller) -> Answer {
    app.bridge.context(&caller).map(Json)
}

pub(super) async fn detach(app: Daemon, caller: Caller, _: Object<IgnoredAny>) -> Result<StatusCode> {
    app.bridge.detach(&caller).map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn close(app: Daemon, caller: Caller) -> Result<StatusCode> {
    app.bridge.close(&caller).await.map(|()| StatusCode::NO_CONTENT)
}

fn not_offered(field: &str) -> ApiError {
    ApiError::bad_request("unsupported_field", format!("firstout serve does not support `{field}`"))
}

fn setting(field: &str, value: String) -> Result<String> {
    if (1..=SETTING_BYTES).contains(&value.len()) {
        return Ok(value);
    }
    Err(ApiError::bad_request("invalid_request", format!("`{field}` must have 1 to {SETTING_BYTES} bytes")))
}

fn check_workspace(app: &Daemon, cwd: &str) -> Result<()> {
    let (workspace, path) = (&app.bridge.config.workspace, Path::new(cwd));
    if cwd.len() > PATH_BYTES || !path.is_absolute() {
        let message = format!("`cwd` must be an absolute path of at most {PATH_BYTES} bytes");
        return Err(ApiError::bad_request("invalid_cwd", message));
    }
    if cwd == workspace || path.canonicalize().is_ok_and(|path| path == Path::new(workspace)) {
        return Ok(());
    }
    Err(ApiError::bad_request("workspace_mismatch", format!("This daemon serves {workspace}, not {cwd}"))
        .with("boundWorkspace", workspace.as_str())
        .with("requestedWorkspace", cwd))
}
