//! The directory and variables that give a pattern for a path its meaning, and a path its pattern.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use firstout_targets::PatternContext;

use crate::environment::Environment;

#[derive(Debug, Clone)]
pub(crate) struct Context {
    pub(crate) environment: Environment,
    pub(crate) directory: PathBuf,
}

impl Context {
    pub(crate) fn here() -> io::Result<Self> {
        Ok(Self { environment: std::env::vars_os().collect(), directory: std::env::current_dir()? })
    }

    /// The pattern for a real path. It starts from the nearest folder that has a name, and so holds no variable's value.
    pub(crate) fn abbreviate(&self, path: &Path) -> String {
        let variables = self.environment.iter().filter(|(_, value)| Path::new(value).is_absolute());
        let variables = variables.filter(|(name, _)| *name != "OLDPWD" && *name != "_");
        let named = variables.map(|(name, value)| {
            let start = if name == "HOME" { "~".into() } else { format!("${}", name.display()) };
            (start, Path::new(value).canonicalize().unwrap_or(value.into()))
        });
        let starts = [(".".to_owned(), self.directory.clone())].into_iter().chain(named);
        let pattern = |(start, folder): (String, PathBuf)| {
            let rest = path.strip_prefix(&folder).ok().filter(|_| folder.parent().is_some())?;
            Some((rest.iter().count(), start.len(), Path::new(&start).iter().chain(rest).collect::<PathBuf>()))
        };
        starts.filter_map(pattern).min().map_or(path.into(), |(_, _, pattern)| pattern).display().to_string()
    }
}

impl PatternContext for Context {
    fn directory(&self) -> &Path {
        &self.directory
    }

    fn value(&self, variable: &str) -> Option<OsString> {
        self.environment.get(OsStr::new(variable)).cloned()
    }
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
