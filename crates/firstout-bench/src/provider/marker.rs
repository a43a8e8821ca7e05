//! Finds what each part of a set-up has put into a Provider request.

use std::fs;

use firstout_targets::{MineRules, Part, PartKind};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Marker {
    /// How the names of a server's tools start, with `_` for `-`.
    Tools(String),
    /// The longest line of a file that is sent whole, and the file's size.
    Text {
        line: String,
        bytes: usize,
    },
    Nothing,
}

impl Marker {
    pub(crate) fn of(part: &Part, rules: &MineRules) -> Self {
        let text = || {
            let text = fs::read_to_string(&part.path).ok()?;
            let line = text.trim_start_matches('\u{FEFF}').lines().map(str::trim).max_by_key(|line| line.len())?;
            (!line.is_empty()).then(|| Self::Text { line: line.into(), bytes: text.len() })
        };
        match part.kind {
            PartKind::Server => rules.tool_marker(&part.name).map(Self::Tools),
            PartKind::Instructions => text(),
            _ => None,
        }
        .unwrap_or(Self::Nothing)
    }

    /// The bytes of `body` that belong to each marker.
    pub(crate) fn measure(markers: &[Self], body: &Value) -> Vec<usize> {
        let mut sizes = vec![0; markers.len()];
        if !markers.is_empty() {
            add(markers, body, &mut sizes);
        }
        sizes
    }
}

/// The server of a tool. One server's name may be the start of another's.
fn owner(markers: &[Marker], tool: &str) -> Option<usize> {
    let tool = tool.replace('-', "_");
    let length = |marker: &Marker| match marker {
        Marker::Tools(prefix) if tool.starts_with(prefix) => Some(prefix.len()),
        _ => None,
    };
    markers
        .iter()
        .enumerate()
        .filter_map(|(index, marker)| Some((length(marker)?, index)))
        .max()
        .map(|(_, index)| index)
}

fn add(markers: &[Marker], value: &Value, sizes: &mut [usize]) {
    match value {
        Value::Object(fields) => match value["name"].as_str().and_then(|name| owner(markers, name)) {
            Some(index) => sizes[index] += value.to_string().len(),
            None => fields.values().for_each(|field| add(markers, field, sizes)),
        },
        Value::Array(items) => items.iter().for_each(|item| add(markers, item, sizes)),
        Value::String(text) => {
            // An agent that lets the model search for tools sends only a list of their names.
            for line in text.lines() {
                let listed = line.trim_start_matches(['-', ' ', '"']);
                if let Some(index) = listed.starts_with("mcp_").then(|| owner(markers, listed)).flatten() {
                    sizes[index] += line.len() + 1;
                }
            }
            for (marker, size) in markers.iter().zip(sizes) {
                if let Marker::Text { line, bytes } = marker
                    && text.contains(line)
                {
                    *size = *bytes;
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_part_gets_its_own_tools_and_text() {
        let tools = |prefix: &str| Marker::Tools(prefix.into());
        let text = |line: &str| Marker::Text { line: line.into(), bytes: 99 };
        let markers = [
            tools("mcp_git_"),
            tools("mcp_git_hub_"),
            tools("mcp_mail_"),
            tools("mcp_late_"),
            text("Be brief"),
            text("Unread"),
        ];
        let body = json!({
            "tools": [{ "functionDeclarations": [{ "name": "mcp_git_log" }, { "name": "mcp_git-hub_pull" }] }],
            "system": "Be brief. Prefer mcp_late_find.\nmcp_mail_send",
        });
        assert_eq!(Marker::measure(&markers, &body), [22, 27, 14, 0, 99, 0]);
    }
}
