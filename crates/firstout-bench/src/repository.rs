//! What a sample needs to know of git: where a worktree keeps its repository, and how to make a copy of one sound.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::copy::copy;

pub(crate) struct Repository {
    /// The top of the worktree.
    pub(crate) top: PathBuf,
    /// Holds this worktree's `HEAD` and index.
    own: PathBuf,
    /// Holds the objects and the settings.
    pub(crate) common: PathBuf,
}

impl Repository {
    pub(crate) fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }

    fn at(top: &Path) -> Option<Self> {
        let follow = |file: PathBuf, label: &str| {
            file.parent()?.join(fs::read_to_string(&file).ok()?.strip_prefix(label)?.trim()).canonicalize().ok()
        };
        let entry = top.join(".git");
        let own = if entry.is_dir() { entry.canonicalize().ok()? } else { follow(entry, "gitdir:")? };
        let common = follow(own.join("commondir"), "").unwrap_or_else(|| own.clone());
        Some(Self { top: top.into(), own, common })
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.own.join("index")
    }

    /// The index starts with a signature, a version, and this number.
    pub(crate) fn tracked_files(&self) -> Option<u32> {
        let mut header = [0; 12];
        File::open(self.index()).ok()?.read_exact(&mut header).ok()?;
        header.last_chunk().copied().map(u32::from_be_bytes)
    }

    /// Has the kernel look up every tracked file, and changes nothing.
    pub(crate) fn look_at_files(&self) {
        git(&self.top, &["ls-files", "--deleted"]);
    }
}

/// Makes the copy of a worktree a repository of its own, which is as quick to git as the original.
pub(crate) fn finish_copy(original: &Path, copied: &Path, skipped: &Path) -> io::Result<()> {
    let Some(Repository { own, common, .. }) = Repository::at(original) else { return Ok(()) };
    let folder = copied.join(".git");
    if !folder.exists() {
        copy(&common, &folder, skipped)?;
        if own != common {
            copy(&own, &folder, skipped)?;
        }
    }
    // Each of these leads back to an original.
    let _ = fs::remove_dir_all(folder.join("worktrees"));
    for name in ["commondir", "gitdir", "locked"] {
        let _ = fs::remove_file(folder.join(name));
    }
    for file in ["config", "config.worktree"] {
        for key in ["core.worktree", "core.bare"] {
            git(Path::new("/"), &["config", "--file", &folder.join(file).to_string_lossy(), "--unset-all", key]);
        }
    }
    // The index knows files by their inodes, so git would read each copy in full at every `status`.
    git(copied, &["--git-dir=.git", "update-index", "-q", "--refresh"]);
    Ok(())
}

/// Git may be absent, and then the agent cannot run it either.
fn git(folder: &Path, arguments: &[&str]) {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(folder);
    command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]).args(arguments);
    let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
}
