//! Finds the settings files, and lists the parts that they name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use super::{
    Document, FileRule, Location, Part, PartKind, Scope, SettingsFile, Setup, SetupError, SetupRules, Surroundings,
    names, read_text,
};
use crate::command_words::{command_of, words};

const SCRIPT_ENDINGS: [&str; 9] = ["sh", "bash", "zsh", "js", "mjs", "cjs", "ts", "py", "rb"];
const PLUGIN_ENDINGS: [&str; 2] = ["js", "ts"];
const REMOTE_KEYS: [&str; 3] = ["url", "httpUrl", "tcp"];

struct Listing<'a> {
    rules: &'a SetupRules,
    at: &'a Surroundings,
    project: String,
    files: Vec<SettingsFile>,
    /// Each rule with a file that it found, the weakest first. Two rules may read one file.
    found: Vec<(&'a FileRule, usize)>,
}

/// A named value in a table or list of the settings.
struct Entry<'a> {
    rule: &'a FileRule,
    place: Location,
    name: String,
    value: &'a Value,
}

pub(super) fn read(rules: &SetupRules, at: &Surroundings) -> Result<Setup, SetupError> {
    let project = at.project().to_string_lossy().into_owned();
    let mut listing = Listing { rules, at, project, files: Vec::new(), found: Vec::new() };
    rules.files.iter().try_for_each(|rule| listing.open(rule))?;
    let mut parts = [listing.servers(), listing.hooks(), listing.plugins(), listing.own_files()].concat();
    number_namesakes(&mut parts);
    Ok(Setup { files: listing.files, parts, are_hooks_approved_by_position: rules.hooks.approved_by_position })
}

impl<'a> Listing<'a> {
    fn open(&mut self, rule: &'a FileRule) -> Result<(), SetupError> {
        let top = self.at.repository().filter(|_| rule.within_repository).unwrap_or(Path::new("/"));
        for path in self.at.paths(&rule.path).into_iter().rev().filter(|path| path.starts_with(top)) {
            let Ok(real) = path.canonicalize() else { continue };
            if let Some(index) = self.files.iter().position(|file| file.path.canonicalize().is_ok_and(|it| it == real))
            {
                // In the home folder, a project's path leads to the user's own file.
                if !self.found.iter().any(|(earlier, file)| *file == index && earlier.servers == rule.servers) {
                    self.found.push((rule, index));
                }
            } else if let Some(text) = read_text(&path)? {
                self.found.push((rule, self.files.len()));
                let document = Document::parse(&path, &text)?;
                self.files.push(SettingsFile { scope: rule.scope, path, document, holds_state: rule.holds_state });
            }
        }
        Ok(())
    }

    fn key(&self, written: &str) -> Vec<String> {
        written.split_terminator('/').map(|name| name.replace("${project}", &self.project)).collect()
    }

    /// What each file has at a key, the weakest first.
    fn values(&self, written: &str) -> impl Iterator<Item = &Value> {
        let key = self.key(written);
        self.files.iter().filter_map(move |file| file.document.get(&names(&key)))
    }

    fn listed(&self, keys: &[String]) -> Vec<String> {
        keys.iter().flat_map(|key| self.values(key)).flat_map(words).collect()
    }

