//! What can be wrong with a target. Each message names the cause and the fix.

use std::io;
use std::path::PathBuf;

use crate::{ReleaseError, UnknownPreset};

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error(transparent)]
    UnknownPreset(#[from] UnknownPreset),
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{origin}: {reason}")]
    Invalid { origin: String, reason: String },
    #[error("`{program}` is not on PATH. Install it{}, or name the executable: {target}=/path/to/it", how_to_install(npm_package.as_deref()))]
    NotOnPath { target: String, program: String, npm_package: Option<String> },
    #[error("{target}: {} {problem}", path.display())]
    NotExecutable { target: String, path: PathBuf, problem: &'static str },
    #[error(transparent)]
    Release(#[from] ReleaseError),
}

impl TargetError {
    pub(crate) fn invalid(origin: &impl ToString, reason: &(impl ToString + ?Sized)) -> Self {
        Self::Invalid { origin: origin.to_string(), reason: reason.to_string().trim_end().into() }
    }

    pub(crate) fn unreadable(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Unreadable { path: path.into(), source }
    }
}

fn how_to_install(npm_package: Option<&str>) -> String {
    npm_package.map(|package| format!(" with `npm install --global {package}`")).unwrap_or_default()
}
