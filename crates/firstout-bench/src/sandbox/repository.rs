//! Makes the copy of a repository sound.

use std::path::Path;
use std::{fs, io};

use firstout_targets::Repository;

use crate::copy::copy;

/// Makes the copy of a worktree a repository of its own, which is as quick to git as the original.
pub(super) fn finish_copy(original: &Path, copied: &Path, skipped: &Path) -> io::Result<()> {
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
    let _ = firstout_targets::git(folder, arguments).output();
}
