//! Edits to a user's settings that can be taken out again, whatever else has changed since.
//!
//! An edit holds no value of the settings. A server's own words stay in the file, behind the prefix.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::listing::children;
use super::{Document, HookRules, Location, Part, PartKind, Rewrite, Setup, SetupError, names};
use crate::command_words::command_of;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    /// The settings file, as the agent looks it up.
    pub path: PathBuf,
    /// The name of the part.
    pub name: String,
    pub(super) key: Vec<String>,
    /// A digest of the part's own command, which finds it after it was moved or renamed.
    command_digest: String,
    change: Change,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Change {
    /// Words before a server's command. The last is `--`.
    Prefix { words: Vec<String>, had_args: bool },
    /// A hook's `switch` becomes true. It was false, or else absent.
    Background { switch: String, was_false: bool },
}

impl Part {
    /// Whether it is a server that `firstout mcp` stands in for.
    pub fn is_behind_shim(&self) -> bool {
        matches!(&self.command[..], [program, next, ..] if is_firstout(program) && next == "mcp")
    }
}

impl Setup {
    /// The edit that puts `prefix` before a server's command. None for any other part, and for a remote server.
    pub fn prefix(&self, part: &Part, prefix: &[String]) -> Option<Edit> {
        let place = part.places.first().filter(|_| part.kind == PartKind::Server && !part.command.is_empty())?;
        let entry = self.entry(place)?;
        let had_args = entry.get("args").is_some();
        let is_usual = entry.get("command").is_some() && (!had_args || entry["args"].is_array());
        is_usual.then(|| self.edit(part, place, Change::Prefix { words: prefix.into(), had_args }))
    }

    /// The edits that make a hook run in the background. None where the agent does not offer it, or already does it.
    pub fn background(&self, part: &Part, rules: &HookRules) -> Vec<Edit> {
        let may = part.event.as_ref().is_some_and(|event| rules.background_events.contains(event));
        let edit = |place: &Location| {
            let switch = rules.background.clone().filter(|_| may && !part.command.is_empty())?;
            let was = self.entry(place)?.get(&switch);
            let change = Change::Background { was_false: was.is_some(), switch };
            was.is_none_or(|was| was == false).then(|| self.edit(part, place, change))
        };
        part.places.iter().filter_map(edit).collect()
    }

    /// Whether it is a hook that runs in the background already.
    pub fn is_in_background(&self, part: &Part, rules: &HookRules) -> bool {
        let is_on = |place| Some(self.entry(place)?.get(rules.background.as_ref()?)? == true);
        part.places.first().and_then(is_on).unwrap_or(false)
    }

    /// The files that `edits` change, with their new text.
    pub fn edited(&self, edits: &[Edit]) -> Result<Vec<Rewrite>, SetupError> {
        self.rewritten(edits, &[])
    }

    fn entry(&self, place: &Location) -> Option<&Value> {
        self.files[place.file].document.get(&names(&place.key))
    }

    fn edit(&self, part: &Part, place: &Location, change: Change) -> Edit {
        let (path, key) = (self.files[place.file].path.clone(), place.key.clone());
        Edit { path, name: part.name.clone(), key, command_digest: digest(&part.command), change }
    }
}

