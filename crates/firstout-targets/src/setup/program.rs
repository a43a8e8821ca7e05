//! The path of firstout to write into a user's settings.
//!
//! It is absolute, since editors start agents with a short `PATH`. It names no version, since an upgrade removes
//! such a folder, and every server behind it would then fail.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{SetupError, Surroundings, save};

const USUAL_FOLDERS: [&str; 5] = ["~/.local/bin", "~/.cargo/bin", "~/.nix-profile/bin", "/usr/local/bin", "/usr/bin"];
const OWN_COPY: &str = "$XDG_DATA_HOME/firstout/bin/firstout|~/.local/share/firstout/bin/firstout";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LastingProgram {
    pub path: PathBuf,
    /// Where the running program has no such name on `PATH` or in a usual folder, as in a build's, `path` is a copy of it.
    pub copy_of: Option<PathBuf>,
}

impl LastingProgram {
    /// `running` is the program's file, with links resolved.
    pub fn find(running: &Path, at: &Surroundings) -> Self {
        let on_path = std::env::split_paths(at.env.get("PATH").map_or("", String::as_str));
        let folders = on_path.chain(USUAL_FOLDERS.iter().flat_map(|folder| at.paths(folder)));
        // Links come first: a package manager keeps them pointing at the newest release.
        let names = folders.map(|folder| folder.join("firstout"));
        let lasts = |path: &PathBuf| {
            let is_running = path.is_absolute() && path.canonicalize().is_ok_and(|real| real == running);
            is_running && !has_version(path.strip_prefix(&at.home).unwrap_or(path))
        };
        match { names }.find(lasts) {
            Some(path) => Self { path, copy_of: None },
            None => Self { path: at.paths(OWN_COPY).remove(0), copy_of: Some(running.into()) },
        }
    }

    /// Makes or renews the copy, if there has to be one.
    pub fn install(&self) -> Result<(), SetupError> {
        let Some(source) = &self.copy_of else { return Ok(()) };
        let copy = || {
            let draft = save::draft(&self.path, &fs::read(source)?)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
            save::commit(draft, &self.path)
        };
        copy().map_err(SetupError::io("copy firstout to", &self.path))
    }
}

fn has_version(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.array_windows().any(|[before, dot, after]| before.is_ascii_digit() && *dot == b'.' && after.is_ascii_digit())
}
