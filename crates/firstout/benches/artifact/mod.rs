//! Runs a measuring command, and reads its artifact.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

/// The artifact of a valid run, whatever its verdict. `path` is its whole environment.
pub(crate) fn run(folder: &Path, path: impl AsRef<OsStr>, words: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_firstout"));
    command.args(words.split(' ')).arg("--json").current_dir(folder).env_clear().env("PATH", path);
    let output = command.stdin(Stdio::null()).output().expect("firstout runs");
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).expect("an artifact")
}

pub(crate) fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().expect("an array").iter()
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}
