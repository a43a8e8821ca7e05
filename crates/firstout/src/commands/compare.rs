//! `firstout compare`.

use std::process::ExitCode;

use firstout_bench::Comparison;
use firstout_results::{Metric, Protocol};

use crate::measuring::{MAX_DWELL_MS, Options, TwoTargets, count};

const EXPLORED_PAIRS: usize = 100;

/// Say whether a candidate is faster than its control, and in which stage
#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstout compare qwen=./base/cli.js qwen=./branch/cli.js --dwell 100
  firstout compare old.toml new.toml --explore --metric promptToProviderRequestArrivalMs
  firstout compare builtin builtin --explore")]
pub(crate) struct Args {
    #[command(flatten)]
    targets: TwoTargets,
    /// Idle time between a ready session and its prompt: 0, 100 or 500, or any with --explore
    #[arg(long, value_name = "MS", default_value = "0", value_parser = clap::value_parser!(u64).range(..=MAX_DWELL_MS))]
    dwell: u64,
    /// 30, or 10 at a dwell of 500. With --explore, the most to take (default 100)
    #[arg(long, value_name = "N", value_parser = count())]
    pairs: Option<usize>,
    /// Stop as soon as the primary metric is decided. Allows identical targets, and feeds no gate
    #[arg(long)]
    explore: bool,
    /// The primary metric of --explore [default: processToFirstModelOutputMs]
    #[arg(long, value_name = "NAME", requires = "explore")]
    metric: Option<Metric>,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    let protocol = Protocol::new(args.dwell, args.options.timeouts());
    let plan = args.targets.load().and_then(|arms| {
        if args.explore {
            let (pairs, metric) = (args.pairs.unwrap_or(EXPLORED_PAIRS), args.metric.unwrap_or(Metric::PRIMARY));
            Comparison::exploratory(arms, protocol, pairs, metric)
        } else {
            Comparison::formal(arms, protocol, args.pairs)
        }
    });
    args.options.job("compare").run(plan, |bench, plan, folder| bench.compare(&plan, folder))
}
