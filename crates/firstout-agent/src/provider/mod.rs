//! One streaming chat-completions request, with its failures in plain words.

mod attached;
mod error;
mod reply;
mod retry;
mod stream;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Response};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::error::ReplyError;
pub(crate) use self::reply::{Call, Delta, Finish, Reply};
pub(crate) use self::retry::Failure;
use self::retry::Retry;
use self::stream::Stream;
use crate::http::root_cause;
use crate::settings::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A local model can work on a long prompt for minutes before it sends anything.
const SILENCE_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 600;

pub(crate) struct Provider {
    endpoint: Arc<Endpoint>,
    client: Client,
}

#[derive(Serialize)]
struct Request<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    messages: &'a [Box<RawValue>],
    tools: &'a Value,
    stream: bool,
}

impl Provider {
    /// Builds the HTTP client, which for https reads the system's certificates. It touches no network.
    pub(crate) fn load(endpoint: Arc<Endpoint>) -> Result<Self, String> {
        let builder = crate::client_for(&endpoint.url).connect_timeout(CONNECT_TIMEOUT).read_timeout(SILENCE_TIMEOUT);
        match builder.build() {
            Ok(client) => Ok(Self { endpoint, client }),
            Err(error) => Err(format!("Cannot set up a client for {}: {}", endpoint.address(), root_cause(error))),
        }
    }

    pub(crate) async fn stream(&self, messages: &[Box<RawValue>], tools: &Value) -> Result<Stream<'_>, Failure> {
        let body = Request { model: self.endpoint.model.as_deref(), messages, tools, stream: true };
        let mut request = self.client.post(self.endpoint.url.clone());
        request = request.header(CONTENT_TYPE, "application/json").header(ACCEPT, "text/event-stream");
        if let Some(key) = &self.endpoint.api_key {
            request = request.bearer_auth(key);
        }
        let sent = request.body(serde_json::to_vec(&body).expect("keys are strings")).send().await;
        let response = sent.map_err(|error| self.fault("cannot be reached", &root_cause(error)))?;
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if !response.status().is_success() || kind.starts_with("text/html") {
            return Err(self.refusal(response).await);
        }
        Ok(Stream::new(self, response))
    }

    async fn refusal(&self, mut response: Response) -> Failure {
        let status = response.status().as_u16();
        let asked_wait = retry::asked_wait(response.headers(), SystemTime::now());
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let advice = match status {
            200..=299 => "sent a web page, not a model's answer; check OPENAI_BASE_URL",
            300..=399 => "redirects elsewhere; set OPENAI_BASE_URL to the final address",
            401 | 403 => "refused the credentials; check OPENAI_API_KEY",
            404 => "knows no such path or model; check OPENAI_BASE_URL and OPENAI_MODEL",
            429 => "is limiting requests, or the quota is used up",
            500.. => "failed",
            _ => "rejected the request",
        };
        let text = String::from_utf8_lossy(&body);
        let ReplyError { detail, is_transient } = serde_json::from_str(&text).map_or_else(
            |_| {
                let is_page = text.trim_start().starts_with('<');
                let detail = if is_page { String::new() } else { text.to_string() };
                ReplyError { detail, is_transient: error::is_transient(status) }
            },
            |json| ReplyError::read(&json, Some(status)),
        );
        let retry = if is_transient { asked_wait.map_or(Retry::Soon, Retry::After) } else { Retry::Never };
        Failure { retry, ..self.fault(&format!("{advice} (HTTP {status})"), &detail) }
    }

    fn fault(&self, what: &str, detail: &str) -> Failure {
        // Some endpoints quote the key that they refuse. A very short one is a placeholder, and part of ordinary words.
        let key = self.endpoint.api_key.as_deref().filter(|key| key.len() >= 8);
        let detail = key.map_or_else(|| detail.to_owned(), |key| detail.replace(key, "[key]"));
        let detail: String =
            detail.trim().chars().take(MAX_ERROR_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let separator = if detail.is_empty() { "." } else { ": " };
        let message = format!("The Provider at {} {what}{separator}{detail}", self.endpoint.address());
        Failure { message, retry: Retry::Never }
    }
}
