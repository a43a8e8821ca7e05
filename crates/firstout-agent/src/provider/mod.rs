//! One streaming chat-completions request, with its failures in plain words.

mod reply;

use std::error::Error;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Response};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use sse_core::{SseDecoder, SseEvent};

pub(crate) use self::reply::{Call, Delta, Reply};
use crate::settings::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A local model can work on a long prompt for minutes before it sends anything.
const SILENCE_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(reply::MAX_REPLY_BYTES).unwrap();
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

    pub(crate) async fn stream(&self, messages: &[Box<RawValue>], tools: &Value) -> Result<Stream<'_>, String> {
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
        Ok(Stream { provider: self, response, decoder: SseDecoder::with_limit(MAX_EVENT_BYTES), done: false })
    }

    async fn refusal(&self, mut response: Response) -> String {
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let advice = match response.status().as_u16() {
            200..=299 => "sent a web page, not a model's answer; check OPENAI_BASE_URL",
            300..=399 => "redirects elsewhere; set OPENAI_BASE_URL to the final address",
            401 | 403 => "refused the credentials; check OPENAI_API_KEY",
            404 => "knows no such path or model; check OPENAI_BASE_URL and OPENAI_MODEL",
            429 => "is limiting requests, or the quota is used up",
            500.. => "failed",
            _ => "rejected the request",
        };
        let text = String::from_utf8_lossy(&body);
        let detail = match serde_json::from_str(&text) {
            Ok(json) => reply::error_text(&json),
            Err(_) if text.trim_start().starts_with('<') => String::new(),
            Err(_) => text.into_owned(),
        };
        self.fault(&format!("{advice} (HTTP {})", response.status().as_u16()), &detail)
    }

    fn fault(&self, what: &str, detail: &str) -> String {
        // Some endpoints quote the key that they refuse. A very short one is a placeholder, and part of ordinary words.
        let key = self.endpoint.api_key.as_deref().filter(|key| key.len() >= 8);
        let detail = key.map_or_else(|| detail.to_owned(), |key| detail.replace(key, "[key]"));
        let detail: String =
            detail.trim().chars().take(MAX_ERROR_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let separator = if detail.is_empty() { "." } else { ": " };
        format!("The Provider at {} {what}{separator}{detail}", self.endpoint.address())
    }
}

pub(crate) struct Stream<'a> {
    provider: &'a Provider,
    response: Response,
    decoder: SseDecoder,
    done: bool,
}

impl Stream<'_> {
    /// Adds the next piece of the response to `reply`, and returns what is new in it. `None` once it is whole.
    pub(crate) async fn advance(&mut self, reply: &mut Reply) -> Result<Option<Vec<Delta>>, String> {
        let fault = |what, detail: &str| self.provider.fault(what, detail);
        let chunk = if self.done { Ok(None) } else { self.response.chunk().await };
        let mut chunk = match chunk {
            Ok(Some(chunk)) => chunk,
            _ if reply.finish_reason.is_some() || (self.done && !reply.is_empty()) => return Ok(None),
            Ok(None) if reply.is_empty() => return Err(fault("sent no streamed answer", "")),
            Ok(None) => return Err(fault("stopped before the answer was complete", "")),
            Err(error) => return Err(fault("stopped before the answer was complete", &root_cause(error))),
        };
        let mut deltas = Vec::new();
        while !self.done
            && let Some(event) = self.decoder.next(&mut chunk)
        {
            let SseEvent::Message(event) = event.map_err(|_| fault("failed", &reply::too_long()))? else { continue };
            match event.data.trim() {
                "" => {}
                "[DONE]" => self.done = true,
                data => reply.absorb(data, &mut deltas).map_err(|detail| fault("failed", &detail))?,
            }
        }
        Ok(Some(deltas))
    }
}

/// The innermost error says what happened ("Connection refused"); the outer ones only say where.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    innermost.map(ToString::to_string).unwrap_or_default()
}
