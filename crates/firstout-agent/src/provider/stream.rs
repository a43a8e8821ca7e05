//! Reads a response's events into a reply, and decides whether that is whole.

use std::num::NonZeroUsize;

use reqwest::Response;
use sse_core::{SseDecoder, SseEvent};

use super::error::ReplyError;
use super::reply::{self, Delta, Finish, Reply};
use super::retry::{Failure, Retry};
use super::{MAX_ERROR_BODY_BYTES, Provider};
use crate::http::root_cause;

const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(reply::MAX_REPLY_BYTES).unwrap();

pub(crate) struct Stream<'a> {
    provider: &'a Provider,
    response: Response,
    decoder: SseDecoder,
    /// The body for as long as it has held no event. Gateways send a plain JSON error with status 200.
    before_events: Option<Vec<u8>>,
    /// Set by `[DONE]` or an error. An error waits here while the deltas that came before it are shown.
    end: Option<Result<(), ReplyError>>,
    has_output: bool,
}

impl<'a> Stream<'a> {
    pub(super) fn new(provider: &'a Provider, response: Response) -> Self {
        let decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
        Self { provider, response, decoder, before_events: Some(Vec::new()), end: None, has_output: false }
    }

    /// Adds the next piece of the response to `reply`, and returns what is new in it. `None` once it is whole.
    pub(crate) async fn advance(&mut self, reply: &mut Reply) -> Result<Option<Vec<Delta>>, Failure> {
        if let Some(end) = self.end.take() {
            end.map_err(|error| self.failure(&error))?;
            return self.check_answer(reply).map(|()| None);
        }
        let mut chunk = match self.response.chunk().await {
            Ok(Some(chunk)) => chunk,
            _ if reply.finish.is_some() => return self.check_answer(reply).map(|()| None),
            Ok(None) => return Err(self.ended_early("")),
            Err(error) => return Err(self.ended_early(&root_cause(error))),
        };
        if let Some(body) = &mut self.before_events {
            body.extend(chunk.iter().take(MAX_ERROR_BODY_BYTES - body.len()));
        }
        let mut deltas = Vec::new();
        while self.end.is_none()
            && let Some(event) = self.decoder.next(&mut chunk)
        {
            let Ok(event) = event else { return Err(self.failure(&reply::too_long().into())) };
            let SseEvent::Message(event) = event else { continue };
            self.before_events = None;
            self.end = match event.data.trim() {
                data if event.event == "error" => Some(Err(serde_json::from_str(data)
                    .map_or_else(|_| data.to_owned().into(), |json| ReplyError::read(&json, None)))),
                "" => None,
                "[DONE]" => Some(Ok(())),
                data => reply.absorb(data, &mut deltas).err().map(Err),
            };
        }
        self.has_output |= !deltas.is_empty();
        Ok(Some(deltas))
    }

    /// A token limit or a filter explains a missing answer, and the turn ends with that reason.
    fn check_answer(&self, reply: &Reply) -> Result<(), Failure> {
        if reply.has_answer() || matches!(reply.finish, Some(Finish::TokenLimit | Finish::Filtered)) {
            return Ok(());
        }
        Err(self.provider.fault("sent an empty answer", ""))
    }

    fn ended_early(&self, cause: &str) -> Failure {
        let Some(body) = &self.before_events else {
            return self.provider.fault("stopped before the answer was complete", cause);
        };
        match serde_json::from_slice(body).ok().as_ref().and_then(ReplyError::in_event) {
            Some(error) => self.failure(&error),
            None => self.provider.fault("sent no streamed answer", cause),
        }
    }

    /// What the client has been shown cannot be taken back, so after any output nothing is asked again.
    fn failure(&self, error: &ReplyError) -> Failure {
        let retry = if error.is_transient && !self.has_output { Retry::Soon } else { Retry::Never };
        Failure { retry, ..self.provider.fault("failed", &error.detail) }
    }
}
