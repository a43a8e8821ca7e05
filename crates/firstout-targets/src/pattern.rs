//! Patterns for paths: `~/a`, `$VARIABLE/a`, `./a`, and `.../a` for `a` in this directory and all above it.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// What a pattern's start stands for.
pub trait PatternContext {
    fn directory(&self) -> &Path;
    fn value(&self, variable: &str) -> Option<OsString>;

    /// Absolute paths. None if the pattern's variable is unset or empty.
    fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        let rest = || pattern.components().skip(1);
        if let Some(name) = pattern_variable(pattern) {
            let value = self.value(name).filter(|value| !value.is_empty());
            value.and_then(|value| self.locate(Path::new(&value))).map(|base| join(&base, rest())).into_iter().collect()
        } else if pattern.starts_with("...") {
            self.directory().ancestors().map(|folder| join(folder, rest())).collect()
        } else {
            self.locate(pattern).into_iter().collect()
        }
    }

    fn locate(&self, path: &Path) -> Option<PathBuf> {
        let joined = match path.strip_prefix("~") {
            Ok(rest) => {
                let home = self.value("HOME").filter(|home| !home.is_empty());
                home.map(PathBuf::from).or_else(std::env::home_dir)?.join(rest)
            }
            Err(_) => self.directory().join(path),
        };
        Some(joined.components().collect())
    }
}

/// The variable that a pattern starts with.
pub fn pattern_variable(pattern: &Path) -> Option<&str> {
    let name = pattern.iter().next()?.to_str()?.strip_prefix('$')?;
    Some(name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name))
}

/// Here `..` drops the last name, which may be a file's.
fn join<'a>(base: &Path, rest: impl Iterator<Item = Component<'a>>) -> PathBuf {
    rest.fold(base.into(), |mut path: PathBuf, part| {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
        path
    })
}
