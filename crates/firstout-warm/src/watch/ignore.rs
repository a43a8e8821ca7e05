//! Patterns for paths that may also hold wildcards, as in `--ignore`.

use std::path::{Path, PathBuf};

use firstout_targets::PatternContext;
use globset::{Glob, GlobBuilder, GlobSet};

use super::Context;
use crate::Reason;

#[derive(Debug, Default)]
pub(crate) struct Globs {
    each: Vec<Glob>,
    all: GlobSet,
}

impl Globs {
    /// Of a pattern's alternatives, joined by `|`, the first whose variable is set counts.
    pub(crate) fn add<P: AsRef<str>>(
        &mut self,
        patterns: impl IntoIterator<Item = P>,
        context: &Context,
    ) -> Result<(), Reason> {
        let invalid = |error: globset::Error| Reason::Unwatchable(format!("--ignore has an {}", error.kind()));
        for pattern in patterns {
            let mut choices = pattern.as_ref().split('|').map(|choice| spell_out(Path::new(choice), context));
            for text in choices.find(|texts| !texts.is_empty()).unwrap_or_default() {
                self.each.push(GlobBuilder::new(&text).literal_separator(true).build().map_err(invalid)?);
            }
        }
        self.all = GlobSet::new(&self.each).map_err(invalid)?;
        Ok(())
    }

    /// For a path with no link before its last name.
    pub(crate) fn matches(&self, path: &Path) -> bool {
        self.all.is_match(path)
    }
}

/// The globs for real paths that a pattern stands for.
fn spell_out(pattern: &Path, context: &Context) -> Vec<String> {
    let is_plain = |part: &std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[']);
    let head: PathBuf = pattern.iter().take_while(|part| is_plain(part)).collect();
    let tail = pattern.strip_prefix(&head).unwrap_or(pattern);
    if head.as_os_str().is_empty() && tail.starts_with("**") {
        return vec![tail.to_string_lossy().into()];
    }
    let heads = context.expand(&head).into_iter().flat_map(|head| [without_links(&head), head]);
    let glob = |head: PathBuf| Path::new(&globset::escape(&head.to_string_lossy())).iter().chain(tail).collect();
    heads.map(glob).map(|glob: PathBuf| glob.to_string_lossy().into()).collect()
}

/// As far as the path exists.
fn without_links(path: &Path) -> PathBuf {
    let real = |start: &Path| Some(start.canonicalize().ok()?.iter().chain(path.strip_prefix(start).ok()?).collect());
    path.ancestors().find_map(real).unwrap_or_else(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_count_in_the_pattern_and_not_in_the_folders_that_it_starts_from() {
        let root = tempfile::TempDir::new().unwrap();
        let (home, link) = (root.path().join("[h]ome"), root.path().join("link"));
        std::fs::create_dir(&home).unwrap();
        std::os::unix::fs::symlink(&home, &link).unwrap();
        let context = Context { environment: [("HOME".into(), link.into())].into(), directory: "/p".into() };
        let mut globs = Globs::default();
        globs.add(["$UNSET/a|~/a/*.log", "**/cache", "*.tmp", "~/b|~/c"], &context).unwrap();
        let paths = ["a/x.log", "a/deep/x.log", "b", "c", "x/cache", "x.tmp", "../home/b"];
        assert_eq!(paths.map(|path| globs.matches(&home.join(path))), [true, false, true, false, true, false, false]);
        assert!(globs.matches(Path::new("/p/x.tmp")));
        assert!(globs.add(["~/[a"], &context).is_err());
    }
}
