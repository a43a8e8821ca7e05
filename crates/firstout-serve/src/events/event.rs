//! One event, and its two wire forms: a JSON envelope, and an SSE frame around that.

use std::io::Write;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use serde::Serialize;

/// The turn and the client that an event belongs to, as envelope fields that are rendered once.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Origin(Option<Arc<str>>);

impl Origin {
    pub(crate) fn new(prompt_id: Option<&str>, client_id: Option<&str>) -> Self {
        let field = |name, id: Option<&str>| id.map(|id| format!("\"{name}\":{},", serde_json::Value::from(id)));
        let fields = [field("promptId", prompt_id), field("originatorClientId", client_id)];
        Self(Some(fields.into_iter().flatten().collect::<String>().into()))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Event {
    /// Zero for a notice to one reader, which has no place in the session's sequence.
    pub(super) id: u64,
    pub(super) kind: &'static str,
    pub(super) origin: Origin,
    pub(super) at_ms: u64,
    /// JSON without line breaks.
    pub(super) data: Bytes,
}

impl Event {
    pub(crate) fn new(kind: &'static str, origin: &Origin, data: impl Serialize) -> Self {
        Self::relayed(kind, origin, &serde_json::to_string(&data).expect("event data has string keys"))
    }

    /// An event whose data is the sender's own JSON.
    pub(crate) fn relayed(kind: &'static str, origin: &Origin, json: &str) -> Self {
        // A line break in JSON is always white space, and in SSE it would end the field.
        let has_break = json.contains('\r') || json.contains('\n');
        let data = if has_break { json.replace(['\r', '\n'], " ") } else { json.into() };
        Self {
            id: 0,
            kind,
            origin: origin.clone(),
            at_ms: epoch_ms(),
            data: data.into_boxed_str().into_boxed_bytes().into(),
        }
    }

    pub(crate) fn notice(kind: &'static str, data: impl Serialize) -> Self {
        Self::new(kind, &Origin::default(), data)
    }

    /// What keeping this event costs.
    pub(super) fn weight(&self) -> usize {
        size_of::<Self>() + self.data.len()
    }

    /// The frame up to its data, which [`Event::FRAME_END`] must follow.
    pub(super) fn open_frame(&self, out: &mut Vec<u8>) {
        if self.id != 0 {
            let _ = writeln!(out, "id: {}", self.id);
        }
        let _ = write!(out, "event: {}\ndata: ", self.kind);
        self.open_envelope(out);
    }

    pub(super) const FRAME_END: &[u8] = b"}\n\n";

    /// The envelope up to its data, which a closing brace must follow.
    pub(super) fn open_envelope(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        if self.id != 0 {
            let _ = write!(out, "\"id\":{},", self.id);
        }
        let (kind, origin, at_ms) = (self.kind, self.origin.0.as_deref().unwrap_or_default(), self.at_ms);
        let _ = write!(out, r#""v":1,"type":"{kind}",{origin}"_meta":{{"serverTimestamp":{at_ms}}},"data":"#);
    }
}

pub(crate) fn epoch_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis().try_into().unwrap_or(u64::MAX))
}
