//! The folders that sessions may work in: the workspace, and those below it.

use std::io;
use std::path::Path;

use crate::error::{ApiError, Result};

const PATH_BYTES: usize = 4096;

/// Fails if the workspace has been deleted or moved since the daemon started.
pub(crate) fn check_exists(workspace: &str) -> Result<()> {
    let Err(why) = real_folder(workspace) else { return Ok(()) };
    let message = format!("The workspace {workspace} is gone: {why}");
    Err(ApiError::unavailable("workspace_missing", message).with("boundWorkspace", workspace))
}

/// The real path of a request's `cwd`. Links are followed first, so one that leads out of the workspace is refused.
pub(crate) fn resolve(workspace: &str, cwd: Option<&str>) -> Result<String> {
    check_exists(workspace)?;
    let Some(cwd) = cwd else { return Ok(workspace.into()) };
    if cwd.len() > PATH_BYTES || !Path::new(cwd).is_absolute() {
        let message = format!("`cwd` must be an absolute path of at most {PATH_BYTES} bytes");
        return Err(ApiError::bad_request("invalid_cwd", message));
    }
    match real_folder(cwd) {
        Ok(real) if contains(workspace, &real) => Ok(real),
        Err(why) if contains(workspace, cwd) => Err(ApiError::bad_request("invalid_cwd", format!("{cwd}: {why}"))),
        _ => {
            let message = format!("This daemon serves {workspace} and the folders below it, not {cwd}");
            let error = ApiError::bad_request("workspace_mismatch", message);
            Err(error.with("boundWorkspace", workspace).with("requestedWorkspace", cwd))
        }
    }
}

/// Whether `path` is `folder` or lies below it.
pub(crate) fn contains(folder: &str, path: &str) -> bool {
    Path::new(path).starts_with(folder)
}

fn real_folder(path: &str) -> io::Result<String> {
    let real = Path::new(path).canonicalize()?;
    if !real.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    real.into_os_string().into_string().map_err(|_| io::Error::other("its real path is not UTF-8"))
}
