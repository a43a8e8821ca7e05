//! Makes edits in a user's real files, and keeps the list that `--undo` works from.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::{Document, Edit, SettingsFile, SetupError, Surroundings, names, read_text, save};
use crate::credentials;

const FOLDER: &str = "$XDG_STATE_HOME/firstout/tune|~/.local/state/firstout/tune";

/// The edits that were made for one agent, in every project.
pub struct Journal {
    path: PathBuf,
}

/// A file's text before and after some edits.
#[derive(Debug)]
pub struct Revision {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
}

/// What `--undo` did to one file.
#[derive(Debug)]
pub struct Undone {
    pub revision: Revision,
    /// The names of the parts whose edit was no longer there.
    pub missing: Vec<String>,
    /// The file's values that look like credentials.
    pub secrets: Vec<String>,
}

impl Journal {
    pub fn of(agent: &str, at: &Surroundings) -> Self {
        let name: String = agent.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '-' }).collect();
        Self { path: at.paths(FOLDER).remove(0).join(format!("{name}.json")) }
    }

    /// Makes those of `edits` that are for `file`, unless it changed since it was read.
    pub fn apply(&self, file: &SettingsFile, edits: &[Edit]) -> Result<Revision, SetupError> {
        let edits: Vec<_> = edits.iter().filter(|edit| edit.path == file.path).cloned().collect();
        let _lock = self.lock()?;
        let before = read_text(&file.path)?.unwrap_or_default();
        let is_as_measured = |now: &Document| {
            let is_same = |edit: &Edit| now.get(&names(&edit.key)) == file.document.get(&names(&edit.key));
            if file.holds_state { edits.iter().all(is_same) } else { now.text() == file.document.text() }
        };
        let document = Document::parse(&file.path, &before).ok().filter(is_as_measured);
        let mut document = document.ok_or_else(|| SetupError::Changed { path: file.path.clone() })?;
        edits.iter().try_for_each(|edit| edit.make(&mut document))?;

        // The list is written first, so that a crash leaves no edit that `--undo` does not know.
        let earlier = self.read()?;
        let is_made_again = |old: &Edit| edits.iter().any(|new| new.is_same_as(old));
        self.write(&earlier.iter().filter(|old| !is_made_again(old)).chain(&edits).cloned().collect::<Vec<_>>())?;
        if let Err(error) = save::replace(&file.path, &before, document.text()) {
            return self.write(&earlier).and(Err(error));
        }
        Ok(Revision { path: file.path.clone(), before, after: document.text().into() })
    }

    /// Takes out every edit, file by file. The edits of a file that fails stay on the list.
    pub fn undo(&self) -> Result<Vec<Result<Undone, SetupError>>, SetupError> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let _lock = self.lock()?;
        let (mut waiting, mut failed, mut outcomes) = (self.read()?, Vec::new(), Vec::new());
        while let Some(path) = waiting.first().map(|edit| edit.path.clone()) {
            let edits: Vec<_> = waiting.extract_if(.., |edit| edit.path == path).collect();
            let outcome = undo_in(&path, &edits);
            if outcome.is_err() {
                failed.extend(edits);
            }
            outcomes.push(outcome);
            self.write(&[&failed[..], &waiting[..]].concat())?;
        }
        Ok(outcomes)
    }

    fn lock(&self) -> Result<File, SetupError> {
        let folder = self.path.with_file_name("");
        let lock = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
        lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(SetupError::io("keep a list of edits in", folder))
    }

    fn read(&self) -> Result<Vec<Edit>, SetupError> {
        let Some(text) = read_text(&self.path)? else { return Ok(Vec::new()) };
        serde_json::from_str(&text).map_err(io::Error::other).map_err(SetupError::io("read", &self.path))
    }

    fn write(&self, edits: &[Edit]) -> Result<(), SetupError> {
        let write = || match edits {
            [] => fs::remove_file(&self.path),
            _ => save::commit(save::draft(&self.path, &serde_json::to_vec_pretty(edits)?)?, &self.path),
        };
        write().map_err(SetupError::io("write", &self.path))
    }
}

fn undo_in(path: &Path, edits: &[Edit]) -> Result<Undone, SetupError> {
    let before = read_text(path)?.unwrap_or_default();
    let mut document = Document::parse(path, &before)?;
    let mut missing = Vec::new();
    // Those that are still in their places go first, or the edit of a removed entry could take that of its twin.
    let (in_place, moved): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.is_in_place(&document));
    for edit in in_place.into_iter().chain(moved) {
        if !edit.take_out(&mut document)? {
            missing.push(edit.name.clone());
        }
    }
    if document.text() != before {
        if let Some(why) = path.canonicalize().ok().and_then(|real| save::irreplaceable(&real)) {
            return Err(SetupError::io("write", path)(io::Error::other(why)));
        }
        save::replace(path, &before, document.text())?;
    }
    let revision = Revision { path: path.into(), before, after: document.text().into() };
    Ok(Undone { revision, missing, secrets: credentials::in_settings(document.value()) })
}

impl Revision {
    /// A unified diff, with the secrets that its lines hold.
    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.before, &self.after);
        diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string().trim_end().into()
    }
}
