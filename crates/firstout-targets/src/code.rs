//! Finds the files that make up a build. Two builds must never seem the same, so a file counts unless it is known
//! to come and go.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use walkdir::{DirEntry, WalkDir};

use crate::packages_behind;
use crate::resolver::{has_extension, language, python_environment, read_script, start_of};

const PASSING_EXTENSIONS: [&str; 3] = ["log", "pid", "tsbuildinfo"];
const PASSING_FOLDERS: [&str; 3] = [".git", "__pycache__", "firstout-results"];
/// Of a script that is searched for the names of its neighbours.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;

/// A file's real place, and the name by which it is the same file in a copy of the build.
pub(crate) struct BuildFile {
    pub(crate) name: PathBuf,
    pub(crate) path: PathBuf,
}

/// `file` is the real path of what the command calls `named`. `library_path` is the target's `LD_LIBRARY_PATH`.
pub(crate) fn behind(named: &Path, file: &Path, is_program: bool, library_path: Option<String>) -> Vec<BuildFile> {
    let packages = packages_behind(file);
    let folder = file.parent().unwrap_or(file);
    let is_script = !is_program || is_code(file) || read_script(file).is_some();
    let name = match packages.first() {
        Some(owner) => file.strip_prefix(&owner.folder).unwrap_or(file),
        // A script may load anything by its own place, so that counts.
        None if is_script => file,
        None => Path::new(""),
    };
    let mut files = vec![BuildFile { name: name.into(), path: file.into() }];
    for package in &packages {
        // The dependencies are packages of their own, unless the build is inside one of their folders.
        files.extend(below(&package.folder, |inner| file.starts_with(inner) || !is_left_out(inner), |_| true));
    }
    if packages.is_empty() && is_script {
        files.extend(neighbours(file));
    } else if !is_script {
        files.extend(below(folder, |_| false, is_library));
        files.extend(linked_libraries(file, library_path));
    }
    // The `bin` of a Python virtual environment holds its interpreter, as a link, and its installed programs.
    if let Some(environment) = [named, file].into_iter().find_map(python_environment) {
        files.extend(code_below(&environment.join("lib")));
    }
    files
}

/// The code that a variable leads to, as `NODE_OPTIONS` and `PYTHONPATH` do.
pub(crate) fn in_variable(name: &str, value: &str) -> Vec<BuildFile> {
    let paths = value.split([':', '=', ' ']).map(Path::new).filter(|path| path.is_absolute());
    let is_search_path = ["PYTHONPATH", "NODE_PATH"].contains(&name);
    paths.filter(|path| is_search_path || path.is_file()).flat_map(code_below).collect()
}

/// Every file of a `[copy]` source.
pub(crate) fn copied(source: &Path) -> Vec<BuildFile> {
    below(source, |inner| !is_passing(inner), |_| true)
}

pub(crate) fn is_code(path: &Path) -> bool {
    language(path).is_some() || has_extension(path, &["sh"]) || is_library(path)
}

fn is_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|part| part == "so"))
}

/// Caches mark themselves with a tag, and a folder of our results is known by its artifact.
fn is_left_out(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.join("CACHEDIR.TAG").exists() || is_passing(folder)
}

fn is_passing(folder: &Path) -> bool {
    let holds_results = || start_of(&folder.join("result.json"), 100).contains("daemon-first-output");
    PASSING_FOLDERS.iter().any(|name| folder.ends_with(name)) || holds_results()
}

fn code_below(root: &Path) -> Vec<BuildFile> {
    below(root, |inner| !is_left_out(inner), is_code)
}

/// Unreadable folders are left out, since the agent loads nothing from them either.
fn below(root: &Path, enters: impl Fn(&Path) -> bool, counts: impl Fn(&Path) -> bool) -> Vec<BuildFile> {
    let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !entry.file_type().is_dir() || enters(entry.path());
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten();
    let files = entries.map(DirEntry::into_path).filter(|path| {
        counts(path) && !has_extension(path, &PASSING_EXTENSIONS) && !path.ends_with(".git") && path.is_file()
    });
    files.map(|path| BuildFile { name: path.strip_prefix(root).unwrap_or(&path).into(), path }).collect()
}

/// The code beside a script that is in no package: Python's modules and packages, and whatever the code found so far
/// names. Its folder may be a home or /tmp, so not all of it can count.
fn neighbours(script: &Path) -> Vec<BuildFile> {
    let is_python = has_extension(script, &["py"]);
    let entries = script.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let mut unnamed: BTreeSet<_> =
        entries.map(|entry| entry.path()).filter(|path| path != script && !is_left_out(path)).collect();
    let (mut found, mut unread) = (Vec::new(), vec![script.to_owned()]);
    while let Some(file) = unread.pop().filter(|_| !unnamed.is_empty()) {
        let text = start_of(&file, MAX_SCRIPT_BYTES);
        let words: BTreeSet<_> =
            text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter)).collect();
        let is_named = |path: &PathBuf| {
            let is_module = is_python && (has_extension(path, &["py"]) || path.join("__init__.py").exists());
            is_module
                || path
                    .file_stem()
                    .and_then(|stem| stem.to_str())
                    .is_some_and(|stem| words.contains(stem.trim_start_matches('.')))
        };
        for path in unnamed.extract_if(.., is_named).collect::<Vec<_>>() {
            let files = code_below(&path);
            unread.extend(files.iter().map(|file| file.path.clone()));
            found.extend(files.into_iter().map(|file| BuildFile { name: file.path.clone(), ..file }));
        }
    }
    found
}

/// As the dynamic loader finds them. A static program has none.
fn linked_libraries(program: &Path, library_path: Option<String>) -> Vec<BuildFile> {
    let mut ldd = Command::new("ldd");
    ldd.arg(program).env_clear().env("PATH", "/usr/bin:/bin").envs(library_path.map(|path| ("LD_LIBRARY_PATH", path)));
    let listing = ldd.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let library = |line: &str| {
        let (name, place) = line.trim().split_once(" => ")?;
        Some(BuildFile { name: name.into(), path: place.rsplit_once(" (")?.0.into() })
    };
    String::from_utf8_lossy(&listing).lines().filter_map(library).collect()
}
