//! The committed JSON Schema is the one that the types describe.

use firstout_results::Artifact;

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/result.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, Artifact::json_schema()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == Artifact::json_schema();
    assert!(is_current, "run `UPDATE_SCHEMA=1 cargo test --workspace --test schema`");
}
