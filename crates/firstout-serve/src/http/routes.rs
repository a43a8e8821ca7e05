//! Turns each route's request into a call on the bridge.

use std::collections::BTreeMap;
use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::body::Object;
use super::{Client, Daemon, Query, Segments};
use crate::bridge::{Caller, McpServers, Opened, Prompt, Restore, Scope, SessionOptions, Setting, Setup, Vote};
use crate::error::{ApiError, Result};
use crate::workspace;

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
    let cwd = workspace::resolve(&app.bridge.config.workspace, Some(&cwd))?;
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
    app.bridge.list(&cwd, number("cursor", 0)?, number("size", PAGE_SIZE)?.clamp(1, PAGE_SIZE)).await.map(Json)
}

/// The body of create, load and resume.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Open {
    cwd: Option<String>,
    mcp_servers: Option<Box<RawValue>>,
    session_scope: Option<Box<RawValue>>,
    approval_mode: Option<String>,
    model_service_id: Option<String>,
    session_id: Option<IgnoredAny>,
    worktree: Option<IgnoredAny>,
    branch: Option<IgnoredAny>,
}

impl Open {
    fn into_options(self, app: &Daemon, Client(client): Client) -> Result<SessionOptions> {
        let config = &app.bridge.config;
        let cwd = workspace::resolve(&config.workspace, self.cwd.as_deref())?;
        let servers = self.mcp_servers.map(|list| McpServers::read(&list, config.allow_mcp_servers)).transpose()?;
        // To ignore a request for a worktree would let the agent loose on the user's own checkout.
        if let Some(field) = self.worktree.map(|_| "worktree").or(self.branch.map(|_| "branch")) {
            return Err(not_offered(field));
        }
        let mode = self.approval_mode.map(|mode| setting("approvalMode", mode)).transpose()?;
        let model = self.model_service_id.map(|model| setting("modelServiceId", model)).transpose()?;
        Ok(SessionOptions { client, setup: Setup { cwd, mcp_servers: servers.unwrap_or_default() }, mode, model })
    }
}

impl IntoResponse for Opened {
    fn into_response(self) -> Response {
        let Some(transcript) = self.transcript else { return Json(self.fields).into_response() };
        // The transcript goes on where the object would close.
        let mut head = self.fields.to_string();
        head.replace_range(head.len() - 1.., ",");
        let pieces = stream::iter(std::iter::once(Bytes::from(head)).chain(transcript)).then(|piece| async {
            // A client that reads as fast as the pieces are made would otherwise keep the daemon to itself.
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(piece)
        });
        ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(pieces)).into_response()
    }
}

pub(super) async fn create(app: Daemon, client: Client, Object(body): Object<Open>) -> Result<Opened> {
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
    app.bridge.create(scope, body.into_options(&app, client)?).await
}

pub(super) async fn load(app: Daemon, caller: Caller, Object(body): Object<Open>) -> Result<Opened> {
    app.bridge.restore(caller.session, Restore::Load, body.into_options(&app, Client(caller.client))?).await
}

pub(super) async fn resume(app: Daemon, caller: Caller, Object(body): Object<Open>) -> Result<Opened> {
    app.bridge.restore(caller.session, Restore::Resume, body.into_options(&app, Client(caller.client))?).await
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
