//! `firstout tune`.

use std::process::ExitCode;

use firstout_bench::TunePlan;
use firstout_results::Protocol;

use crate::measuring::Options;

/// Measure which known remedies shorten an agent's wait, and print the setup to paste
#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstout tune gemini
  firstout tune qwen --only compile-cache --only no-relaunch

It takes a few minutes, and changes none of your files. With the same --out, an interrupted run resumes.")]
pub(crate) struct Args {
    /// A preset, PRESET=EXECUTABLE, or a .toml file
    target: String,
    /// Try this remedy, and none that is not named. `firstout targets NAME` shows them; `warm` is one too
    #[arg(long, value_name = "REMEDY")]
    only: Vec<String>,
    /// The most pairs for each comparison. It stops sooner once it is decided, which takes at least 8
    #[arg(long, value_name = "N", default_value = "20", value_parser = clap::builder::RangedU64ValueParser::<usize>::from(8..=100))]
    pairs: usize,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    let plan = TunePlan::new(&args.target, &args.only, Protocol::new(0, args.options.timeouts()), args.pairs);
    args.options.job("tune").resuming(TunePlan::can_resume).run(plan, |bench, plan, folder| bench.tune(&plan, folder))
}
