//! A validated profile: what a parent reads, and what a collector writes.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Field, META_KEY, VERSION};

const MAX_DURATION_MS: f64 = 600_000.0;
const EPOCH_KEY: &str = "responseBuiltAtEpochMs";
const ATTRIBUTE_PREFIX: &str = "qwen-code.daemon.acp_startup.";

/// The part of an agent's profile that can be trusted to be well-formed.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    durations_ms: [Option<f64>; Field::ALL.len()],
    response_built_at_epoch_ms: Option<f64>,
    complete: bool,
}

/// The value of a span attribute.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AttributeValue {
    /// The completeness flag.
    Bool(bool),
    /// The version.
    Integer(i64),
    /// A duration, finite and not negative.
    Milliseconds(f64),
}

/// A JSON object whose values stay unparsed, so that a bad one (`1e999`, deep nesting) spoils only itself.
#[derive(Default)]
struct Object<'a>(HashMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    fn parse(text: &'a str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_default())
    }

    fn text(&self, key: &str) -> &'a str {
        self.0.get(key).map_or("", |value| value.get())
    }

    fn object(&self, key: &str) -> Self {
        Self::parse(self.text(key))
    }

    fn number(&self, key: &str) -> Option<f64> {
        serde_json::from_str(self.text(key)).ok()
    }
}

impl Profile {
    /// Reads the JSON text of an `initialize` response's `result`. `None` if it holds no profile of a known version.
    pub fn from_initialize_result(result: &str) -> Option<Self> {
        Self::from_json(Object::parse(result).object("_meta").text(META_KEY))
    }

    /// Reads the JSON text of the profile itself. `None` if it is not one of a known version.
    pub fn from_json(text: &str) -> Option<Self> {
        let top = Object::parse(text);
        if top.number("v") != Some(VERSION.into()) {
            return None;
        }
        let groups = HashMap::from(["phases", "config"].map(|key| (key, top.object(key))));
        let durations =
            Field::ALL.map(|field| field.group().key().map_or(&top, |key| &groups[key]).number(field.key()));
        Some(Self::validated(&durations, top.number(EPOCH_KEY), top.text("complete") == "true"))
    }

    pub(crate) fn validated(
        durations_ms: &[Option<f64>; Field::ALL.len()],
        epoch_ms: Option<f64>,
        claimed: bool,
    ) -> Self {
        // `abs` only turns -0 into 0.
        let within = |value: Option<f64>, limit: f64| value.filter(|ms| (0.0..=limit).contains(ms)).map(f64::abs);
        let durations_ms = durations_ms.map(|ms| within(ms, MAX_DURATION_MS));
        let response_built_at_epoch_ms = within(epoch_ms, f64::MAX);
        let complete = claimed && response_built_at_epoch_ms.is_some() && durations_ms.iter().all(Option::is_some);
        Self { durations_ms, response_built_at_epoch_ms, complete }
    }

    /// A duration in milliseconds, or `None` if it was missing or invalid.
    pub fn get(&self, field: Field) -> Option<f64> {
        self.durations_ms[field as usize]
    }

    /// The valid durations, in milliseconds.
    pub fn durations(&self) -> impl Iterator<Item = (Field, f64)> {
        Field::ALL.into_iter().filter_map(|field| Some((field, self.get(field)?)))
    }

    /// Whether the agent called the profile complete, and its 21 durations and its timestamp are all valid.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Estimates how long the response travelled, in milliseconds, from the two processes' wall clocks.
    /// `None` if that comes out negative or above `initialize_timeout`, as it may after a clock was set.
    pub fn transport_ms(&self, received_at: SystemTime, initialize_timeout: Duration) -> Option<f64> {
        let estimate = epoch_ms(received_at)? - self.response_built_at_epoch_ms?;
        (0.0..=initialize_timeout.as_secs_f64() * 1000.0).contains(&estimate).then_some(estimate)
    }

    /// The attributes of the [`SPAN_NAME`](crate::SPAN_NAME) span, under Qwen Code's names.
    pub fn span_attributes(
        &self,
        received_at: SystemTime,
        initialize_timeout: Duration,
    ) -> Vec<(String, AttributeValue)> {
        let flags = [
            ("profile.version", AttributeValue::Integer(VERSION.into())),
            ("profile.complete", AttributeValue::Bool(self.complete)),
        ];
        let transport = self.transport_ms(received_at, initialize_timeout).map(|ms| ("response_transport_ms", ms));
        let durations = self.durations().map(|(field, ms)| (field.attribute(), ms)).chain(transport);
        flags
            .into_iter()
            .chain(durations.map(|(name, ms)| (name, AttributeValue::Milliseconds(ms))))
            .map(|(name, value)| (format!("{ATTRIBUTE_PREFIX}{name}"), value))
            .collect()
    }

    /// The profile as it is sent, holding only the known, valid fields.
    pub fn to_json(&self) -> Value {
        let mut profile = json!({ "v": VERSION, "complete": self.complete, "phases": {}, "config": {} });
        for (field, ms) in self.durations() {
            match field.group().key() {
                Some(group) => profile[group][field.key()] = ms.into(),
                None => profile[field.key()] = ms.into(),
            }
        }
        if let Some(epoch) = self.response_built_at_epoch_ms {
            profile[EPOCH_KEY] = epoch.into();
        }
        profile
    }
}

pub(crate) fn epoch_ms(time: SystemTime) -> Option<f64> {
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs_f64() * 1000.0)
}
