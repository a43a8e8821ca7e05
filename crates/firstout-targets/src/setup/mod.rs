//! A user's own settings for an agent: where they are, which parts they name, and edits to them.

mod document;
mod edit;
mod error;
mod journal;
mod listing;
mod program;
mod rules;
mod save;
mod surroundings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use self::document::Document;
pub use self::edit::Edit;
pub use self::error::SetupError;
pub use self::journal::{Journal, Revision, Undone};
pub use self::program::LastingProgram;
pub use self::rules::{FileRule, HookRules, Scope, ServerRules, SetupRules};
pub use self::surroundings::Surroundings;
use crate::credentials;

/// `~/.claude.json` grows to megabytes.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The settings that an agent would find.
#[derive(Debug, Clone)]
pub struct Setup {
    /// Those that exist, the weakest first.
    pub files: Vec<SettingsFile>,
    /// Without those that are turned off, or that a stronger file overrides.
    pub parts: Vec<Part>,
    are_hooks_approved_by_position: bool,
}

#[derive(Debug, Clone)]
pub struct SettingsFile {
    pub scope: Scope,
    /// As the agent looks it up: it may be a link.
    pub path: PathBuf,
    pub document: Document,
    holds_state: bool,
}

#[derive(Debug, Clone)]
pub struct Part {
    /// As in the settings, and unique in its kind. A hook without a name has that of its script or program.
    pub name: String,
    pub kind: PartKind,
    pub scope: Scope,
    /// The settings file that declares it, or its own file or folder.
    pub path: PathBuf,
    /// A server's words or a hook's, which may hold secrets. Empty for a remote one.
    pub command: Vec<String>,
    /// A hook's event.
    pub event: Option<String>,
    /// Whether it runs, or is read, before first output.
    pub at_start: bool,
    /// Whether the agent would drop it after an edit, until its user approves it again.
    pub approved_by_content: bool,
    /// Its entry, and then those that it overrides. Empty if it is a file or folder.
    places: Vec<Location>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartKind {
    Server,
    Hook,
    Extension,
    Plugin,
    Instructions,
}

/// An entry in one of a set-up's files.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Location {
    file: usize,
    key: Vec<String>,
}

/// A file's new text, or none to leave the file or folder out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rewrite {
    pub path: PathBuf,
    pub text: Option<String>,
}

impl Setup {
    pub fn read(rules: &SetupRules, at: &Surroundings) -> Result<Self, SetupError> {
        listing::read(rules, at)
    }

    /// The same settings without `parts`.
    pub fn without(&self, parts: &[&Part]) -> Result<Vec<Rewrite>, SetupError> {
        self.rewritten(&[], parts)
    }

    /// The files that change if `edits` are made and `left_out` is left out.
    pub fn rewritten(&self, edits: &[Edit], left_out: &[&Part]) -> Result<Vec<Rewrite>, SetupError> {
        let mut places: Vec<_> =
            left_out.iter().flat_map(|part| part.places.iter().map(|it| (it, part.kind))).collect();
        // Removing an item of a list moves those behind it, so the last goes first.
        places.sort_by_key(|&(it, _)| Reverse((it.key.last().map(String::len), it.key.last(), &it.key, it.file)));
        places.dedup();
        let mut rewrites = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let mut document = Cow::Borrowed(&file.document);
            edits.iter().filter(|edit| edit.path == file.path).try_for_each(|edit| edit.make(document.to_mut()))?;
            for (place, kind) in places.iter().filter(|(place, _)| place.file == index) {
                let key = names(&place.key);
                if *kind == PartKind::Hook && self.are_hooks_approved_by_position {
                    // The changed hook is no longer approved, and those behind it keep their places.
                    document.to_mut().set(&[&key[..], &["command"]].concat(), &"true".into())?;
                } else {
                    document.to_mut().remove(&key)?;
                }
            }
            if let Cow::Owned(document) = document {
                rewrites.push(Rewrite { path: file.path.clone(), text: Some(document.text().into()) });
            }
        }
        let whole = left_out.iter().filter(|part| part.places.is_empty());
        rewrites.extend(whole.map(|part| Rewrite { path: part.path.clone(), text: None }));
        Ok(rewrites)
    }

    /// The values that look like credentials.
    pub fn secrets(&self) -> Vec<String> {
        self.files.iter().flat_map(|file| credentials::in_settings(file.document.value())).collect()
    }
}

impl fmt::Display for PartKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Server => "MCP server",
            Self::Hook => "hook",
            Self::Extension => "extension",
            Self::Plugin => "plugin",
            Self::Instructions => "instructions",
        })
    }
}

fn names(key: &[String]) -> Vec<&str> {
    key.iter().map(String::as_str).collect()
}

/// None if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>, SetupError> {
    if !path.is_file() {
        return Ok(None);
    }
    let read = || {
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("it is over the limit of 64 MiB"));
        }
        String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8. Save it as UTF-8"))
    };
    read().map(Some).map_err(SetupError::io("read", path))
}
