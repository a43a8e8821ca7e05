//! A refusal, as a client sees it: a status, and JSON with `error` and `code`.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use firstout_acp::METHOD_NOT_FOUND;
use firstout_acp::client::{LaterVersion, UNSUPPORTED_VERSION};
use serde_json::{Map, Value};

const RETRY_AFTER_SECONDS: u64 = 5;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub(crate) struct ApiError {
    status: StatusCode,
    fields: Box<Map<String, Value>>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: impl Into<Value>, message: impl Into<String>) -> Self {
        Self { status, fields: Box::default() }.with("error", message.into()).with("code", code)
    }

    pub(crate) fn bad_request(code: &str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    /// A refusal that may pass, which carries `Retry-After`.
    pub(crate) fn unavailable(code: &str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message)
    }

    pub(crate) fn unsupported(ability: &str) -> Self {
        Self::new(StatusCode::NOT_IMPLEMENTED, "agent_unsupported", format!("The agent does not support {ability}"))
    }

    pub(crate) fn bad_answer(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "invalid_agent_response", message)
    }

    pub(crate) fn agent_timeout(method: &str, deadline: Duration) -> Self {
        let message = format!("The agent did not answer {method} within {} ms", deadline.as_millis());
        Self::new(StatusCode::GATEWAY_TIMEOUT, "agent_timeout", message)
    }

    pub(crate) fn no_session(id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "session_not_found", format!("No session with id \"{id}\""))
            .with("sessionId", id)
    }

    pub(crate) fn shutting_down() -> Self {
        Self::unavailable("daemon_shutdown", "The daemon is shutting down")
    }

    /// The agent's own error, with its numeric code.
    pub(crate) fn from_agent(method: &str, error: &Value) -> Self {
        match (error["code"].as_i64(), error["message"].as_str(), &error["data"]) {
            (Some(METHOD_NOT_FOUND), ..) => Self::unsupported(method),
            (Some(UNSUPPORTED_VERSION), ..) if method == "initialize" => Self::bad_answer(LaterVersion.to_string()),
            (Some(code), Some(message), Value::Null) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, code, message),
            (Some(code), Some(message), data) => {
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, code, message).with("data", data.clone())
            }
            _ => Self::bad_answer(format!("The agent answered {method} with a malformed error"))
                .with("data", error.clone()),
        }
    }

    pub(crate) fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    pub(crate) fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub(crate) fn message(&self) -> &str {
        self.field("error").as_str().unwrap_or_default()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.fields)).into_response();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER_SECONDS.into());
        } else if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
