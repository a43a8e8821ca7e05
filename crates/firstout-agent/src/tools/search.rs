//! `search`: the lines that match a pattern.
//!
//! Ripgrep, where there is one, only narrows down the files. Every line that is shown was read through the
//! [`Workspace`], so the answer is the same with and without it, and so is the confinement.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use regex::Regex;
use serde::Deserialize;
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{MAX_OUTPUT_BYTES, cannot_read, clipped, off_thread, walk};
use crate::workspace::{self, AccessError, MAX_FILE_BYTES, Workspace};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 400;
/// For one run of ripgrep: enough to pay for its start, and few enough for a command line.
const BATCH_FILES: usize = 2_000;

#[derive(Deserialize)]
pub(crate) struct Arguments {
    pub(super) pattern: String,
    path: Option<PathBuf>,
}

/// Looks along `PATH` without running anything. A relative entry would let a repository supply the program.
pub(crate) fn find_ripgrep() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let absolute = std::env::join_paths(std::env::split_paths(&path).filter(|entry| entry.is_absolute())).ok()?;
    which::which_in_global("rg", Some(absolute)).ok()?.next()
}

pub(super) async fn run(
    arguments: Arguments,
    workspace: Workspace,
    ripgrep: Option<PathBuf>,
) -> Result<String, String> {
    let abandoned = CancellationToken::new();
    let _abandon_on_drop = abandoned.clone().drop_guard();
    off_thread(move || {
        let regex = Regex::new(&arguments.pattern).map_err(|error| format!("The pattern is not valid: {error}"))?;
        let path = arguments.path.unwrap_or_default();
        let start = workspace.root().join(workspace.resolve(&path).map_err(|error| cannot_read(&path, error))?);
        let is_wanted = |_: &PathBuf| !abandoned.is_cancelled();
        let mut files = walk::files(&start, workspace.root()).take_while(is_wanted);
        let batches = std::iter::repeat_with(|| files.by_ref().take(BATCH_FILES).collect::<Vec<_>>());
        let narrowed = batches.take_while(|batch| !batch.is_empty()).flat_map(|mut batch| {
            if let Some(ripgrep) = &ripgrep {
                let listing = abandoned.run_until_cancelled(files_with_matches(ripgrep, regex.as_str(), &batch));
                if let Some(matching) = Handle::current().block_on(listing).flatten() {
                    batch.retain(|file| matching.contains(file));
                }
            }
            batch
        });
        Ok(matches(&regex, narrowed.take_while(is_wanted), &workspace))
    })
    .await
}

/// `None` if ripgrep could not give the whole list.
async fn files_with_matches(ripgrep: &Path, pattern: &str, files: &[PathBuf]) -> Option<HashSet<PathBuf>> {
    let output = Command::new(ripgrep)
        // A stated encoding makes it see a byte that is not UTF-8 as `read_text` does.
        .args(["--no-config", "--files-with-matches", "--null", "--crlf", "--encoding=utf-8"])
        .args(["--regexp", pattern, "--"])
        .args(files)
        .env_remove("OPENAI_API_KEY")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .ok()?;
    let names = output.stdout.split(|&byte| byte == 0).map(|name| OsStr::from_bytes(name).into());
    // Its exit code is 1 when nothing matches.
    matches!(output.status.code(), Some(0 | 1)).then(|| names.collect())
}

fn matches(regex: &Regex, files: impl Iterator<Item = PathBuf>, workspace: &Workspace) -> String {
    let (mut found, mut count) = (String::new(), 0);
    for file in files {
        let Ok(name) = file.strip_prefix(workspace.root()) else { continue };
        let (text, skipped) = match workspace.open(name).and_then(|file| workspace::read_text(file, MAX_FILE_BYTES)) {
            Ok(text) => (text, None),
            Err(AccessError::Binary | AccessError::Outside) => continue,
            Err(error) => (String::new(), Some(format!("[{}]", cannot_read(name, error)))),
        };
        let hits = (1..).zip(text.lines()).filter(|(_, line)| regex.is_match(line));
        let hits = hits.map(|(number, line)| format!("{}:{number}:{}", name.display(), clipped(line, MAX_LINE_BYTES)));
        for line in hits.chain(skipped) {
            if count == MAX_MATCHES || found.len() > MAX_OUTPUT_BYTES {
                return found + "[There are more matches. Narrow the pattern or the path.]";
            }
            let _ = writeln!(found, "{line}");
            count += 1;
        }
    }
    if found.is_empty() { "No matches.".into() } else { found }
}
