//! What a server answered, in the form that is stored.

use std::collections::BTreeMap;
use std::time::Duration;

use firstout_acp::{METHOD_NOT_FOUND, RpcError, encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::parse;
use super::question::{List, Question, Topic};
use crate::digest::digest_json;

/// A server that says more than this for one client is passed through.
const MAX_ANSWERS: usize = 1000;
const MAX_BYTES: usize = 8 << 20;

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Answer {
    Result(Box<RawValue>),
    Error(Box<RawValue>),
}

impl Answer {
    /// `None` if a later launch must not be given this outcome.
    pub(super) fn to_keep(topic: Topic, outcome: Result<&RawValue, &RawValue>) -> Option<Self> {
        match outcome {
            Ok(result) => {
                let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(result.get()).ok()?;
                let is_complete = fields.get("resultType").is_none_or(|kind| parse(kind) == "complete");
                if !is_complete || matches!(topic, Topic::List(list) if !fields.contains_key(list.field())) {
                    return None;
                }
                // Nobody can say for how long a stored answer stays fresh, so the client is told to ask again.
                let stale = to_raw_value(&0).ok()?;
                let Some(ttl) = fields.get_mut("ttlMs") else { return Some(Self::Result(result.to_owned())) };
                *ttl = &stale;
                to_raw_value(&fields).ok().map(Self::Result)
            }
            // A server of the older era refuses `server/discover` with any code that it likes.
            Err(error) => {
                let is_absent = topic != Topic::Initialize && RpcError::from_raw(error).code == METHOD_NOT_FOUND;
                (is_absent || topic == Topic::Discover).then(|| Self::Error(error.to_owned()))
            }
        }
    }

    /// Null for an error.
    pub(super) fn result(&self) -> Value {
        match self {
            Self::Result(result) => parse(result),
            Self::Error(_) => Value::Null,
        }
    }

    pub(super) fn next_cursor(&self) -> Option<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            next_cursor: Option<String>,
        }
        let Self::Result(result) = self else { return None };
        serde_json::from_str::<Page>(result.get()).ok()?.next_cursor
    }

    fn text(&self) -> &str {
        let (Self::Result(raw) | Self::Error(raw)) = self;
        raw.get()
    }

    /// Whether a client would act alike on both. Leaves out the order of keys and items, the wording of an error,
    /// and the server's name and version, which are only for display.
    pub(super) fn means_the_same(&self, other: &Self, topic: Topic) -> bool {
        let meaning = |answer: &Self| {
            let mut result = match answer {
                Self::Result(result) => parse(result),
                Self::Error(error) => return RpcError::from_raw(error).code.to_string(),
            };
            if let Some(fields) = result.as_object_mut() {
                fields.retain(|name, _| name != "serverInfo" && name != "_meta");
            }
            if let Topic::List(list) = topic
                && let Some(Value::Array(items)) = result.get_mut(list.field())
            {
                items.sort_by_cached_key(|item| digest_json(item.clone()));
            }
            digest_json(result)
        };
        self.text() == other.text() || meaning(self) == meaning(other)
    }

    /// The response that gives it to the client.
    pub(super) fn response(&self, id: &RawValue, topic: Topic) -> Vec<u8> {
        match self {
            // A client heeds a change only if the handshake said that one may come, and from the shim one may.
            Self::Result(result) if topic == Topic::Initialize => {
                let mut result = parse(result);
                for list in List::ALL {
                    let capability = result.get_mut("capabilities").and_then(|all| all.get_mut(list.capability()));
                    if let Some(Value::Object(capability)) = capability {
                        capability.insert("listChanged".into(), true.into());
                    }
                }
                encode::result(id, result)
            }
            Self::Result(result) => encode::result(id, result),
            Self::Error(error) => error_response(id, error),
        }
    }
}

/// A response with an error object that is already JSON on one line.
pub(super) fn error_response(id: &RawValue, error: &RawValue) -> Vec<u8> {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n").into_bytes()
}

/// All that one server has answered to one kind of client.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Answers {
    /// How long the server last took to start and give them.
    pub(crate) start_time: Duration,
    all: Vec<(Question, Answer)>,
}

impl Answers {
    pub(super) fn get(&self, question: &Question) -> Option<&Answer> {
        self.all.iter().find(|(known, _)| known == question).map(|(_, answer)| answer)
    }

    /// Every page of the list that `question` belongs to.
    pub(super) fn pages<'a>(&'a self, question: &'a Question) -> impl Iterator<Item = &'a (Question, Answer)> {
        self.all.iter().filter(|(known, _)| known.is_like(question))
    }

    /// A first page replaces the whole list. False if a limit leaves no room.
    pub(super) fn put(&mut self, question: Question, answer: Answer) -> bool {
        self.all.retain(
            |(known, _)| if question.cursor.is_none() { !known.is_like(&question) } else { *known != question },
        );
        let bytes: usize = self.all.iter().map(|(_, known)| known.text().len()).sum();
        let fits = self.all.len() < MAX_ANSWERS && bytes + answer.text().len() <= MAX_BYTES;
        if fits {
            self.all.push((question, answer));
        }
        fits
    }

    pub(super) fn initialize_result(&self, variant: &str) -> Value {
        let question = Question { topic: Topic::Initialize, variant: variant.into(), cursor: None };
        self.get(&question).map(Answer::result).unwrap_or_default()
    }

    /// What the server calls itself.
    pub(crate) fn server_name(&self) -> Option<String> {
        let handshakes =
            self.all.iter().filter(|(known, _)| matches!(known.topic, Topic::Initialize | Topic::Discover));
        handshakes.map(|(_, answer)| answer.result()).find_map(|result| {
            let info = result.get("serverInfo").unwrap_or(&result["_meta"][SERVER_INFO]);
            info["name"].as_str().map(String::from)
        })
    }
}
