//! What `firstout mcp status` prints.

use std::time::{Duration, SystemTime};

use firstout_mcp::{Note, Record, Status};
use firstout_report::inert;
use serde_json::{Value, json};

pub(super) fn json(status: &Status) -> String {
    let note = |note: &Option<Note>| note.as_ref().map(|note| json!({"at": timestamp(note.at), "text": note.text}));
    let server = |(id, record): &(String, Record)| {
        json!({
            "id": id,
            "name": record.name,
            "program": record.program,
            "project": record.project,
            "startMs": record.start_time.map(|time| time.as_millis()),
            "hits": record.hits,
            "misses": record.misses,
            "savedMs": record.time_saved.as_millis(),
            "lastUsed": record.last_used.map(timestamp),
            "lastMiss": note(&record.last_miss),
            "lastChange": note(&record.last_change),
            "lastFailure": note(&record.last_failure),
            "passedThrough": note(&record.passed_through),
        })
    };
    let servers: Vec<Value> = status.servers.iter().map(server).collect();
    format!("{:#}\n", json!({"folder": status.folder.to_string_lossy(), "servers": servers}))
}

pub(super) fn text(status: &Status) -> String {
    let saved = status.servers.iter().map(|(_, record)| record.time_saved).sum();
    let mut lines = vec![format!("{}, {} of waiting saved", servers(status.servers.len()), seconds(saved))];
    for (_, record) in &status.servers {
        let Record { program, project, hits, misses, .. } = record;
        let name = record.name.as_ref().map_or(program.clone(), |name| format!("{name} ({program})"));
        let start = record.start_time.map_or("unknown".into(), |time| format!("{} ms", time.as_millis()));
        lines.push(format!("{name} in {project}"));
        lines.push(format!("  Start: {start}. Hits: {hits}. Misses: {misses}. Saved: {}.", seconds(record.time_saved)));
        let notes = [
            ("Passed through since", &record.passed_through),
            ("Last miss", &record.last_miss),
            ("Last change", &record.last_change),
            ("Last failure", &record.last_failure),
        ];
        for (label, note) in notes {
            lines.extend(note.as_ref().map(|note| format!("  {label} {}: {}", timestamp(note.at), note.text)));
        }
    }
    lines.push(format!("Store: {}", status.folder.display()));
    lines.iter().map(|line| inert(line).replace('\n', " ") + "\n").collect()
}

pub(super) fn servers(count: usize) -> String {
    format!("{count} server{}", if count == 1 { "" } else { "s" })
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

fn timestamp(at: SystemTime) -> String {
    humantime::format_rfc3339_seconds(at).to_string()
}
