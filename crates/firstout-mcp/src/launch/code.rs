//! A digest of the code that a command runs, as far as a fraction of a millisecond can find it.
//!
//! It looks at files' stamps, never at all their bytes. What it misses is not served unchecked: like a change behind
//! `npx` or `docker`, it shows when the server is asked again.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::digest::digest;

/// Extensions of code. A file may load its neighbours of the same language.
const LANGUAGES: [&[&str]; 6] =
    [&["js", "mjs", "cjs", "ts", "mts", "node", "wasm"], &["py"], &["rb"], &["php"], &["jar"], &["dll"]];
/// How the names of programs start that run a folder or a module.
const INTERPRETERS: [&str; 5] = ["node", "bun", "tsx", "python", "pypy"];
/// Folders that hold only a part of their package's code.
const SUBFOLDERS: [&str; 6] = ["bin", "build", "dist", "lib", "out", "src"];
/// They change when a package or one of its dependencies is installed.
const INSTALL_MARKS: [&str; 5] =
    ["package.json", "node_modules/.package-lock.json", "node_modules/.modules.yaml", "pyproject.toml", "uv.lock"];

/// How many words are tried as programs or files, how many folder entries are seen, and how much of a script is read.
const MAX_WORDS: usize = 64;
const MAX_ENTRIES: usize = 400;
const SCRIPT_BYTES: u64 = 4 << 10;

/// `None` if the program cannot be found.
pub(super) fn digest_code(command: &[OsString]) -> Option<String> {
    let mut code = Code { folders: vec![PathBuf::new()], ..Code::default() };
    code.add_file(&which::which(&command[0]).ok()?);
    code.runs_next_word = is_interpreter(&command[0]);
    for argument in &command[1..] {
        code.add_word(argument);
        // One argument may be a whole command, as after `sh -c`.
        code.add_text(&argument.to_string_lossy());
    }
    Some(digest(code.stamps))
}

#[derive(Default)]
struct Code {
    stamps: Vec<Vec<u8>>,
    words: HashSet<OsString>,
    files: HashSet<PathBuf>,
    /// Where a relative name may be meant: here, and in each folder that the command names.
    folders: Vec<PathBuf>,
    entries_seen: usize,
    /// Elsewhere, a folder or a bare word is the project that the server works on, or a subcommand.
    runs_next_word: bool,
}

impl Code {
    fn add_text(&mut self, text: &str) {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        for word in
            lines.flat_map(|line| line.split(|letter: char| letter.is_whitespace() || "\"';&|=()".contains(letter)))
        {
            self.add_word(word.as_ref());
        }
    }

    fn add_word(&mut self, word: &OsStr) {
        let is_option = word.as_bytes().first().is_none_or(|first| *first == b'-');
        let is_run = self.runs_next_word;
        self.runs_next_word = if is_option { is_run || word == "-m" } else { is_interpreter(word) };
        if is_option || self.words.len() >= MAX_WORDS || !self.words.insert(word.into()) {
            return;
        }
        let path = Path::new(word);
        let is_name = !word.as_bytes().contains(&b'/');
        if path.is_dir() {
            self.folders.push(path.into());
        }
        // A file, a module for `python -m`, a package for `npx`, or a folder for `node`.
        let forms = [path.into(), path.with_added_extension("py"), path.join("__main__.py"), path.join("index.js")];
        let forms = if is_run { &forms[..] } else { &forms[..1] };
        let named: Vec<_> = self.folders.iter().flat_map(|folder| forms.iter().map(|form| folder.join(form))).collect();
        // Other files are data, such as a database, which changes with each call.
        for file in named.iter().filter(|file| language(file).is_some() || file.extension() == Some("sh".as_ref())) {
            self.add_file(file);
        }
        if path.is_relative() {
            self.stamp(&Path::new("node_modules").join(path).join("package.json"));
        }
        if (is_name || path.extension().is_none())
            && let Ok(program) = which::which(word)
        {
            self.add_file(&program);
        }
    }

    fn add_file(&mut self, named: &Path) {
        let Some(real) = named.is_file().then(|| named.canonicalize().ok()).flatten() else { return };
        self.add_python_environment(named);
        if !self.files.insert(real.clone()) {
            return;
        }
        self.stamp(&real);
        if let Some(language) = language(&real) {
            self.add_package(&real, language);
        }
        if let Some((interpreter, body)) = read_script(&real).as_deref().and_then(|script| script.split_once('\n')) {
            self.add_text(interpreter);
            if interpreter.trim_end().ends_with("sh") {
                self.folders.extend(real.parent().map(Into::into));
                self.add_text(body);
            }
        }
    }

    /// Installing into a virtual environment renames entries of its `site-packages`.
    fn add_python_environment(&mut self, program: &Path) {
        let Some(root) = program.ancestors().nth(2).filter(|root| root.join("pyvenv.cfg").exists()) else { return };
        for version in sorted_entries(&root.join("lib"), MAX_ENTRIES) {
            self.stamp(&version.path().join("site-packages"));
        }
    }

    /// The nearest files come first, so the limit cuts off the least likely.
    fn add_package(&mut self, entry: &Path, language: &[&str]) {
        let Some(folder) = entry.parent() else { return };
        for above in folder.ancestors() {
            for mark in INSTALL_MARKS {
                self.stamp(&above.join(mark));
            }
        }
        if folder.iter().any(|part| part == "node_modules") {
            return;
        }
        let mut queue = VecDeque::from([folder.to_owned()]);
        if SUBFOLDERS.iter().any(|name| folder.ends_with(name)) {
            let others = SUBFOLDERS.iter().map(|name| folder.with_file_name(name)).filter(|other| other != folder);
            queue.extend(others.filter(|other| other.with_file_name("package.json").exists()));
        }
        while let Some(folder) = queue.pop_front().filter(|_| self.entries_seen < MAX_ENTRIES) {
            for entry in sorted_entries(&folder, MAX_ENTRIES - self.entries_seen) {
                self.entries_seen += 1;
                let (name, path) = (entry.file_name(), entry.path());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if !name.as_bytes().starts_with(b".") && name != "node_modules" && name != "__pycache__" {
                        queue.push_back(path);
                    }
                } else if has_extension(&path, language) {
                    self.stamp(&path);
                }
            }
        }
    }

    /// No program can set the time of the last change, so it betrays an edit that kept the size and the other time.
    fn stamp(&mut self, path: &Path) {
        if let Ok(found) = fs::metadata(path) {
            let stamp = (found.ino(), found.size(), found.ctime(), found.ctime_nsec());
            self.stamps.push(format!("{stamp:?}").into());
        }
    }
}

fn is_interpreter(word: &OsStr) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default();
    INTERPRETERS.iter().any(|interpreter| name.as_bytes().starts_with(interpreter.as_bytes()))
}

fn language(file: &Path) -> Option<&'static [&'static str]> {
    LANGUAGES.into_iter().find(|language| has_extension(file, language))
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

fn sorted_entries(folder: &Path, limit: usize) -> Vec<fs::DirEntry> {
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().take(limit).collect();
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    entries
}

/// The text after the `#!` that a script starts with.
fn read_script(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(SCRIPT_BYTES).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned())
}