    /// The entries of the table that `which` picks from each rule.
    fn entries(&self, which: impl Fn(&FileRule) -> Option<&String>) -> Vec<Entry<'_>> {
        let tables = self.found.iter().filter_map(|&(rule, file)| {
            let key = self.key(which(rule)?);
            let value = self.files[file].document.get(&names(&key))?;
            Some(Entry { rule, place: Location { file, key }, name: String::new(), value })
        });
        tables.flat_map(|table| table.children()).collect()
    }

    fn part(&self, kind: PartKind, name: &str, entry: &Entry<'_>) -> Part {
        Part {
            command: command_of(entry.value),
            approved_by_content: entry.rule.approved_by_content,
            places: vec![entry.place.clone()],
            ..Part::whole(kind, name, entry.rule.scope, self.files[entry.place.file].path.clone())
        }
    }

    fn servers(&self) -> Vec<Part> {
        let excluded = self.listed(&self.rules.servers.excluded);
        let allowed = self.listed(self.rules.servers.allowed.as_slice());
        let entries = self.entries(|rule| rule.servers.as_ref());
        let server = |name: &str| {
            let namesakes = || entries.iter().rev().filter(|entry| entry.name == name);
            let says_how =
                |entry: &&Entry<'_>| REMOTE_KEYS.iter().chain(&["command"]).any(|key| entry.value.get(key).is_some());
            let entry = namesakes().find(says_how)?;
            // gemini keeps its switches under names in lower case.
            let mut switches = entries.iter().rev().filter(|entry| entry.name.eq_ignore_ascii_case(name));
            let switch = switches.find_map(|entry| entry.value.get(entry.rule.switch.as_ref()?)?.as_bool());
            let is_in = |list: &[String]| list.iter().any(|pattern| matches_wildcards(pattern, name));
            let mut part = self.part(PartKind::Server, name, entry);
            part.places.extend(namesakes().map(|it| it.place.clone()).filter(|place| *place != entry.place));
            (switch != Some(false) && !is_in(&excluded) && (allowed.is_empty() || is_in(&allowed))).then_some(part)
        };
        distinct(entries.iter().map(|entry| entry.name.as_str())).filter_map(server).collect()
    }

    fn hooks(&self) -> Vec<Part> {
        let rules = &self.rules.hooks;
        if rules.off.iter().any(|(key, off)| self.values(key).last().and_then(Value::as_bool) == Some(*off)) {
            return Vec::new();
        }
        let excluded = self.listed(&rules.excluded);
        let mut parts: Vec<Part> = Vec::new();
        for event in self.entries(|rule| rule.hooks.as_ref()) {
            for group in event.children() {
                let matcher = group.value["matcher"].as_str().unwrap_or_default();
                let at_start = rules.start_events.get(&event.name).is_some_and(|source| matches(matcher, source));
                for hook in group.children().iter().filter(|it| it.name == "hooks").flat_map(Entry::children) {
                    let name = hook_name(hook.value);
                    let part =
                        Part { event: Some(event.name.clone()), at_start, ..self.part(PartKind::Hook, &name, &hook) };
                    let is_same = |other: &&mut Part| {
                        (&other.event, other.at_start, &other.command) == (&part.event, at_start, &part.command)
                    };
                    // Agents run a command once for an event, however many files name it.
                    if let Some(same) = parts.iter_mut().find(is_same).filter(|_| !part.command.is_empty()) {
                        same.places.extend(part.places);
                    } else if !excluded.iter().any(|it| *it == name || part.command.first() == Some(it)) {
                        parts.push(part);
                    }
                }
            }
        }
        parts
    }

    /// A table of switches or of tables with `enabled`, or a list of names, each perhaps with its options.
    fn plugins(&self) -> Vec<Part> {
        let entries = self.entries(|rule| rule.plugins.as_ref());
        let name_of = |entry: &Entry<'_>| {
            let in_list = entry.name.parse::<usize>().ok().and_then(|_| words(entry.value).into_iter().next());
            in_list.unwrap_or_else(|| entry.name.clone())
        };
        let plugin = |name: String| {
            let namesakes: Vec<_> = entries.iter().rev().filter(|entry| name_of(entry) == name).collect();
            let places = namesakes.iter().map(|entry| entry.place.clone()).collect();
            let switch = namesakes[0].value.get("enabled").unwrap_or(namesakes[0].value);
            // An address may hold a password.
            let shown = if name.contains("://") { file_name(Path::new(&name)) } else { name.clone() };
            (switch != false).then(|| Part { places, ..self.part(PartKind::Plugin, &shown, namesakes[0]) })
        };
        distinct(entries.iter().map(name_of)).filter_map(plugin).collect()
    }

    /// The parts that are files or folders.
    fn own_files(&self) -> Vec<Part> {
        let more_names = self.listed(self.rules.instruction_names.as_slice());
        let more: Vec<_> = more_names.iter().map(|name| format!(".../{name}")).collect();
        let paths = |patterns: &[String]| patterns.iter().flat_map(|it| self.at.paths(it)).collect::<Vec<_>>();
        let inside = |patterns: &[String]| {
            let entries = paths(patterns).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
            let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
            paths.sort();
            paths.into_iter().filter(|path| !file_name(path).starts_with('.'))
        };
        let extensions = inside(&self.rules.extensions).filter(|path| path.is_dir());
        let plugins = inside(&self.rules.plugins).filter(|path| ends_in(path, &PLUGIN_ENDINGS));
        let instructions = [paths(&self.rules.instructions), paths(&more)].concat().into_iter();
        let all = (extensions.map(|path| (PartKind::Extension, file_name(&path), path)))
            .chain(plugins.map(|path| (PartKind::Plugin, file_name(&path), path)))
            .chain(instructions.map(|path| (PartKind::Instructions, self.at.short(&path), path)));
        let (mut seen, project) = (HashSet::new(), self.at.repository().unwrap_or(&self.at.workspace));
        let part = |(kind, name, path): (PartKind, String, PathBuf)| {
            let is_projects = path.starts_with(project) && !self.at.home.starts_with(project);
            Part::whole(kind, &name, if is_projects { Scope::Project } else { Scope::User }, path)
        };
        all.filter(|(.., path)| path.canonicalize().is_ok_and(|real| seen.insert(real))).map(part).collect()
    }
}

