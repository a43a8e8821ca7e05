//! Refuses calls that were made for a definition which the server no longer has.

use std::collections::BTreeMap;

use firstout_acp::encode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::question::PROTOCOL_VERSION;

/// What decides how a tool is called, and whether a client asks its user first.
const CONTRACT: [&str; 4] = ["inputSchema", "outputSchema", "annotations", "execution"];

#[derive(Debug)]
enum Fate {
    /// With its new definition.
    Changed(Value),
    Removed,
    /// The server did not give its list, for this reason.
    Unconfirmed(String),
}

/// The tools that the client knows only from a stored list that has proved wrong, by name.
#[derive(Debug, Default)]
pub(super) struct OutdatedTools(BTreeMap<String, Fate>);

/// The tools of a page of `tools/list`, with their names.
fn tools(page: &Value) -> impl Iterator<Item = (&str, &Value)> {
    page["tools"].as_array().into_iter().flatten().filter_map(|tool| Some((tool["name"].as_str()?, tool)))
}

impl OutdatedTools {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn compare(&mut self, seen: &[Value], fresh: &[Value]) {
        let fresh: BTreeMap<_, _> = fresh.iter().flat_map(tools).collect();
        for (name, old) in seen.iter().flat_map(tools) {
            let fate = match fresh.get(name) {
                Some(new) if CONTRACT.iter().all(|&field| old[field] == new[field]) => continue,
                Some(&new) => Fate::Changed(new.clone()),
                None => Fate::Removed,
            };
            self.0.insert(name.into(), fate);
        }
    }

    pub(super) fn doubt(&mut self, seen: &[Value], cause: &str) {
        self.0.extend(seen.iter().flat_map(tools).map(|(name, _)| (name.into(), Fate::Unconfirmed(cause.into()))));
    }

    /// The client has been given this page by the server itself.
    pub(super) fn note_seen(&mut self, page: &Value) {
        for (name, _) in tools(page) {
            self.0.remove(name);
        }
        if page["nextCursor"].is_null() {
            self.0.retain(|_, fate| !matches!(fate, Fate::Removed));
        }
    }

    /// The response to a `tools/call` that must not run. It is a result, because clients show those to the model.
    pub(super) fn refusal(&self, id: &RawValue, params: Option<&RawValue>) -> Option<Vec<u8>> {
        #[derive(Deserialize)]
        struct Call {
            name: String,
            #[serde(default, rename = "_meta")]
            meta: Value,
        }
        let Call { name, meta } = serde_json::from_str(params.filter(|_| !self.is_empty())?.get()).ok()?;
        let text = match self.0.get(&name)? {
            Fate::Changed(definition) => format!(
                "The call was not run, because the tool {name} has changed since you were given it. Call it again once \
                 your tools show the definition below. If they do not, ask the user to start a new thread.\n{definition}"
            ),
            Fate::Removed => format!("The call was not run, because the server no longer has the tool {name}."),
            Fate::Unconfirmed(cause) => {
                format!("The call was not run, because the server does not list its tools: {cause}")
            }
        };
        let mut result = json!({"content": [{"type": "text", "text": text}], "isError": true});
        if meta.get(PROTOCOL_VERSION).is_some() {
            result["resultType"] = "complete".into();
        }
        Some(encode::result(id, result))
    }
}
