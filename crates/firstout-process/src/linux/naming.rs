//! Names a process by its program and script. Other arguments may hold secrets, and are never kept.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const INTERPRETERS: [&str; 14] =
    ["ash", "bash", "bun", "dash", "deno", "fish", "ksh", "node", "nodejs", "perl", "php", "ruby", "sh", "zsh"];
/// Options whose value is a file other than the script.
const PRELOADS: [&str; 6] = ["-r", "--require", "--import", "--loader", "--env-file", "--rcfile"];

/// Empty for a process that was gone before it could be read, or that shows nothing but a title.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Name {
    pub program: FileName,
    pub script: Option<FileName>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileName {
    /// Without its directory.
    pub text: String,
    /// When the file was last made, renamed or written, by [`file_clock`]. `None` for a Python module.
    pub changed: Option<Duration>,
}

/// The time that the kernel stamps files with. No file that changes later has an earlier stamp.
pub fn file_clock() -> Duration {
    clock_gettime(ClockId::RealtimeCoarse).try_into().unwrap_or_default()
}

impl Name {
    /// `None` in the middle of an `exec`, and once the process has ended.
    pub(super) fn of(pid: i32) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let bytes = std::fs::read(folder.join("cmdline")).ok().filter(|bytes| !bytes.is_empty())?;
        let text = String::from_utf8_lossy(&bytes);
        // A process that changed its user or made itself undumpable keeps its executable to itself.
        let executable = std::fs::read_link(folder.join("exe")).ok();
        Some(Self::from_arguments(executable.as_deref(), &text.split('\0').collect::<Vec<_>>(), &folder.join("cwd")))
    }

    /// A process can overwrite its arguments, and the kernel's short name for it, with any title. So a word counts
    /// only if it is the name of a file.
    fn from_arguments(executable: Option<&Path>, arguments: &[&str], cwd: &Path) -> Self {
        let called = arguments[0];
        let folders = match executable.and_then(Path::parent) {
            _ if called.contains('/') => vec![cwd.into()],
            Some(folder) => vec![folder.into()],
            None => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        };
        let found = folders.iter().map(|folder| folder.join(called)).find(|path| path.is_file());
        let program = found.as_deref().or(executable).map(file_name).unwrap_or_default();
        let script = match program.text.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "python" => python_script(&arguments[1..], cwd),
            language if INTERPRETERS.contains(&language) => script(language, arguments, cwd),
            _ => None,
        };
        Self { program, script }
    }
}

/// Which options take a value is not known, so this is the first file among the interpreter's own arguments.
fn script(language: &str, arguments: &[&str], cwd: &Path) -> Option<FileName> {
    let is_inline_code = |word: &str| match word.strip_prefix('-') {
        Some(letters) if language.ends_with("sh") => !letters.starts_with('-') && letters.contains('c'),
        letters => matches!(letters, Some("" | "e" | "p" | "pe" | "-eval" | "-print")),
    };
    for (before, word) in arguments.iter().zip(&arguments[1..]).take_while(|(_, word)| !is_inline_code(word)) {
        if word.starts_with('-') || PRELOADS.contains(before) {
            continue;
        }
        if cwd.join(word).is_file() {
            return Some(file_name(&cwd.join(word)));
        }
        let may_be_a_value = before.starts_with('-') && !before.contains('=');
        if !may_be_a_value && *word != "run" {
            // A script that is no file, such as a folder. What follows is its own.
            return None;
        }
    }
    None
}

/// A module is no file that could be checked, so Python's options are read exactly: a later `-m` is the script's.
fn python_script(arguments: &[&str], cwd: &Path) -> Option<FileName> {
    let mut words = arguments.iter().copied();
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) else {
            return cwd.join(word).is_file().then(|| file_name(&cwd.join(word)));
        };
        let Some(at) = letters.find(['c', 'm', 'W', 'X']) else { continue };
        let value = Some(&letters[at + 1..]).filter(|joined| !joined.is_empty()).or_else(|| words.next());
        match &letters[at..=at] {
            "m" if !letters.starts_with('-') => {
                return value.map(|module| FileName { text: module.into(), changed: None });
            }
            "W" | "X" => {}
            _ => return None,
        }
    }
    None
}

fn file_name(path: &Path) -> FileName {
    let stamp = |found: std::fs::Metadata| {
        Some(Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?))
    };
    let text = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    FileName { text, changed: path.symlink_metadata().ok().and_then(stamp) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_program_and_the_script_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["sh", "main.js", "hook.js", "run.sh"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        for (executable, line, expected) in [
            ("node", "node --expose-gc -r hook.js ./main.js --token secret", "node main.js"),
            ("node", "node --key=secret secret", "node"),
            ("node", "node -e secret main.js", "node"),
            ("node", "title:https://host/secret", "node"),
            ("dash", "sh -e run.sh secret", "sh run.sh"),
            ("dash", "sh -ec secret run.sh", "sh"),
            ("python3.12", "python3.12 -m server secret", "python3.12 server"),
            ("python3", "python3 -X utf8 -Wignore -Im server secret", "python3 server"),
            ("python3", "python3 -u main.js -m secret", "python3 main.js"),
            ("python3", "python3 -uc code -m secret", "python3"),
            ("python3", "python3 -u package -m secret", "python3"),
            ("python3", "python3 - -m secret", "python3"),
            ("node", "node --title secret main.js", "node main.js"),
            ("node", "node main --config hook.js", "node"),
            ("deno", "deno run -A main.js", "deno main.js"),
            ("cat", "cat main.js", "cat"),
        ] {
            let arguments: Vec<_> = line.split(' ').collect();
            let name = Name::from_arguments(Some(&folder.path().join(executable)), &arguments, folder.path());
            assert_eq!(format!("{} {}", name.program.text, name.script.unwrap_or_default().text).trim(), expected);
        }
    }

    #[test]
    fn a_process_that_hides_its_executable_is_named_only_by_a_file() {
        let program = |called| Name::from_arguments(None, &[called], Path::new("/missing")).program.text;
        assert_eq!(["/bin/sh", "sh", "agent:secret", "/agent/secret"].map(program), ["sh", "sh", "", ""]);
    }
}
