//! Says why a program cannot be run, where the kernel's error would mislead.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};

/// The kernel reads no more of a script's first line.
const FIRST_LINE_BYTES: u64 = 256;

/// Fails for a script whose interpreter would be looked for, or be told an option, with a carriage return in it.
pub fn check_line_endings(program: impl AsRef<OsStr>) -> io::Result<()> {
    let mut start = Vec::new();
    // Running it will report a program that is missing or cannot be read.
    let _ = which::which(program).map(|path| File::open(path)?.take(FIRST_LINE_BYTES).read_to_end(&mut start));
    if has_fatal_carriage_return(&String::from_utf8_lossy(&start)) {
        return Err(io::Error::other("its lines end in CRLF, as on Windows. Save it with LF line endings"));
    }
    Ok(())
}

/// `env -S`, perl and others take a carriage return after their options for a space.
fn has_fatal_carriage_return(start: &str) -> bool {
    let line = start.strip_prefix("#!").and_then(|rest| rest.split('\n').next()?.strip_suffix('\r'));
    match line.unwrap_or_default().split_whitespace().collect::<Vec<_>>()[..] {
        [] => false,
        [_] => true,
        [interpreter, word, ..] => {
            interpreter.ends_with("sh") || (interpreter.ends_with("/env") && !word.starts_with('-'))
        }
    }
}

/// For the error of starting `program`. The kernel reports a missing interpreter as a missing file.
pub fn cannot_run(program: impl AsRef<OsStr>, error: &io::Error) -> String {
    let or_interpreter =
        if error.kind() == io::ErrorKind::NotFound { ", or the interpreter in its first line" } else { "" };
    format!("cannot run {}{or_interpreter}: {error}", program.as_ref().display())
}

#[test]
fn only_a_first_line_that_cannot_work_is_refused() {
    for line in ["#!/bin/sh", "#! /bin/bash -e", "#!/usr/bin/env node", "#!/usr/bin/python3"] {
        assert!(has_fatal_carriage_return(&format!("{line}\r\nx\r\n")), "{line}");
        assert!(!has_fatal_carriage_return(&format!("{line}\nx\r\n")), "{line}");
    }
    for line in ["#!/usr/bin/env -S node --x", "#!/usr/bin/perl -w", "\x7fELF"] {
        assert!(!has_fatal_carriage_return(&format!("{line}\r\n")), "{line}");
    }
}
