//! What can be wrong with a user's settings. No message quotes them, since they may hold a key.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {reason}", path.display())]
    Malformed { path: PathBuf, line: usize, reason: String },
    #[error("{}: `{key}` is written in a way that firstout cannot edit. Give it a line of its own", path.display())]
    NotEditable { path: PathBuf, key: String },
    #[error("{} changed meanwhile, so it was left as it is. Run the command again", path.display())]
    Changed { path: PathBuf },
}

impl SetupError {
    pub(super) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.into(), source }
    }
}
