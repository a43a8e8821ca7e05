//! What has happened to one server, and when its stored answers are no longer to be used.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::protocol::Finding;

/// A server whose answers differ at this many checks in a row is passed through.
const MAX_CHANGES_IN_A_ROW: u32 = 3;
/// Threads that end before their server is up check nothing. After this long, one launch waits for the server.
const LONGEST_UNCHECKED: Duration = Duration::from_hours(24);
const MAX_UNCHECKED: usize = 32;
/// How many changed variables a miss names.
const NAMED: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub at: SystemTime,
    pub text: String,
}

impl Note {
    pub(super) fn new(text: &str, at: SystemTime) -> Self {
        Self { at, text: text.into() }
    }
}

/// The history of one command in one directory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// What the server calls itself.
    pub name: Option<String>,
    /// The last parts of the program's path and of the directory.
    pub program: String,
    pub project: String,
    /// How long the server last took to start and to give the answers that are stored.
    pub start_time: Option<Duration>,
    pub hits: u64,
    pub misses: u64,
    /// Its start time at each hit, less the time that requests then waited for it.
    pub time_saved: Duration,
    pub last_used: Option<SystemTime>,
    pub last_miss: Option<Note>,
    pub last_change: Option<Note>,
    pub last_failure: Option<Note>,
    /// Why nothing is stored for it, until its code changes.
    pub passed_through: Option<Note>,
    code: String,
    variable_marks: BTreeMap<String, String>,
    changes_in_a_row: u32,
    /// For each file of answers, the first hit that no check has followed.
    unchecked_since: BTreeMap<String, SystemTime>,
}

impl Record {
    pub(super) fn is_passed_through(&self, launch: &Launch) -> bool {
        self.passed_through.is_some() && self.code == launch.code
    }

    pub(super) fn needs_check(&self, answers: &str, now: SystemTime) -> bool {
        let since = self.unchecked_since.get(answers);
        since.is_some_and(|since| now.duration_since(*since).is_ok_and(|age| age > LONGEST_UNCHECKED))
    }

    pub(super) fn note_use(&mut self, launch: &Launch, now: SystemTime) {
        if self.code != launch.code {
            (self.passed_through, self.changes_in_a_row) = (None, 0);
            (self.program, self.project) = (launch.program_name(), launch.label(&launch.project_name()));
            self.code.clone_from(&launch.code);
        }
        (self.variable_marks, self.last_used) = (launch.variable_marks(), Some(now));
    }

    pub(super) fn note_hit(&mut self, answers: String, start_time: Duration, now: SystemTime) {
        self.hits += 1;
        self.time_saved += start_time;
        self.unchecked_since.entry(answers).or_insert(now);
        if self.unchecked_since.len() > MAX_UNCHECKED {
            let oldest = self.unchecked_since.values().min().copied();
            self.unchecked_since.retain(|_, since| Some(*since) != oldest);
        }
    }

    /// Why this launch, which follows the one on record, finds no answers.
    pub(super) fn reason_for_miss(&self, launch: &Launch, answers: &str, now: SystemTime) -> String {
        let marks = launch.variable_marks();
        let names: BTreeSet<_> = marks.keys().chain(self.variable_marks.keys()).collect();
        let changed = names.into_iter().filter(|&name| marks.get(name) != self.variable_marks.get(name));
        let changed: Vec<_> = changed.take(NAMED).map(String::as_str).collect();
        if self.last_used.is_none() {
            "its first launch".into()
        } else if self.code != launch.code {
            "its code changed".into()
        } else if self.passed_through.is_some() {
            "it is passed through".into()
        } else if self.needs_check(answers, now) {
            "its answers had gone unchecked for a day".into()
        } else if changed.is_empty() {
            "nothing was stored for this client".into()
        } else {
            format!("its environment changed: {}", changed.join(", "))
        }
    }

    pub(super) fn note_checked(&mut self, answers: &str) {
        self.unchecked_since.remove(answers);
    }

    pub(super) fn note_finding(&mut self, finding: &Finding, now: SystemTime) {
        if finding.changed.is_empty() {
            self.changes_in_a_row = 0;
            return;
        }
        self.changes_in_a_row += 1;
        self.last_change = Some(Note::new(&finding.changed.join(", "), now));
        if finding.is_unannounceable {
            self.passed_through = Some(Note::new("its handshake changed, which cannot be announced", now));
        } else if self.changes_in_a_row >= MAX_CHANGES_IN_A_ROW {
            self.passed_through = Some(Note::new("its answers keep changing", now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: SystemTime = SystemTime::UNIX_EPOCH;

    #[test]
    fn answers_that_no_thread_checks_are_used_for_a_day() {
        let mut record = Record::default();
        for hour in [0, 23] {
            record.note_hit("file".into(), Duration::ZERO, START + Duration::from_hours(hour));
        }
        let needs_check = |record: &Record, hour| record.needs_check("file", START + Duration::from_hours(hour));
        assert!(!needs_check(&record, 24) && needs_check(&record, 25));
        record.note_checked("file");
        assert!(!needs_check(&record, 1000));
    }

    #[test]
    fn only_changes_in_a_row_end_the_storing() {
        let (mut record, change) = (Record::default(), Finding { changed: vec!["tools"], is_unannounceable: false });
        for finding in [&change, &change, &Finding::default(), &change, &change] {
            record.note_finding(finding, START);
        }
        assert_eq!(record.passed_through, None);
        record.note_finding(&change, START);
        assert_eq!(record.passed_through.unwrap().text, "its answers keep changing");
    }
}
