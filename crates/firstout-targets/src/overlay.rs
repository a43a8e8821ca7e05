//! Lays a `[files]` entry over a copied file of the same name.

use std::path::Path;

use serde_json::{Map, Value};

/// JSON and TOML settings merge, with `ours` winning, so that a person's set-up survives the keys that point
/// the agent at the fake Provider. Any other file is replaced.
pub fn overlay(path: &Path, copied: &str, ours: String) -> Result<String, String> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => {
            // Agents allow comments and trailing commas in their settings.
            let parse = |text: &str| json5::from_str(text).map_err(|error| error.to_string());
            let mut merged = parse(copied.trim_start_matches('\u{FEFF}'))?;
            merge_json(&mut merged, parse(&ours)?);
            Ok(Value::Object(merged).to_string())
        }
        Some("toml") => {
            let parse = |text: &str| text.parse::<toml::Table>().map_err(|error| error.message().to_owned());
            let mut merged = parse(copied)?;
            crate::load::merge(&mut merged, parse(&ours)?);
            Ok(merged.to_string())
        }
        _ => Ok(ours),
    }
}

fn merge_json(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(over)) => merge_json(inner, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_merge_and_other_files_are_replaced() {
        let over = |name, copied, ours: &str| overlay(Path::new(name), copied, ours.into());
        assert_eq!(
            over("s.json", "\u{FEFF}{\"a\":{\"b\":1,\"c\":1}}", r#"{"a":{"c":2}}"#).unwrap(),
            r#"{"a":{"b":1,"c":2}}"#
        );
        assert_eq!(over("s.toml", "a = 1\nb = 1", "b = 2").unwrap(), "a = 1\nb = 2\n");
        assert_eq!(over("notes.md", "theirs", "ours").unwrap(), "ours");
        assert_eq!(over("s.json", "{\"a\": 1, // mine\n}", "{}").unwrap(), r#"{"a":1}"#);
        assert!(over("s.json", "{oops", "{}").is_err());
    }
}
