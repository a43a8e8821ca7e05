//! Where a worktree keeps its repository, and how git is asked about it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Repository {
    /// The top of the worktree.
    pub top: PathBuf,
    /// Holds this worktree's `HEAD` and index.
    pub own: PathBuf,
    /// Holds the objects and the settings.
    pub common: PathBuf,
}

impl Repository {
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }

    /// The nearest folder with a `.git`, even one that leads nowhere.
    pub(crate) fn top_around(folder: &Path) -> Option<&Path> {
        folder.ancestors().find(|folder| folder.join(".git").exists())
    }

    pub fn at(top: &Path) -> Option<Self> {
        let follow = |file: PathBuf, label: &str| {
            file.parent()?.join(fs::read_to_string(&file).ok()?.strip_prefix(label)?.trim()).canonicalize().ok()
        };
        let entry = top.join(".git");
        let own = if entry.is_dir() { entry.canonicalize().ok()? } else { follow(entry, "gitdir:")? };
        let common = follow(own.join("commondir"), "").unwrap_or_else(|| own.clone());
        Some(Self { top: top.into(), own, common })
    }

    pub fn index(&self) -> PathBuf {
        self.own.join("index")
    }

    /// The index starts with a signature, a version, and this number.
    pub fn tracked_files(&self) -> Option<u32> {
        let mut header = [0; 12];
        File::open(self.index()).ok()?.read_exact(&mut header).ok()?;
        header.last_chunk().copied().map(u32::from_be_bytes)
    }

    /// Has the kernel look up every tracked file, and changes nothing.
    pub fn look_at_files(&self) {
        let _ = git(&self.top, &["ls-files", "--deleted"]).output();
    }
}

/// Without the user's variables, hooks and file system monitor. A repository's filters still run, as git needs them.
pub fn git(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(folder);
    command
        .args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"])
        .args(arguments);
    command
}
