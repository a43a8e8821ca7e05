//! Flags, progress and exit codes. The work is done by the library crates.

mod commands;
mod console;
mod measuring;
mod otlp;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::agent::start_profile();
    firstout_process::use_built_in_name_services();
    firstout_process::run_if_helper().unwrap_or_else(|| match commands::Cli::read() {
        Ok(cli) => cli.run(),
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        // Left to itself, clap reports success for help that it could not write.
        Err(help) => console::exit_code_of(help.print()),
    })
}