impl Entry<'_> {
    fn children(&self) -> Vec<Self> {
        let child = |(name, value): (String, _)| {
            let key = self.place.key.iter().chain([&name]).cloned().collect();
            Self { rule: self.rule, place: Location { file: self.place.file, key }, name, value }
        };
        children(self.value).map(child).collect()
    }
}

impl Part {
    fn whole(kind: PartKind, name: &str, scope: Scope, path: PathBuf) -> Self {
        let (name, command, places) = (name.into(), Vec::new(), Vec::new());
        Self { name, kind, scope, path, command, event: None, at_start: true, approved_by_content: false, places }
    }
}

/// The entries of a table, or the items of a list with their indexes.
pub(super) fn children(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let of_table = value.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value));
    let of_list = value.as_array().into_iter().flatten().enumerate();
    of_table.chain(of_list.map(|(index, value)| (index.to_string(), value)))
}

fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.filter(move |item| seen.insert(item.clone()))
}

/// Never an argument, which may be a secret.
fn hook_name(hook: &Value) -> String {
    let line = hook["command"].as_str().unwrap_or_default();
    // The word after `sh -c` is a command line of its own.
    let split = |line: &str| shlex::split(line).unwrap_or_default();
    let outer = [split(line), words(&hook["args"])].concat();
    let is_line = |index: usize| index > 0 && outer[index - 1].starts_with('-') && outer[index - 1].ends_with('c');
    let all = outer
        .iter()
        .enumerate()
        .flat_map(|(index, word)| if is_line(index) { split(word) } else { vec![word.clone()] });
    let paths: Vec<_> = all.filter(|word| !word.contains(['=', ':', '@'])).collect();
    let is_plain = |name: &String| name.chars().all(|it| it.is_alphanumeric() || "._+-".contains(it));
    let scripts = paths.iter().map(Path::new).filter(|path| ends_in(path, &SCRIPT_ENDINGS));
    let program = scripts.chain(paths.first().map(Path::new)).map(file_name).find(is_plain);
    let name = hook["name"].as_str().map(String::from).or(program);
    name.unwrap_or_else(|| hook["type"].as_str().unwrap_or("command").into())
}

fn number_namesakes(parts: &mut [Part]) {
    let mut taken = HashSet::new();
    // Those that run at a start are the ones that reports show, so they keep the plain name.
    let (starting, later): (Vec<_>, Vec<_>) = parts.iter_mut().partition(|part| part.at_start);
    for part in starting.into_iter().chain(later) {
        let (plain, mut number) = (part.name.clone(), 1);
        while !taken.insert((part.kind as u8, part.name.clone())) {
            number += 1;
            part.name = format!("{plain} ({number})");
        }
    }
}

fn matches(matcher: &str, source: &str) -> bool {
    source.is_empty() || matcher == "*" || Regex::new(matcher).is_ok_and(|matcher| matcher.is_match(source))
}

fn matches_wildcards(pattern: &str, name: &str) -> bool {
    let expression = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{expression}$")).is_ok_and(|pattern| pattern.is_match(name))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|ending| own == *ending))
}
