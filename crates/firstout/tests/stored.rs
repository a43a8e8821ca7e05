//! Results and target files that a release has stored open, whole, in every later one.
//!
//! The files under `stored/` are never regenerated. A new format version adds a folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use firstout_results::Artifact;
use firstout_targets::Settings;
use serde_json::Value;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v1").join(name)
}

/// `now` may have gained fields, and has lost none.
fn assert_keeps(then: &Value, now: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| assert_keeps(field, &now[key], &format!("{place}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().enumerate().for_each(|(index, item)| assert_keeps(item, &now[index], place));
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

#[test]
fn a_result_of_each_mode_opens_whole_and_renders() {
    let schema: Value = serde_json::from_str(&Artifact::json_schema()).unwrap();
    let modes =
        schema["oneOf"].as_array().unwrap().iter().map(|form| form["properties"]["mode"]["const"].as_str().unwrap());
    for mode in modes {
        let path = stored(&format!("{mode}.json"));
        let text = fs::read_to_string(&path).expect(mode);
        let reopened = serde_json::from_str(&Artifact::from_json(&text).unwrap().to_json()).unwrap();
        assert_keeps(&serde_json::from_str(&text).unwrap(), &reopened, mode);
        for format in ["text", "markdown", "html"] {
            let report = Command::new(env!("CARGO_BIN_EXE_firstout"))
                .arg("report")
                .arg(&path)
                .args(["--format", format])
                .output()
                .unwrap();
            assert!(report.status.success() && !report.stdout.is_empty(), "{mode} as {format}");
        }
    }
}

#[test]
fn a_target_file_with_every_key_opens_whole() {
    let path = stored("target.toml");
    let settings = Settings::read(path.to_str().unwrap()).unwrap();
    let mut written: Value = firstout_targets::read_toml(&path).unwrap();
    // These are no part of the identity, which is all that serializes.
    for key in ["extends", "name", "description", "warm", "remedies"] {
        written.as_object_mut().unwrap().remove(key).expect(key);
    }
    assert_keeps(&written, &serde_json::to_value(&settings).unwrap(), "target");
    assert_eq!(settings.name.as_deref(), Some("stored"));
    assert!(settings.warm.is_some() && settings.remedies().iter().any(|(name, _)| name == "lean"));
}
