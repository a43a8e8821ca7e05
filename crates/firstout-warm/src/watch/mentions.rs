//! Finds the paths that arguments and configuration mention. It knows no format: one too many costs a miss at worst.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::pattern::Context;

const SETTINGS: [&str; 7] = ["json", "jsonc", "toml", "yaml", "yml", "ini", "conf"];
const PROSE: [&str; 2] = ["md", "txt"];
const OUTPUTS: [&str; 3] = ["log", "jsonl", "pid"];
/// Words in an option's name that say that the agent writes what it names.
const OUTPUT_OPTIONS: [&str; 5] = ["log", "logs", "logfile", "outfile", "pid"];
/// Starts of words in an option's name that say that a folder holds settings, and is no workspace.
const FOLDER_OPTIONS: [&str; 9] =
    ["conf", "setting", "polic", "rule", "skill", "plugin", "extension", "prompt", "agent"];

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|end| known.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

fn is_text_input(path: &Path) -> bool {
    has_extension(path, &SETTINGS) || has_extension(path, &PROSE)
}

/// Whether a file is of a kind that pulls in others.
pub(super) fn may_mention(path: &Path) -> bool {
    path.ends_with(".env") || has_extension(path, &SETTINGS) || has_extension(path, &["md"])
}

/// The files and folders that a command's arguments name. One that looks like settings may be absent.
pub(super) fn in_arguments(arguments: &[String], context: &Context) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for (before, argument) in [""].into_iter().chain(arguments.iter().map(String::as_str)).zip(arguments) {
        let bare_option = Some(before).filter(|it| it.starts_with('-') && !it.contains('=')).unwrap_or_default();
        let (option, value) = argument.split_once('=').unwrap_or((bare_option, argument));
        let option = option.to_lowercase();
        let words = || option.split(|letter: char| !letter.is_ascii_alphabetic());
        let names_output = words().any(|word| OUTPUT_OPTIONS.contains(&word));
        let takes_folder = words().any(|word| FOLDER_OPTIONS.iter().any(|start| word.starts_with(start)));
        if names_output || value.is_empty() {
            continue;
        }
        let is_input = |path: &PathBuf| path.is_file() && !is_output(path) || takes_folder && path.is_dir();
        found.extend(context.locate(Path::new(value.trim_matches(['"', '\'']))).filter(is_input));
        let inner = path_words(value, false).into_iter().filter_map(|word| context.locate(Path::new(word)));
        found.extend(inner.filter(|path| is_text_input(path)));
    }
    found
}

/// The existing files that the file at `path` names, and its imports of text whether they exist or not.
pub(super) fn in_file(path: &Path, text: &str, context: &Context) -> BTreeSet<PathBuf> {
    let is_prose = has_extension(path, &PROSE);
    let places = |word| context.locate(Path::new(word)).into_iter().chain([path.with_file_name(word)]);
    let counts = |named: &PathBuf| named.is_file() || is_prose && is_text_input(named);
    path_words(text, is_prose).into_iter().flat_map(places).filter(counts).collect()
}

pub(super) fn assigns(dotenv: &str, name: &str) -> bool {
    dotenv.trim_start_matches('\u{FEFF}').lines().any(|line| {
        let line = line.trim_start();
        let rest = line.strip_prefix("export ").unwrap_or(line).trim_start().strip_prefix(name);
        rest.is_some_and(|rest| rest.trim_start().starts_with(['=', ':']))
    })
}

/// What could be a file's path: a quoted value, or a word. In prose only an `@import` is.
fn path_words(text: &str, is_prose: bool) -> BTreeSet<&str> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'{}=,:".contains(letter));
    let candidates: Vec<_> = if is_prose {
        words.filter_map(|word| Some(word.strip_prefix('@')?.trim_end_matches(['.', ';', ')']))).collect()
    } else {
        words.chain(text.split(['"', '\''])).collect()
    };
    let plausible = |word: &&str| word.len() < 1024 && word.contains(['/', '.']) && !word.contains(['\0', '\n']);
    candidates.into_iter().filter(plausible).filter(|word| !is_output(Path::new(word))).collect()
}

/// Whether its name says that the agent writes it, and does not read it.
pub(super) fn is_output(path: &Path) -> bool {
    has_extension(path, &OUTPUTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dotenv_assignment_is_found_as_people_write_it() {
        for text in ["A_HOME=/x", "\u{FEFF}A_HOME = /x\r\n", "B=1\n\n  export A_HOME=/x", "A_HOME: /x"] {
            assert!(assigns(text, "A_HOME"), "{text:?}");
        }
        for text in ["# A_HOME=/x", "A_HOME_2=/x", "B=A_HOME"] {
            assert!(!assigns(text, "A_HOME"), "{text:?}");
        }
    }

    #[test]
    fn paths_are_found_in_values_and_imports() {
        let words = path_words(r#"{"key": "{file:~/.key}", "prompt": "my notes/a.md", "out": "/var/run.log"}"#, false);
        assert!(words.contains("~/.key") && words.contains("my notes/a.md") && !words.contains("/var/run.log"));
        assert_eq!(
            Vec::from_iter(path_words("Edit src/main.rs as\r\n@docs/style.md\r\nsays", true)),
            ["docs/style.md"]
        );
    }
}
