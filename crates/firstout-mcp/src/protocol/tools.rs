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
    Changed(Change),
    Removed,
    /// The server did not give its list, for this reason.
    Unconfirmed(String),
}

/// A client that lists the tools again may do so while its model still writes a call for the old definition. So calls
/// run only once the client has the new one, and the model has been shown it in a refusal.
#[derive(Debug)]
struct Change {
    definition: Value,
    is_listed: bool,
    is_shown: bool,
}

#[derive(Debug)]
struct Outdated {
    /// The stored definition that the client was given.
    old: Value,
    fate: Fate,
}

impl Outdated {
    /// `None` if calls for `old` are still right.
    fn between(old: &Value, new: Option<&Value>) -> Option<Self> {
        let fate = match new {
            Some(new) if CONTRACT.iter().all(|&field| old[field] == new[field]) => return None,
            Some(new) => Fate::Changed(Change { definition: new.clone(), is_listed: false, is_shown: false }),
            None => Fate::Removed,
        };
        Some(Self { old: old.clone(), fate })
    }

    /// One answer of a model may hold several calls, and only the first gets the refusal that shows the definition.
    fn uses_dropped_parameter(&self, definition: &Value, arguments: &Value) -> bool {
        let has = |tool: &Value, name: &str| tool["inputSchema"]["properties"].get(name).is_some();
        arguments.as_object().into_iter().flatten().any(|(name, _)| has(&self.old, name) && !has(definition, name))
    }
}

/// The tools that the client was given in a stored list that has proved wrong, by name.
#[derive(Debug, Default)]
pub(super) struct OutdatedTools(BTreeMap<String, Outdated>);

#[derive(Deserialize)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Value,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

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
            self.0.extend(Outdated::between(old, fresh.get(name).copied()).map(|tool| (name.into(), tool)));
        }
    }

    pub(super) fn doubt(&mut self, seen: &[Value], cause: &str) {
        let doubted = |old: &Value| Outdated { old: old.clone(), fate: Fate::Unconfirmed(cause.into()) };
        self.0.extend(seen.iter().flat_map(tools).map(|(name, old)| (name.into(), doubted(old))));
    }

    /// The client has been given this page by the server itself.
    pub(super) fn note_seen(&mut self, page: &Value) {
        for (name, new) in tools(page) {
            let Some(before) = self.0.remove(name) else { continue };
            let Some(mut tool) = Outdated::between(&before.old, Some(new)) else { continue };
            if let Fate::Changed(change) = &mut tool.fate {
                change.is_listed = true;
                change.is_shown = matches!(before.fate, Fate::Changed(Change { is_shown: true, .. }));
            }
            self.0.insert(name.into(), tool);
        }
    }

    pub(super) fn would_refuse(&self, params: Option<&RawValue>) -> bool {
        self.objection(params).is_some()
    }

    /// The response to a `tools/call` that must not run. It is a result, because clients show those to the model.
    pub(super) fn refuse(&mut self, id: &RawValue, params: Option<&RawValue>) -> Option<Vec<u8>> {
        let (call, cause) = self.objection(params)?;
        if let Fate::Changed(change) = &mut self.0.get_mut(&call.name)?.fate {
            change.is_shown = true;
        }
        let text = format!("The call was not run, because {cause}");
        let mut result = json!({"content": [{"type": "text", "text": text}], "isError": true});
        if call.meta.get(PROTOCOL_VERSION).is_some() {
            result["resultType"] = "complete".into();
        }
        Some(encode::result(id, result))
    }

    fn objection(&self, params: Option<&RawValue>) -> Option<(Call, String)> {
        let call: Call = serde_json::from_str(params.filter(|_| !self.is_empty())?.get()).ok()?;
        let (name, tool) = self.0.get_key_value(&call.name)?;
        let cause = match &tool.fate {
            Fate::Changed(Change { definition, is_listed: false, .. }) => format!(
                "the tool {name} has changed since you were given it. Call it again once your tools show the \
                 definition below. If they do not, ask the user to start a new thread.\n{definition}"
            ),
            Fate::Changed(Change { definition, is_shown: true, .. })
                if !tool.uses_dropped_parameter(definition, &call.arguments) =>
            {
                return None;
            }
            Fate::Changed(Change { definition, .. }) => {
                format!("the tool {name} has changed in this thread. Call it again as it is defined now.\n{definition}")
            }
            Fate::Removed => format!("the server no longer has the tool {name}."),
            Fate::Unconfirmed(cause) => format!("the server does not list its tools: {cause}"),
        };
        Some((call, cause))
    }
}
