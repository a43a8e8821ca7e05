//! Takes out of a user's settings what a measurement must not use.

use crate::mine::matches;
use crate::{Document, PROXY_EXCEPTIONS, Settings, SetupError};

impl Settings {
    /// Takes whatever would beat the target's own Provider out of a user's settings.
    pub fn remove_provider(&self, document: &mut Document) -> Result<(), SetupError> {
        let Some(rules) = &self.mine else { return Ok(()) };
        let set = self.env.keys().filter(|name| !rules.trust.contains(name)).chain(rules.env.keys());
        let variables = rules.unset.iter().chain(set).map(String::as_str).chain(PROXY_EXCEPTIONS);
        remove_keys(document, variables.map(|name| format!("env.{name}")).chain(rules.provider_keys.iter().cloned()))
    }

    /// Takes out what would run when a turn or a session ends.
    pub fn remove_endings(&self, document: &mut Document) -> Result<(), SetupError> {
        remove_keys(document, self.mine.iter().flat_map(|rules| rules.ending_keys.iter().cloned()))
    }
}

fn remove_keys(document: &mut Document, patterns: impl Iterator<Item = String>) -> Result<(), SetupError> {
    for pattern in patterns {
        for key in keys_matching(document.value(), &pattern) {
            document.remove(&key.iter().map(String::as_str).collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

fn keys_matching(table: &serde_json::Value, pattern: &str) -> Vec<Vec<String>> {
    let (first, rest) = pattern.split_once('.').map_or((pattern, None), |(first, rest)| (first, Some(rest)));
    let mut keys = Vec::new();
    for (name, value) in table.as_object().into_iter().flatten().filter(|(name, _)| matches(first, name)) {
        let below = rest.map_or_else(|| vec![Vec::new()], |rest| keys_matching(value, rest));
        keys.extend(below.into_iter().map(|below| [vec![name.clone()], below].concat()));
    }
    keys
}
