//! `firstout baseline`.

use std::process::ExitCode;

use firstout_bench::ResolvedTarget;

use crate::measuring::Options;

/// Say whether loading the model's client early could pay
///
/// It starts 50 processes, and compares the first session of each with its second.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  firstout baseline qwen-serve")]
pub(crate) struct Args {
    /// A preset, PRESET@VERSION, PRESET=EXECUTABLE, or a .toml file
    target: String,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(Args { target, options }: &Args) -> ExitCode {
    let job = options.job("baseline");
    job.run(ResolvedTarget::load(target), |bench, target, folder| bench.baseline(&target, options.timeouts(), folder))
}
