//! Names a process by its program and script. Other arguments may hold secrets, and are never kept.

use std::path::{Path, PathBuf};

const INTERPRETERS: [&str; 15] = [
    "ash", "bash", "bun", "dash", "deno", "fish", "ksh", "node", "nodejs", "perl", "php", "python", "ruby", "sh", "zsh",
];
/// Options whose value is a file other than the script.
const PRELOADS: [&str; 6] = ["-r", "--require", "--import", "--loader", "--env-file", "--rcfile"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    /// A file name without its directory, as is the script.
    pub program: String,
    pub script: Option<String>,
}

impl Name {
    /// For a process that may be gone before it can be read. The kernel's short name can be the start of a title.
    pub(super) fn provisional(short_name: &str) -> Self {
        Self { program: short_name.split_whitespace().next().unwrap_or_default().into(), script: None }
    }

    /// `None` in the middle of an `exec`, and once the process has ended.
    pub(super) fn of(pid: i32) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let bytes = std::fs::read(folder.join("cmdline")).ok().filter(|bytes| !bytes.is_empty())?;
        let text = String::from_utf8_lossy(&bytes);
        // A process that changed its user or made itself undumpable keeps its executable to itself.
        let short_name =
            || std::fs::read_to_string(folder.join("comm")).map(|name| Self::provisional(&name).program.into());
        let executable = std::fs::read_link(folder.join("exe")).or_else(|_| short_name()).ok()?;
        Some(Self::from_arguments(&executable, &text.split('\0').collect::<Vec<_>>(), &folder.join("cwd")))
    }

    /// A process can overwrite its arguments with any title, so a word counts only if it is the name of a file.
    fn from_arguments(executable: &Path, arguments: &[&str], cwd: &Path) -> Self {
        let called = arguments[0];
        let found = if called.contains('/') { cwd.join(called) } else { executable.with_file_name(called) };
        let program = file_name(if found.is_file() { &found } else { executable });
        let language = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let script = INTERPRETERS.contains(&language).then(|| script(language, arguments, cwd)).flatten();
        Self { program, script }
    }
}

fn script(language: &str, arguments: &[&str], cwd: &Path) -> Option<String> {
    let is_inline_code = |word: &str| match word.strip_prefix('-') {
        Some(letters) if language.ends_with("sh") => !letters.starts_with('-') && letters.contains('c'),
        letters => matches!(letters, Some("c" | "e" | "p" | "-eval" | "-print")),
    };
    for (before, word) in arguments.iter().zip(&arguments[1..]).take_while(|(_, word)| !is_inline_code(word)) {
        if (language, *before) == ("python", "-m") {
            return Some((*word).into());
        }
        if !PRELOADS.contains(before) && cwd.join(word).is_file() {
            return Some(file_name(Path::new(word)));
        }
    }
    None
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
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
            ("cat", "cat main.js", "cat"),
        ] {
            let arguments: Vec<_> = line.split(' ').collect();
            let name = Name::from_arguments(&folder.path().join(executable), &arguments, folder.path());
            assert_eq!(format!("{} {}", name.program, name.script.unwrap_or_default()).trim(), expected);
        }
    }
}
