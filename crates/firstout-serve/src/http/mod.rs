//! The table of routes, and the parts of a request that they share.

mod body;
mod guard;
mod routes;
mod stream;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{delete, get, post};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::bridge::{Bridge, Caller};
use crate::error::{ApiError, Result};

const CLIENT_ID_BYTES: usize = 128;

struct App {
    bridge: Arc<Bridge>,
    address: SocketAddr,
    large_bodies: Semaphore,
}

type Daemon = State<Arc<App>>;

pub(crate) fn router(bridge: Arc<Bridge>, address: SocketAddr) -> Router {
    let app = Arc::new(App { bridge, address, large_bodies: Semaphore::new(body::LARGE_BODIES) });
    Router::new()
        .route("/health", get(routes::health))
        .route("/capabilities", get(routes::capabilities))
        .route("/daemon/status", get(routes::daemon_status))
        .route("/workspace/{cwd}/sessions", get(routes::list))
        .route("/permission/{request}", post(routes::vote))
        .route("/session", post(routes::create))
        .route("/session/{id}", delete(routes::close))
        .route("/session/{id}/events", get(stream::events))
        .route("/session/{id}/prompt", post(routes::prompt))
        .route("/session/{id}/cancel", post(routes::cancel))
        .route("/session/{id}/permission/{request}", post(routes::session_vote))
        .route("/session/{id}/approval-mode", post(routes::approval_mode))
        .route("/session/{id}/model", post(routes::model))
        .route("/session/{id}/heartbeat", post(routes::heartbeat))
        .route("/session/{id}/status", get(routes::status))
        .route("/session/{id}/context", get(routes::context))
        .route("/session/{id}/load", post(routes::load))
        .route("/session/{id}/resume", post(routes::resume))
        .route("/session/{id}/detach", post(routes::detach))
        .fallback(|method, uri| async { not_offered(StatusCode::NOT_FOUND, method, uri) })
        .method_not_allowed_fallback(|method, uri| async { not_offered(StatusCode::METHOD_NOT_ALLOWED, method, uri) })
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}

#[expect(clippy::needless_pass_by_value, reason = "extractors arrive by value")]
fn not_offered(status: StatusCode, method: Method, uri: Uri) -> ApiError {
    ApiError::new(status, "route_not_found", format!("firstout serve does not offer {method} {}", uri.path()))
}

/// The variable parts of the path. Like the extractors below, it refuses in JSON.
struct Segments<T>(T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| ApiError::bad_request("invalid_path", error.body_text()))
    }
}

struct Query(HashMap<String, String>);

impl Query {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn is_on(&self, name: &str) -> bool {
        matches!(self.get(name), Some("" | "1" | "true"))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Query {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::bad_request("invalid_query", error.body_text()))
    }
}

/// `X-Qwen-Client-Id`, which is optional.
struct Client(Option<String>);

impl<S: Send + Sync> FromRequestParts<S> for Client {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(value) = parts.headers.get("x-qwen-client-id").filter(|value| !value.is_empty()) else {
            return Ok(Self(None));
        };
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
        match value.to_str() {
            Ok(id) if id.len() <= CLIENT_ID_BYTES && id.bytes().all(plain) => Ok(Self(Some(id.into()))),
            _ => Err(ApiError::bad_request(
                "invalid_client_id",
                format!("`X-Qwen-Client-Id` must be at most {CLIENT_ID_BYTES} letters, digits or `._:-`"),
            )),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Segments(session) = Segments::from_request_parts(parts, state).await?;
        Ok(Self { session, client: Client::from_request_parts(parts, state).await?.0 })
    }
}
