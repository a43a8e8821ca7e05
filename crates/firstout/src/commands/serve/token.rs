//! Finds the bearer token that the user gave, and keeps it out of the agent's sight.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use firstout_serve::Token;

use super::Args;

/// In order of precedence.
const TOKEN_VARIABLES: [&str; 2] = ["FIRSTOUT_SERVER_TOKEN", "QWEN_SERVER_TOKEN"];

pub(super) fn given(args: &Args) -> Result<Option<Token>, String> {
    let variable = |name| Some((name, std::env::var_os(name)?.to_string_lossy().into_owned()));
    let found = if args.token_stdin {
        // A terminal, or a parent that keeps the pipe, ends the line and not the input.
        let mut lines = io::stdin().lock().take(2 * Token::MAX_BYTES as u64).lines();
        let is_blank = |line: &String| line.trim_start_matches('\u{FEFF}').trim().is_empty();
        let text = lines.find(|line| !line.as_ref().is_ok_and(is_blank)).unwrap_or_else(|| Ok(String::new()));
        Some(("--token-stdin", text.map_err(|error| format!("--token-stdin: {error}"))?))
    } else {
        args.token.clone().map(|text| ("--token", text)).or_else(|| TOKEN_VARIABLES.into_iter().find_map(variable))
    };
    found.map(|(source, text)| Token::new(&text).map_err(|error| format!("{source}: {error}"))).transpose()
}

/// Replaces this process with one that has the token on stdin only. Returns if it is nowhere else already.
///
/// Clearing the agent's environment is not enough: `ps` shows it the arguments and environment of its ancestors.
pub(super) fn conceal(token: &Token, args: &Args) -> io::Result<()> {
    let is_source = |name: &OsString| TOKEN_VARIABLES.iter().any(|variable| name == variable);
    let (withheld, kept): (Vec<_>, Vec<_>) =
        std::env::vars_os().partition(|(name, value)| is_source(name) || token.is_in(value));
    if withheld.is_empty() && args.token.is_none() {
        return Ok(());
    }
    for (name, _) in withheld.iter().filter(|(name, _)| !is_source(name)) {
        let _ =
            writeln!(io::stderr(), "firstout serve: the agent does not get {}, which holds the token", name.display());
    }

    let mut command = Command::new(std::env::current_exe()?);
    let mut words = std::env::args_os();
    command.arg0(words.next().unwrap_or_default());
    while let Some(word) = words.next().filter(|word| word != "--") {
        if word == "--token" {
            words.next();
        } else if word != "--token-stdin" && !word.as_encoded_bytes().starts_with(b"--token=") {
            command.arg(word);
        }
    }
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(token.expose().as_bytes())?;
    drop(writer);
    Err(command.args(["--token-stdin", "--"]).args(words).env_clear().envs(kept).stdin(reader).exec())
}
