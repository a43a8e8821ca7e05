//! Patterns for paths: `~/a`, `$VARIABLE/a`, `./a`, and `.../a` for `a` in this directory and all above it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

pub(crate) type Environment = BTreeMap<OsString, OsString>;

#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) environment: Environment,
    pub(crate) directory: PathBuf,
}

/// The variable that a pattern starts with.
pub(super) fn variable(pattern: &Path) -> Option<&str> {
    let name = pattern.iter().next()?.to_str()?.strip_prefix('$')?;
    Some(name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name))
}

impl Context {
    /// Absolute paths. None if the pattern's variable is unset or empty.
    pub(crate) fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        let rest = || pattern.components().skip(1);
        if let Some(name) = variable(pattern) {
            let value = self.environment.get(OsStr::new(name)).filter(|value| !value.is_empty());
            value.and_then(|value| self.locate(Path::new(value))).map(|base| join(&base, rest())).into_iter().collect()
        } else if pattern.starts_with("...") {
            self.directory.ancestors().map(|folder| join(folder, rest())).collect()
        } else {
            self.locate(pattern).into_iter().collect()
        }
    }

    pub(crate) fn locate(&self, path: &Path) -> Option<PathBuf> {
        let joined = match path.strip_prefix("~") {
            Ok(rest) => {
                let home = self.environment.get(OsStr::new("HOME")).filter(|home| !home.is_empty());
                home.map(PathBuf::from).or_else(std::env::home_dir)?.join(rest)
            }
            Err(_) => self.directory.join(path),
        };
        Some(joined.components().collect())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(pattern: &str) -> Vec<String> {
        let variables =
            [("ABSOLUTE", "/etc/a.json"), ("RELATIVE", "conf"), ("TILDE", "~/conf"), ("EMPTY", ""), ("HOME", "/h")];
        let environment = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let context = Context { environment, directory: "/p/q".into() };
        context.expand(Path::new(pattern)).iter().map(|path| path.display().to_string()).collect()
    }

    #[test]
    fn each_kind_of_start_finds_its_folder() {
        assert_eq!(expand("~/.a/b/"), ["/h/.a/b"]);
        assert_eq!(expand("./a"), ["/p/q/a"]);
        assert_eq!(expand("../a"), ["/p/q/../a"]);
        assert_eq!(expand("/a"), ["/a"]);
        assert_eq!(expand(".../a/b"), ["/p/q/a/b", "/p/a/b", "/a/b"]);
    }

    #[test]
    fn variables_are_read_as_agents_read_them() {
        assert_eq!(expand("$ABSOLUTE"), ["/etc/a.json"]);
        assert_eq!(expand("$ABSOLUTE/../b.json"), ["/etc/b.json"]);
        assert_eq!(expand("$RELATIVE/a"), ["/p/q/conf/a"]);
        assert_eq!(expand("${HOME}/a"), ["/h/a"]);
        assert_eq!(expand("$TILDE/a"), ["/h/conf/a"]);
        assert!(expand("$EMPTY/a").is_empty() && expand("$UNSET/a").is_empty());
    }
}
