//! The private mounts under which an agent sees the user's project.

use std::io;
use std::path::{Path, PathBuf};

use firstout_process::PrivateMounts;
use firstout_targets::Repository;

/// How the agent's view of the user's files differs from theirs.
#[derive(Default)]
pub(crate) struct Mounts {
    pub(crate) store: PathBuf,
    /// Folders that keep no write.
    pub(crate) protected: Vec<PathBuf>,
    /// Each real path, with what the agent finds there.
    pub(crate) covers: Vec<(PathBuf, PathBuf)>,
    pub(crate) repository: Option<Repository>,
}

impl Mounts {
    /// For the calling thread, and the processes that it starts.
    pub(crate) fn enter(&self) -> io::Result<()> {
        let failed = |path: &Path| {
            let path = path.to_owned();
            move |error| io::Error::other(format!("cannot keep the agent from {}: {error}", path.display()))
        };
        let mut mounts = PrivateMounts::enter(&self.store)?;
        for folder in &self.protected {
            mounts.discard_writes(folder).map_err(failed(folder))?;
        }
        for (path, replacement) in &self.covers {
            mounts.cover(path, replacement).map_err(failed(path))?;
        }
        // A new mount has no cached look-ups, which the project has for its user.
        self.repository.iter().for_each(Repository::look_at_files);
        Ok(())
    }
}
