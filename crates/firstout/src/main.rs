//! Flags, progress and exit codes. The work is done by the library crates.

mod commands;
mod console;
mod measuring;
mod otlp;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::agent::start_profile();
    firstout_process::run_if_helper().unwrap_or_else(|| commands::Cli::parse().run())
}
