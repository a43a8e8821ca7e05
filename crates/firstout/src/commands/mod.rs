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
mod shim;
mod targets;
mod tune;
mod warm;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Measures, explains and removes the wait before a coding agent's first output.
#[derive(Parser)]
#[command(name = "firstout", version)]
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

/// Every command by the job that it is for, the everyday ones first.
const JOBS: [(&str, &[&str]); 5] = [
    ("Make my agent start faster", &["profile", "tune", "mcp", "warm"]),
    ("Keep my agent from getting slower", &["measure", "compare", "report"]),
    ("Put an agent behind an API", &["serve", "agent"]),
    ("Run Qwen Code's release checks", &["gate", "baseline", "rss", "from-env"]),
    ("Look things up", &["targets", "releases", "completions"]),
];
const FIRST_STEP: &str = "Start in your project, with claude, codex, gemini, opencode or qwen:\n  \
                          firstout profile gemini --mine\n\nFor one command's options: firstout COMMAND --help";

/// clap lists all commands under one heading.
fn overview(cli: &clap::Command) -> String {
    let line = |name: &&str| {
        let about = cli.find_subcommand(name).and_then(clap::Command::get_about).expect("a command with help");
        format!("  {name:<12} {about}\n")
    };
    let jobs = JOBS.map(|(job, names)| format!("{job}:\n{}", names.iter().map(line).collect::<String>()));
    format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}\nOptions:\n{{options}}\n\n{FIRST_STEP}", jobs.join("\n"))
}

impl Cli {
    pub(crate) fn read() -> Result<Self, clap::Error> {
        let cli = Self::command();
        let overview = overview(&cli);
        Self::from_arg_matches(&cli.help_template(overview).try_get_matches()?)
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_under_one_job() {
        let cli = Cli::command();
        let mut names: Vec<_> = cli.get_subcommands().map(clap::Command::get_name).collect();
        let mut listed: Vec<_> = JOBS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        names.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, names);
    }
}
