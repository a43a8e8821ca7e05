//! `read_file`: a page of a file's lines, or of a directory's names.

use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;

use super::{MAX_OUTPUT_BYTES, cannot_read, clipped};
use crate::workspace::{self, AccessError, MAX_FILE_BYTES, Workspace};

#[derive(Deserialize)]
pub(crate) struct Arguments {
    pub(super) path: String,
    line: Option<usize>,
}

pub(super) fn run(arguments: &Arguments, workspace: &Workspace) -> Result<String, String> {
    let path = Path::new(&arguments.path);
    let text = contents(path, workspace).map_err(|error| cannot_read(path, error))?;
    let first = arguments.line.unwrap_or(1).max(1);
    let mut page = String::new();
    for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
        if !page.is_empty() && page.len() + line.len() > MAX_OUTPUT_BYTES {
            let _ = write!(page, "[More follows from line {number}.]");
            break;
        }
        let _ = writeln!(page, "{number}\t{}", clipped(line, MAX_OUTPUT_BYTES));
    }
    if page.is_empty() {
        page = format!("[It has {} lines.]", text.lines().count());
    }
    Ok(page)
}

fn contents(path: &Path, workspace: &Workspace) -> Result<String, AccessError> {
    let file = workspace.open(&workspace.resolve(path)?)?;
    if file.metadata()?.is_dir() {
        Ok(workspace::read_names(file)?.join("\n"))
    } else {
        workspace::read_text(file, MAX_FILE_BYTES)
    }
}
