//! The command line: one module a subcommand.

pub(crate) mod agent;
mod baseline;
mod compare;
mod completions;
mod from_env;
mod gate;
mod mcp;
mod measure;
mod mine;
mod profile;
mod releases;
mod report;
mod rss;
mod serve;
mod targets;
mod tune;
mod warm;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Measures, explains and removes the wait before a coding agent's first output.
#[derive(Parser)]
#[command(name = "firstout", version, after_help = "Start with:\n  firstout measure")]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Measure(measure::Args),
    Baseline(baseline::Args),
    Compare(compare::Args),
    Rss(rss::Args),
    Gate(gate::Args),
    FromEnv(from_env::Args),
    Profile(profile::Args),
    Tune(tune::Args),
    Report(report::Args),
    Targets(targets::Args),
    Releases(releases::Args),
    Serve(serve::Args),
    Warm(warm::Args),
    Mcp(mcp::Args),
    Agent(agent::Args),
    Completions(completions::Args),
}

impl Cli {
    pub(crate) fn run(self) -> ExitCode {
        firstout_targets::report_installs_to(crate::console::say);
        match self.command {
            Command::Measure(args) => measure::run(&args),
            Command::Baseline(args) => baseline::run(&args),
            Command::Compare(args) => compare::run(&args),
            Command::Rss(args) => rss::run(&args),
            Command::Gate(args) => gate::run(&args),
            Command::FromEnv(args) => from_env::run(&args),
            Command::Profile(args) => profile::run(&args),
            Command::Tune(args) => tune::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Targets(args) => targets::run(&args),
            Command::Releases(args) => releases::run(&args),
            Command::Completions(args) => completions::run(&args),
            Command::Serve(args) => serve::run(args),
            Command::Warm(args) => warm::run(args),
            Command::Mcp(args) => mcp::run(args),
            Command::Agent(args) => agent::run(&args),
        }
    }
}
