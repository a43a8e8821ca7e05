//! Reads the errors that endpoints send, in a response's body or in its stream. No I/O.

use serde_json::Value;

/// What is wrong with a reply.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ReplyError {
    pub(super) detail: String,
    /// Whether the same request may succeed later.
    pub(super) is_transient: bool,
}

impl ReplyError {
    /// The error in an event of a stream, if it is one.
    pub(super) fn in_event(event: &Value) -> Option<Self> {
        let holds_error = |place: &&Value| !place["error"].is_null() || place["object"] == "error";
        [event, &event["choices"][0]].into_iter().find(holds_error).map(|place| Self::read(place, None))
    }

    /// Reads an error's body. Once a stream has begun with 200, the true `status` is only in the body.
    pub(super) fn read(body: &Value, status: Option<u16>) -> Self {
        // Google wraps its errors in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let places = [&error["message"], &body["error"], &body["message"], &body["detail"]];
        let detail = places.into_iter().find_map(Value::as_str).map_or_else(|| body.to_string(), String::from);

        let is_named = |name: &str| error["code"] == name || error["type"] == name;
        let code = &error["code"];
        let code = code.as_u64().and_then(|code| code.try_into().ok()).or_else(|| code.as_str()?.parse().ok());
        let is_transient = match status.or(code) {
            // OpenAI answers 429 for an empty account too, which no wait refills.
            Some(status) => is_transient(status) && !is_named("insufficient_quota"),
            None => ["server_error", "overloaded_error", "rate_limit_error", "rate_limit_exceeded"]
                .into_iter()
                .any(is_named),
        };
        Self { detail, is_transient }
    }
}

impl From<String> for ReplyError {
    fn from(detail: String) -> Self {
        Self { detail, is_transient: false }
    }
}

pub(super) fn is_transient(status: u16) -> bool {
    matches!(status, 429 | 500..=599)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_is_found_wherever_a_server_puts_it() {
        for (event, is_transient) in [
            (json!({ "error": "why" }), false),
            (json!({ "error": { "message": "why", "code": 400, "type": "server_error" } }), false),
            (json!({ "error": { "message": "why", "code": "429" } }), true),
            (json!({ "error": { "message": "why", "code": null, "type": "server_error" } }), true),
            (json!({ "choices": [{ "error": { "message": "why", "code": 502 } }] }), true),
            (json!({ "object": "error", "message": "why", "code": 503 }), true),
        ] {
            assert_eq!(
                ReplyError::in_event(&event),
                Some(ReplyError { detail: "why".into(), is_transient }),
                "{event}"
            );
        }
        assert_eq!(ReplyError::in_event(&json!({ "error": null, "choices": [] })), None);
        assert_eq!(ReplyError::read(&json!([{ "error": { "message": "why" } }]), Some(400)).detail, "why");
    }
}
