//! Reads the daemon's event envelopes and its answer to a prompt.

use firstout_results::{Failure, FailureCode, Text, text};
use firstout_targets::LocalUpdate;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Event, Payload, Update};

/// The events of one stream, in order.
#[derive(Debug, Default)]
pub struct DaemonEvents {
    /// Between a resync notice and the end of its replay. Replayed events carry no mark of their own.
    replaying: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    id: Option<u64>,
    #[serde(rename = "type")]
    kind: String,
    prompt_id: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    meta: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data<'a> {
    #[serde(borrow)]
    update: Option<&'a RawValue>,
    stop_reason: Option<String>,
    code: Value,
    message: Value,
}

impl DaemonEvents {
    /// Takes the `data` of one server-sent event. A malformed one belongs to no prompt.
    pub fn handle_data(&mut self, json: &str, at_ms: f64, marks: &[LocalUpdate]) -> Event {
        let envelope: Envelope = serde_json::from_str(json).unwrap_or_default();
        let data: Data = envelope.data.and_then(|data| serde_json::from_str(data.get()).ok()).unwrap_or_default();
        self.replaying = match envelope.kind.as_str() {
            "state_resync_required" => true,
            "replay_complete" => false,
            _ => self.replaying,
        };
        let text = |value: Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
        let payload = match (envelope.kind.as_str(), data.update) {
            _ if self.replaying => Payload::Update(Update::Other),
            ("session_update", Some(update)) => Payload::Update(Update::read(update.get(), marks)),
            ("turn_complete", _) => Payload::Complete { stop_reason: data.stop_reason },
            ("turn_error", _) => {
                Payload::Error { code: text(data.code), message: text(data.message).unwrap_or_default() }
            }
            _ => Payload::Update(Update::Other),
        };
        let server_timestamp_ms = envelope.meta["serverTimestamp"].as_f64();
        Event { at_ms, prompt_id: envelope.prompt_id, id: envelope.id, server_timestamp_ms, payload }
    }
}

/// The id under which the daemon accepted a prompt.
pub fn read_acceptance(status: u16, body: &[u8]) -> Result<String, Failure> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    match answer["promptId"].as_str() {
        Some(id) if status == 202 && !id.is_empty() && answer["lastEventId"].is_u64() => Ok(id.into()),
        None if (200..300).contains(&status) && answer["stopReason"].is_string() => {
            Err(FailureCode::LegacyPromptResponse.because("the prompt was answered with a stopReason and no promptId"))
        }
        _ => Err(FailureCode::PromptRejected.because(text!(
            "expected 202 with a promptId and a lastEventId, and got {} {}",
            status,
            Text::private(String::from_utf8_lossy(body))
        ))),
    }
}