impl Edit {
    /// Whether both were made to one part.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.path, &self.key, &self.command_digest) == (&other.path, &other.key, &other.command_digest)
    }

    pub(super) fn make(&self, document: &mut Document) -> Result<(), SetupError> {
        let (command, args) = (below(&self.key, "command"), below(&self.key, "args"));
        match &self.change {
            Change::Prefix { words, .. } if document.get(&command).is_some_and(Value::is_array) => {
                words.iter().rev().try_for_each(|word| document.prepend(&command, word))
            }
            Change::Prefix { words, had_args } => {
                if !had_args {
                    document.set_after(&args, &json!([]), Some("command"))?;
                }
                document.prepend_literal(&args, &document.literal(&command)?)?;
                words[1..].iter().rev().try_for_each(|word| document.prepend(&args, word))?;
                document.set(&command, &words[0].as_str().into())
            }
            Change::Background { switch, .. } => {
                document.set_after(&below(&self.key, switch), &true.into(), Some("command"))
            }
        }
    }

    pub(super) fn is_in_place(&self, document: &Document) -> bool {
        self.find(document).is_some_and(|key| key == self.key)
    }

    /// Returns whether it was still there.
    pub(super) fn take_out(&self, document: &mut Document) -> Result<bool, SetupError> {
        let Some(key) = self.find(document) else { return Ok(false) };
        match &self.change {
            Change::Prefix { had_args, .. } => self.take_out_prefix(document, &key, *had_args)?,
            Change::Background { switch, was_false: true } => document.set(&below(&key, switch), &false.into())?,
            Change::Background { switch, was_false: false } => document.remove(&below(&key, switch))?,
        }
        Ok(true)
    }

    fn take_out_prefix(&self, document: &mut Document, key: &[String], had_args: bool) -> Result<(), SetupError> {
        let (command, args) = (below(key, "command"), below(key, "args"));
        let length = document.get(&names(key)).and_then(|entry| self.prefix_length(entry)).unwrap_or_default();
        let is_one_list = document.get(&command).is_some_and(Value::is_array);
        if !is_one_list {
            let program = document.literal(&[&args[..], &[&(length - 1).to_string()]].concat())?;
            document.replace_literal(&command, program)?;
        }
        let first = [if is_one_list { &command[..] } else { &args[..] }, &["0"]].concat();
        (0..length).try_for_each(|_| document.remove(&first))?;
        if !had_args && document.get(&args) == Some(&json!([])) {
            document.remove(&args)?;
        }
        Ok(())
    }

    /// The user may have given the prefix an option, or another path to firstout.
    fn prefix_length(&self, entry: &Value) -> Option<usize> {
        let Change::Prefix { words: prefix, .. } = &self.change else { return None };
        let command = command_of(entry);
        let is_ours = |program: &String| *program == prefix[0] || is_firstout(program);
        let length = command.iter().position(|word| word == "--")? + 1;
        (is_ours(&command[0]) && command.get(1) == prefix.get(1) && length < command.len()).then_some(length)
    }

    /// The key of the entry that has this edit now.
    fn find(&self, document: &Document) -> Option<Vec<String>> {
        // A hook's key ends in its group's index, `hooks` and its own index. Any of them may have changed.
        let depth = if matches!(self.change, Change::Prefix { .. }) { 1 } else { 3 };
        let outer = self.key[..self.key.len().checked_sub(depth)?].to_vec();
        let top = document.get(&names(&outer))?;
        let mut entries = (0..depth).fold(vec![(outer, top)], |level, _| level.iter().flat_map(inside).collect());
        entries.sort_by_key(|(key, _)| *key != self.key);
        let has_it = |(key, entry): &(Vec<String>, &Value)| match &self.change {
            Change::Prefix { .. } => self
                .prefix_length(entry)
                .is_some_and(|length| *key == self.key || digest(&command_of(entry)[length..]) == self.command_digest),
            Change::Background { switch, .. } => {
                entry[switch] == true && digest(&command_of(entry)) == self.command_digest
            }
        };
        // An entry that is still in its place without the edit was changed back by hand. Its twin is not ours.
        let is_in_place = |(key, entry): &(Vec<String>, &Value)| {
            *key == self.key && digest(&command_of(entry)) == self.command_digest
        };
        entries.into_iter().find(|it| has_it(it) || is_in_place(it)).filter(has_it).map(|(key, _)| key)
    }
}

fn inside<'a>((key, value): &(Vec<String>, &'a Value)) -> Vec<(Vec<String>, &'a Value)> {
    children(value).map(|(name, child)| ([&key[..], &[name]].concat(), child)).collect()
}

fn below<'a>(key: &'a [String], name: &'a str) -> Vec<&'a str> {
    [names(key), vec![name]].concat()
}

fn is_firstout(program: &str) -> bool {
    Path::new(program).file_name().is_some_and(|name| name.to_string_lossy().starts_with("firstout"))
}

fn digest(command: &[String]) -> String {
    hex::encode(Sha256::digest(command.join("\0")))
}
