//! The user's store: for each server a record, and a file of answers for each set-up and kind of client.
//!
//! Writers take turns under one lock, and replace files by renaming. Readers take no lock.

mod folder;
mod record;
pub(crate) mod values;

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

pub use self::folder::STORE_VARIABLE;
use self::folder::{Folder, Writer};
pub use self::record::{Note, Record};
use crate::digest::digest;
use crate::launch::Launch;
use crate::protocol::{Answers, Effect};

const RECORD: &str = ".record";
const ANSWERS: &str = ".answers";

#[derive(Debug)]
pub struct Status {
    pub folder: PathBuf,
    /// Each with a digest of its command and directory, the latest used first.
    pub servers: Vec<(String, Record)>,
}

pub fn status() -> io::Result<Status> {
    let mut servers = Vec::new();
    if let Some(folder) = Folder::open_existing()? {
        for name in folder.names() {
            servers.extend(name.strip_suffix(RECORD).map(String::from).zip(read_record(&folder, &name)));
        }
    }
    servers.sort_by_key(|(_, record)| std::cmp::Reverse(record.last_used));
    Ok(Status { folder: Folder::path()?, servers })
}

/// Empties the store, and says how many servers it knew.
pub fn clear() -> io::Result<usize> {
    let Some(folder) = Folder::open_existing()? else { return Ok(0) };
    let _turn = folder.lock()?;
    folder.remove(|name| name.ends_with(ANSWERS))?;
    folder.remove(|name| name.ends_with(RECORD))
}

fn read_record(folder: &Folder, name: &str) -> Option<Record> {
    serde_json::from_str(&folder.read(name.ends_with(RECORD).then_some(name)?)?).ok()
}

/// The part of the store that belongs to one launch.
#[derive(Debug)]
pub(crate) struct Entry {
    folder: Folder,
    pub(crate) launch: Launch,
    /// As it was at the launch.
    record: Record,
}

impl Entry {
    pub(crate) fn open(launch: Launch) -> io::Result<Self> {
        let folder = Folder::open()?;
        let record = read_record(&folder, &format!("{}{RECORD}", launch.server)).unwrap_or_default();
        Ok(Self { folder, launch, record })
    }

    /// How the names of this set-up's answers start.
    fn prefix(&self) -> String {
        format!("{}-{}-", self.launch.server, digest([&self.launch.code, &self.launch.variables]))
    }

    fn answers_name(&self, client_kind: &str) -> String {
        format!("{}{client_kind}{ANSWERS}", self.prefix())
    }

    /// Whether any kind of client could be answered.
    pub(crate) fn has_answers(&self) -> bool {
        let prefix = self.prefix();
        !self.record.is_passed_through(&self.launch) && self.folder.names().any(|name| name.starts_with(&prefix))
    }

    pub(crate) fn load(&self, client_kind: &str) -> Option<Answers> {
        let name = self.answers_name(client_kind);
        let stored = self.folder.read(&name).filter(|_| !self.record.needs_check(&name, SystemTime::now()))?;
        serde_json::from_str(&values::restore(&stored, &self.launch.lasting_values())?).ok()
    }

    /// Stores what follows from an effect, given the session's answers as they are now.
    pub(crate) fn note(&self, effect: &Effect, client_kinds: &[String], answers: Option<&Answers>) -> io::Result<()> {
        let names: Vec<_> = client_kinds.iter().map(|kind| self.answers_name(kind)).collect();
        let name = names.first().cloned().unwrap_or_default();
        match effect {
            Effect::Checked { finding, .. } if !finding.changed.is_empty() => self.drop_answers()?,
            // It may have failed for this client alone, as some servers do when they are sent `server/discover`.
            Effect::Failed(_) => drop(self.folder.remove(|other| names.iter().any(|name| name == other))?),
            _ => {}
        }
        let (writer, now) = (self.folder.lock()?, SystemTime::now());
        let record_name = format!("{}{RECORD}", self.launch.server);
        let mut record = read_record(&self.folder, &record_name).unwrap_or_default();
        record.note_use(&self.launch, now);
        match effect {
            Effect::StartServer | Effect::Save => {}
            Effect::Hit(start_time) => record.note_hit(name.clone(), *start_time, now),
            Effect::Miss => {
                record.misses += 1;
                record.last_miss = Some(Note::new(&self.record.reason_for_miss(&self.launch, &name, now), now));
            }
            Effect::Checked { finding, expected, saved } => {
                record.time_saved = record.time_saved.saturating_sub(*expected) + *saved;
                // Launches that ran side by side all find the same change, and only the first one counts it.
                if (answers.is_some() && record.last_change == self.record.last_change) || finding.is_unannounceable {
                    record.note_finding(finding, now);
                }
            }
            Effect::Failed(failure) | Effect::Crashed(failure) => record.last_failure = Some(Note::new(failure, now)),
        }
        if let (Effect::Save | Effect::Checked { .. }, Some(answers)) = (effect, answers) {
            self.save(&writer, &mut record, &names, answers, now)?;
        }
        writer.write(&record_name, &serde_json::to_string(&record)?)
    }

    fn save(
        &self,
        writer: &Writer<'_>,
        record: &mut Record,
        names: &[String],
        answers: &Answers,
        now: SystemTime,
    ) -> io::Result<()> {
        for name in names {
            record.note_checked(name);
        }
        record.start_time = Some(answers.start_time).filter(|time| *time > Duration::ZERO);
        record.name = answers.server_name().map(|name| self.launch.label(&name));
        if record.is_passed_through(&self.launch) {
            return Ok(());
        }
        let text = serde_json::to_string(answers)?;
        if let Some(stored) = values::cut_out(&text, &self.launch.lasting_values(), &self.launch.passing_values()) {
            return names.iter().try_for_each(|name| writer.write(name, &stored));
        }
        record.passed_through = Some(Note::new("its answers repeat a variable that changes with each launch", now));
        self.drop_answers()
    }

    /// What one client has found wrong is wrong for the others too, in any environment.
    fn drop_answers(&self) -> io::Result<()> {
        self.folder.remove(|name| name.starts_with(&self.launch.server) && name.ends_with(ANSWERS)).map(drop)
    }
}
