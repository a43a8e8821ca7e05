//! The requests whose answers may be stored.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::digest::digest_json;

const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub(super) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// Keys of `_meta` that follow one request, and have no part in its answer.
const PASSING_META: [&str; 5] =
    ["progressToken", "traceparent", "tracestate", "baggage", "io.modelcontextprotocol/logLevel"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Topic {
    Initialize,
    Discover,
    /// Its answer is the filter that the server acknowledged.
    Listen,
    List(List),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub(super) const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub(super) fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The field of a result that holds the items.
    pub(super) fn field(self) -> &'static str {
        if self == Self::Templates { "resourceTemplates" } else { self.capability() }
    }

    /// The capability that it belongs to, which also names its notification and its subscription.
    pub(super) fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Templates => "resources",
        }
    }

    pub(super) fn notification(self) -> String {
        format!("notifications/{}/list_changed", self.capability())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) topic: Topic,
    /// A digest of all that the client said which can change the answer, but for the cursor.
    pub(super) variant: String,
    pub(super) cursor: Option<String>,
}

impl Question {
    /// `handshake` is the variant of the `initialize` that came before, if one did.
    pub(super) fn of(method: &str, params: Option<&RawValue>, handshake: Option<&str>) -> Option<Self> {
        let topic = match method {
            "initialize" => Topic::Initialize,
            "server/discover" => Topic::Discover,
            "subscriptions/listen" => Topic::Listen,
            _ => Topic::List(List::ALL.into_iter().find(|list| list.method() == method)?),
        };
        let mut params = lasting_params(params)?;
        let cursor = serde_json::from_value(params.remove("cursor").unwrap_or_default()).ok()?;
        // A retry depends on what the user entered, and only a running server can watch a resource.
        let watches = params.get("notifications").is_some_and(|filter| !filter["resourceSubscriptions"][0].is_null());
        if watches || params.contains_key("inputResponses") || params.contains_key("requestState") {
            return None;
        }
        // Servers adapt to a client by its name. Its version changes with each update.
        let keep_name = |info: &mut Value| *info = info["name"].clone();
        params.get_mut("clientInfo").map(keep_name);
        params.get_mut("_meta").and_then(|meta| meta.get_mut(CLIENT_INFO)).map(keep_name);
        Some(Self { topic, variant: digest_json(json!([method, handshake, params])), cursor })
    }

    pub(super) fn at(&self, cursor: Option<String>) -> Self {
        Self { cursor, ..self.clone() }
    }

    /// Whether both ask for pages of one list, or are the same question.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.topic == other.topic && self.variant == other.variant
    }
}

/// A request's parameters without [`PASSING_META`]. `None` if they are no object.
pub(super) fn lasting_params(params: Option<&RawValue>) -> Option<Map<String, Value>> {
    let mut params: Map<_, _> = serde_json::from_str(params.map_or("{}", RawValue::get)).ok()?;
    if let Some(Value::Object(meta)) = params.get_mut("_meta") {
        meta.retain(|key, _| !PASSING_META.contains(&key.as_str()));
        if meta.is_empty() {
            params.remove("_meta");
        }
    }
    Some(params)
}
