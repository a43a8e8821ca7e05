//! `firstout rss`.

use std::process::ExitCode;

use firstout_bench::RssPlan;
use firstout_results::modes::Rss;

use crate::measuring::{Options, TwoTargets, count};

/// With fewer, an interval would be too narrow to mean 95%.
const MIN_PAIRS: u64 = 6;

/// Compare idle memory at 1, 4 and 16 sessions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  firstout rss qwen-serve=./base/cli.js qwen-serve=./branch/cli.js")]
pub(crate) struct Args {
    #[command(flatten)]
    targets: TwoTargets,
    /// Measured pairs, at least 6, after one warm-up pair
    #[arg(long, value_name = "N", default_value_t = Rss::DEFAULT_PAIRS, value_parser = count().range(MIN_PAIRS..))]
    pairs: usize,
    #[command(flatten)]
    settle: Settle,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Settle {
    /// How long memory must hold still before it is read
    #[arg(long = "settle", value_name = "MS", default_value = "2000", value_parser = clap::value_parser!(u64).range(10..=60_000))]
    pub(super) ms: u64,
}

pub(crate) fn run(Args { targets, pairs, settle, options }: &Args) -> ExitCode {
    let plan = targets.load().and_then(|arms| RssPlan::new(arms, options.timeouts(), *pairs, settle.ms));
    options.job("rss").run(plan, |bench, plan, folder| bench.rss(&plan, folder))
}
