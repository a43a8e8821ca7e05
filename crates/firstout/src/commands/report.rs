//! `firstout report`.

use std::path::PathBuf;
use std::process::ExitCode;

use firstout_report as report;

use crate::console;

/// Print a stored result again, in any format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  firstout report out/result.json --format markdown >> \"$GITHUB_STEP_SUMMARY\"")]
pub(crate) struct Args {
    /// A result.json, or the folder that holds one
    result: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Html,
    /// The Bencher Metric Format
    Bencher,
}

pub(crate) fn run(Args { result, format }: &Args) -> ExitCode {
    let artifact = firstout_bench::read_artifact(result).map_err(|error| error.to_string());
    console::answer(artifact.and_then(|artifact| match format {
        Format::Text => Ok(report::text(&artifact, console::terminal(), report::Audience::Anyone)),
        Format::Markdown => Ok(report::markdown(&artifact)),
        Format::Html => Ok(report::html(&artifact)),
        Format::Bencher => report::bencher(&artifact).map_err(String::from),
    }))
}
