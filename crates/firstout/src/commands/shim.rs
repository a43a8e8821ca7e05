//! What `warm` and `mcp` share: each stands in for another program.

use std::ffi::OsStr;
use std::io;
use std::process::ExitCode;

use firstout_process::{cannot_run, check_line_endings};

use crate::console;

/// Returns only if `program` cannot be run, with a shell's exit codes for that.
pub(super) fn stand_in(command: &str, program: &OsStr, run_shim: impl FnOnce() -> io::Error) -> ExitCode {
    let error = check_line_endings(program).err().unwrap_or_else(run_shim);
    console::say(&format!("firstout {command}: {}", cannot_run(program, &error)).replace('\n', "?"));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}
