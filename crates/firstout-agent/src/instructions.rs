//! The system message: a few fixed words, and the `AGENTS.md` files from the top of the tree down to the workspace.

use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::workspace::{self, Workspace};

const FILE_NAME: &str = "AGENTS.md";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Sticky and writable by all, like `/tmp`: any user could have left instructions there.
const SHARED_DIRECTORY_MODE: u32 = 0o1002;

pub(crate) fn system_message(workspace: &Workspace) -> String {
    let root = workspace.root();
    let mut message = format!(
        "You answer questions about the repository at {}. Look things up with the read_file and search tools rather \
         than guessing, and name the files that you rely on. You cannot change files or run commands.",
        root.display()
    );
    let directories: Vec<_> = root.ancestors().collect();
    for directory in directories.into_iter().rev() {
        let path = directory.join(FILE_NAME);
        if !path.exists() {
            continue;
        }
        if directory != root && is_shared(directory) {
            crate::warn(format_args!("left out {}: any user can write to its directory", path.display()));
            continue;
        }
        match workspace::read_within(directory, FILE_NAME, MAX_FILE_BYTES) {
            Ok(text) => {
                let text = text.trim().replace("\r\n", "\n");
                let _ = write!(message, "\n\nInstructions from {}:\n{text}", path.display());
            }
            Err(error) => crate::warn(format_args!("left out {}: {error}", path.display())),
        }
    }
    message
}

fn is_shared(directory: &Path) -> bool {
    directory.metadata().is_ok_and(|found| found.permissions().mode() & SHARED_DIRECTORY_MODE == SHARED_DIRECTORY_MODE)
}
