//! The command line: one module a subcommand.

pub(crate) mod agent;
mod serve;
mod warm;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Measures, explains and removes the wait before a coding agent's first output.
#[derive(Parser)]
#[command(name = "firstout", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Warm(warm::Args),
    Agent(agent::Args),
}

impl Cli {
    pub(crate) fn run(self) -> ExitCode {
        match self.command {
            Command::Serve(args) => serve::run(args),
            Command::Warm(args) => warm::run(args),
            Command::Agent(args) => agent::run(&args),
        }
    }
}
