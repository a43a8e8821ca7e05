//! The stamps of the code that a command runs, as far as a fraction of a millisecond can find it.
//!
//! Unlike a target's identity it reads no code and may miss some, so whoever relies on it must check in another way too.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::resolver::{Resolved, RunFile, has_extension, language, python_environment};

/// Folders that hold only a part of their package's code.
const SUBFOLDERS: [&str; 6] = ["bin", "build", "dist", "lib", "out", "src"];
/// They change when a package or one of its dependencies is installed.
const INSTALL_MARKS: [&str; 5] =
    ["package.json", "node_modules/.package-lock.json", "node_modules/.modules.yaml", "pyproject.toml", "uv.lock"];

/// How many entries of folders are seen.
const MAX_ENTRIES: usize = 400;

/// For a command that starts in the current folder. `None` if the program cannot be found.
pub fn stamp_near_code(command: &[OsString]) -> Option<Vec<Vec<u8>>> {
    let resolved = Resolved::of(command, Some(Path::new("")))?;
    let (mut code, mut seen) = (NearCode::default(), HashSet::new());
    for RunFile { named, real } in &resolved.files {
        code.add_python_environment(named);
        if seen.insert(real) {
            code.stamp(real);
            if let Some(language) = language(real) {
                code.add_package(real, language);
            }
        }
    }
    for name in &resolved.names {
        code.stamp(&Path::new("node_modules").join(name).join("package.json"));
    }
    Some(code.stamps)
}

#[derive(Default)]
struct NearCode {
    stamps: Vec<Vec<u8>>,
    entries_seen: usize,
}

impl NearCode {
    /// Installing into a virtual environment renames entries of its `site-packages`.
    fn add_python_environment(&mut self, program: &Path) {
        let Some(root) = python_environment(program) else { return };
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

fn sorted_entries(folder: &Path, limit: usize) -> Vec<fs::DirEntry> {
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().take(limit).collect();
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    entries
}
