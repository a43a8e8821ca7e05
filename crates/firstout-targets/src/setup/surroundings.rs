//! Where an agent is started, which decides the settings that it finds.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::{PatternContext, Repository};

#[derive(Debug, Clone)]
pub struct Surroundings {
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub env: BTreeMap<String, String>,
}

impl Surroundings {
    pub fn current() -> io::Result<Self> {
        let home = std::env::home_dir().ok_or_else(|| io::Error::other("HOME is not set"))?;
        let variables = std::env::vars_os();
        let env = variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Ok(Self { home, workspace: std::env::current_dir()?, env: env.collect() })
    }

    /// Of several patterns joined by `|`, the first whose variable is set counts. For `...`, the nearest is first.
    pub fn paths(&self, pattern: &str) -> Vec<PathBuf> {
        let mut choices = pattern.split('|').map(|choice| self.expand(Path::new(choice)));
        choices.find(|paths| !paths.is_empty()).unwrap_or_default()
    }

    /// `path` from the workspace or from `~`, whichever is nearer.
    pub fn short(&self, path: &Path) -> String {
        let in_workspace = path.strip_prefix(&self.workspace).ok().filter(|_| !self.home.starts_with(&self.workspace));
        let in_home = || Some(Path::new("~").join(path.strip_prefix(&self.home).ok()?));
        in_workspace.map(PathBuf::from).or_else(in_home).unwrap_or_else(|| path.into()).display().to_string()
    }

    /// The top of the worktree that holds the workspace.
    pub(super) fn repository(&self) -> Option<&Path> {
        Repository::top_around(&self.workspace)
    }

    /// The value of `${project}`.
    pub(super) fn project(&self) -> PathBuf {
        let Some(top) = self.repository() else { return self.workspace.clone() };
        let Some(Repository { common, .. }) = Repository::at(top).filter(|it| it.own != it.common) else {
            return top.into();
        };
        if common.ends_with(".git") { common.parent().unwrap_or(top).into() } else { common }
    }
}

impl PatternContext for Surroundings {
    fn directory(&self) -> &Path {
        &self.workspace
    }

    fn value(&self, variable: &str) -> Option<OsString> {
        if variable == "HOME" { Some(self.home.clone().into()) } else { self.env.get(variable).map(Into::into) }
    }
}
