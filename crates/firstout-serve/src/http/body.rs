//! Reads a request's JSON, and refuses whatever could upset the agent that all sessions share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use http_body_util::BodyExt;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::App;
use crate::error::{ApiError, Result};

const BODY_BYTES: usize = 10 << 20;
/// Agents' own parsers give up at 128 levels or overflow their stack, and then every session suffers.
const DEPTH: usize = 100;
/// The fields of a body are each kept apart, at a cost that a megabyte of tiny ones would multiply.
const TOP_LEVEL_FIELDS: usize = 256;
const UPLOAD_TIME: Duration = Duration::from_mins(1);
/// Bodies above this size wait for one of the [`LARGE_BODIES`] places.
const SMALL_BYTES: u64 = 64 << 10;
pub(super) const LARGE_BODIES: usize = 16;

/// A JSON object, whatever `Content-Type` says. An empty body counts as `{}`.
pub(super) struct Object<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Object<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        if request.headers().get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            let message = "Request bodies must not be compressed";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding", message));
        }
        let size = request.body().size_hint();
        if size.lower() > BODY_BYTES as u64 {
            return Err(too_large());
        }
        let (mut body, mut bytes, mut place) = (request.into_body(), Vec::new(), None);
        let upload = async {
            while let Some(frame) = body.frame().await {
                let broken = |_| ApiError::bad_request("incomplete_body", "The request body ended early");
                let Ok(data) = frame.map_err(broken)?.into_data() else { continue };
                if bytes.len() + data.len() > BODY_BYTES {
                    return Err(too_large());
                }
                bytes.extend_from_slice(&data);
                if bytes.len() as u64 > SMALL_BYTES && place.is_none() {
                    place = app.large_bodies.acquire().await.ok();
                }
            }
            Ok(())
        };
        let late = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", "The request body took over 60 s");
        tokio::time::timeout(UPLOAD_TIME, upload).await.map_err(late)??;
        parse(&bytes).map(Self)
    }
}

fn too_large() -> ApiError {
    let message = format!("Request body too large (the limit is {BODY_BYTES} bytes)");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message).with("limit", BODY_BYTES)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = match bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        json => json,
    };
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.deserialize_map(Check { depth: 0 }).and_then(|()| parser.end()).map_err(|error| {
        ApiError::bad_request("invalid_json", "Invalid JSON in request body").with("detail", error.to_string())
    })?;
    serde_json::from_slice(json)
        .map_err(|error| ApiError::bad_request("invalid_request", format!("Invalid request body: {error}")))
}

/// Parses every string and number in full and keeps nothing. Raw JSON alone lets half a surrogate pair or
/// `1e999` through, and an agent that cannot parse a request cannot answer it.
#[derive(Clone, Copy)]
struct Check {
    depth: usize,
}

impl Check {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        let depth = self.depth + 1;
        if depth > DEPTH { Err(E::custom(format!("nested deeper than {DEPTH} levels"))) } else { Ok(Self { depth }) }
    }
}

impl<'de> DeserializeSeed<'de> for Check {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Check {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (inner, mut count) = (self.deeper()?, 0);
        while fields.next_entry_seed(inner, inner)?.is_some() {
            count += 1;
            if self.depth == 0 && count > TOP_LEVEL_FIELDS {
                return Err(de::Error::custom(format!("more than {TOP_LEVEL_FIELDS} fields")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_saved_file_reads_as_a_clean_one() {
        assert_eq!(parse::<Value>("\u{FEFF}{\r\n\"a\": 1\r\n}\r\n\r\n".as_bytes()).unwrap(), json!({"a": 1}));
        assert_eq!(parse::<Value>(b"").unwrap(), json!({}));
    }

    #[test]
    fn refuses_what_an_agent_might_not_parse() {
        let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
        assert!(parse::<de::IgnoredAny>(nested(DEPTH).as_bytes()).is_ok());
        for body in [&nested(DEPTH + 1), r#"{"a":"\ud800"}"#, r#"{"a":1e999}"#, "7", "[]", "{}{}", "{"] {
            assert_eq!(parse::<de::IgnoredAny>(body.as_bytes()).unwrap_err().field("code"), "invalid_json", "{body}");
        }
    }
}
