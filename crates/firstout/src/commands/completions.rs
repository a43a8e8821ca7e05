//! `firstout completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::console;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  firstout completions bash > ~/.local/share/bash-completion/completions/firstout")]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(Args { shell }: &Args) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut super::Cli::command(), "firstout", &mut script);
    console::answer(String::from_utf8(script))
}
