//! Replaces a user's file in one step, and says which files must be left alone.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::fs::{Access, access};
use tempfile::NamedTempFile;

use super::{Scope, SettingsFile, SetupError, Surroundings, read_text};
use crate::repository::Repository;

const OWNER_MAY_WRITE: u32 = 0o200;

impl SettingsFile {
    /// Why an edit to it may only be printed.
    pub fn protection(&self, at: &Surroundings) -> Option<&'static str> {
        let real = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        // A user's own file in a repository of dotfiles is no concern of colleagues.
        let is_projects = |path: &Path| {
            matches!(self.scope, Scope::Project)
                || at.repository().is_some_and(|top| top != at.home && path.starts_with(top))
        };
        if self.scope == Scope::System {
            Some("it applies to every user of this machine")
        } else if [&self.path, &real].into_iter().any(|path| is_projects(path) && may_be_tracked(path)) {
            Some("git tracks it, and your colleagues may not have firstout")
        } else {
            irreplaceable(&real)
        }
    }
}

/// Why no new file can take the place of `real`, which is no link.
pub(super) fn irreplaceable(real: &Path) -> Option<&'static str> {
    let file = real.metadata().ok()?;
    let may_write = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    if file.mode() & OWNER_MAY_WRITE == 0 || !may_write(real) || !real.parent().is_some_and(may_write) {
        Some("it is read-only")
    } else {
        (file.nlink() > 1).then_some("it has a second hard link, which replacing it would break")
    }
}

/// Inside a repository, a file counts as tracked unless git says that it is not.
fn may_be_tracked(path: &Path) -> bool {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return false };
    // Unlike `repository::git`, this keeps the user's settings, such as `safe.directory`.
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--error-unmatch", "--"]).arg(name);
    git.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let is_in_repository = folder.canonicalize().is_ok_and(|real| Repository::top_around(&real).is_some());
    is_in_repository && !git.status().is_ok_and(|status| status.code() == Some(1))
}

/// Gives the file behind `path` the text `new`, unless it no longer has `old`. Links, mode and owner stay.
pub(super) fn replace(path: &Path, old: &str, new: &str) -> Result<(), SetupError> {
    let prepare = || {
        let real = path.canonicalize()?;
        let was = real.metadata()?;
        let draft = draft(&real, new.as_bytes())?;
        fchown(draft.as_file(), Some(was.uid()), Some(was.gid()))?;
        draft.as_file().set_permissions(was.permissions())?;
        Ok((real, draft))
    };
    let (real, draft) = prepare().map_err(SetupError::io("write", path))?;
    // Compared last, so that another writer has the least time to come between.
    if read_text(&real)?.as_deref() != Some(old) {
        return Err(SetupError::Changed { path: path.into() });
    }
    commit(draft, &real).map_err(SetupError::io("write", path))
}

/// A file beside `path` that only its owner can read, with `bytes` on the disk.
pub(super) fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::with_prefix_in(".firstout-", folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

pub(super) fn commit(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.persist(path)?;
    // Not every file system can sync a folder, and the file has been replaced by now.
    let _ = File::open(path.parent().unwrap_or(path)).and_then(|folder| folder.sync_all());
    Ok(())
}
