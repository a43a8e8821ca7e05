//! `search`: the lines that match a pattern.
//!
//! Ripgrep, where there is one, only narrows down the files. Every line that is shown was read through the
//! [`Workspace`], so the answer is the same with and without it, and so is the confinement.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use regex::Regex;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{MAX_OUTPUT_BYTES, cannot_read, clipped, off_thread};
use crate::workspace::{self, AccessError, MAX_FILE_BYTES, Workspace};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 400;
/// With this many matching files, a walk reaches [`MAX_MATCHES`] at once.
const MAX_LISTING_BYTES: usize = 4 << 20;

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

pub(super) async fn run(arguments: Arguments, workspace: Workspace, ripgrep: Option<&Path>) -> Result<String, String> {
    let regex = Regex::new(&arguments.pattern).map_err(|error| format!("The pattern is not valid: {error}"))?;
    let path = arguments.path.unwrap_or_default();
    let start = workspace.root().join(workspace.resolve(&path).map_err(|error| cannot_read(&path, error))?);
    let narrowed = match ripgrep {
        Some(program) if start.is_dir() => files_with_matches(program, &arguments.pattern, &start).await,
        _ => None,
    };
    let abandoned = CancellationToken::new();
    let _abandon_on_drop = abandoned.clone().drop_guard();
    off_thread(move || {
        let files: Box<dyn Iterator<Item = PathBuf>> = match narrowed {
            Some(files) => Box::new(files.into_iter()),
            None => Box::new(walk(&start)),
        };
        Ok(matches(&regex, files.take_while(|_| !abandoned.is_cancelled()), &workspace))
    })
    .await
}

/// `None` if ripgrep could not give the whole list.
async fn files_with_matches(ripgrep: &Path, pattern: &str, start: &Path) -> Option<Vec<PathBuf>> {
    let mut child = Command::new(ripgrep)
        .args(["--no-config", "--files-with-matches", "--null", "--crlf", "--regexp", pattern, "--"])
        .arg(start)
        .env_remove("OPENAI_API_KEY")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    let mut listing = Vec::new();
    child.stdout.take()?.take(MAX_LISTING_BYTES as u64).read_to_end(&mut listing).await.ok()?;
    // Its exit code is 1 when nothing matches.
    if listing.len() == MAX_LISTING_BYTES || !matches!(child.wait().await.ok()?.code(), Some(0 | 1)) {
        return None;
    }
    let names = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let mut files: Vec<PathBuf> = names.map(|name| OsStr::from_bytes(name).into()).collect();
    files.sort();
    Some(files)
}

/// The files that ripgrep would search, in the order of their paths.
fn walk(start: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk =
        ignore::WalkBuilder::new(start).add_custom_ignore_filename(".rgignore").sort_by_file_name(Ord::cmp).build();
    walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())).map(ignore::DirEntry::into_path)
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
