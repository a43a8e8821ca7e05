//! The command of a server or hook, as an agent's settings give it.

use serde_json::Value;

/// Agents write a program and its `args`, or all the words in one list.
pub(crate) fn command_of(entry: &Value) -> Vec<String> {
    [words(&entry["command"]), words(&entry["args"])].concat()
}

/// A string, or the strings of a list.
pub(crate) fn words(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(String::from).collect()
}
