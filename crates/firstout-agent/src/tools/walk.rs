//! The files that a search covers.
//!
//! Neither ripgrep nor the `ignore` crate's walker may choose them: both follow an ignore file that is a link, so a
//! cloned repository could have them read `/dev/zero`.

use std::fs::{self, DirEntry, FileType};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::workspace;

/// The last wins.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The ignore rules of a directory, and of those above it.
struct Rules {
    own: Gitignore,
    above: Option<Rc<Rules>>,
}

impl Rules {
    /// Those that hold above `start`: the user's, and the repository's from its top down.
    fn above(start: &Path, root: &Path) -> Rc<Self> {
        let top = root.ancestors().find(|directory| directory.join(".git").exists()).unwrap_or(root);
        let global = Rc::new(Self { own: GitignoreBuilder::new(top).build_global().0, above: None });
        let directories: Vec<_> = start.ancestors().skip(1).take_while(|above| above.starts_with(top)).collect();
        directories.into_iter().rev().fold(global, Self::enter)
    }

    fn enter(self: Rc<Self>, directory: &Path) -> Rc<Self> {
        let mut builder = GitignoreBuilder::new(directory);
        for name in IGNORE_FILES.into_iter().filter(|name| directory.join(name).is_file()) {
            for line in workspace::read_within(directory, name, MAX_IGNORE_FILE_BYTES).unwrap_or_default().lines() {
                // As in git, a bad pattern matches nothing.
                let _ = builder.add_line(None, line);
            }
        }
        match builder.build() {
            Ok(own) if !own.is_empty() => Rc::new(Self { own, above: Some(self) }),
            _ => self,
        }
    }

    fn exclude(&self, path: &Path, kind: FileType) -> bool {
        let nearest_first = std::iter::successors(Some(self), |rules| rules.above.as_deref());
        let mut verdicts = nearest_first.map(|rules| rules.own.matched(path, kind.is_dir()));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The regular files at or below `start` that are neither hidden nor ignored, in the order of their paths.
pub(super) fn files(start: &Path, root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let first = start.symlink_metadata().map(|found| (start.to_owned(), found.file_type(), Rules::above(start, root)));
    let mut pending = Vec::from_iter(first);
    std::iter::from_fn(move || {
        loop {
            let (path, kind, rules) = pending.pop()?;
            if kind.is_file() {
                return Some(path);
            }
            if kind.is_dir() {
                let rules = rules.enter(&path);
                let kept = visible(&path).filter(|(path, kind)| !rules.exclude(path, *kind));
                pending.extend(kept.map(|(path, kind)| (path, kind, rules.clone())).rev());
            }
        }
    })
}

fn visible(directory: &Path) -> impl DoubleEndedIterator<Item = (PathBuf, FileType)> + use<> {
    let mut entries: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().collect();
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(DirEntry::file_name);
    entries.into_iter().filter_map(|entry| Some((entry.path(), entry.file_type().ok()?)))
}
