//! `firstout compare`.

use std::process::ExitCode;
use std::time::Duration;

use firstout_bench::{Comparison, Exploring};
use firstout_results::modes::Budget;
use firstout_results::{Metric, Protocol};

use crate::measuring::{MAX_DWELL_MS, Options, State, TwoTargets, count, timeout_ms};

const EXPLORED_PAIRS: usize = 100;
/// With loading the targets and writing the report, a run stays under five minutes.
const TIME_LIMIT_MS: u64 = 285_000;

/// Say whether a new build is slower than an old one, by how much, and where
#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstout compare qwen=./base/cli-entry.js qwen=./branch/cli-entry.js
  firstout compare old.toml new.toml --budget 2%
  firstout compare builtin builtin
  firstout compare qwen-serve=./base/cli.js qwen-serve=./branch/cli.js --formal --dwell 100")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Args {
    #[command(flatten)]
    targets: TwoTargets,
    /// How much longer the wait may get, such as 2% or 30ms. Exits with 1 if it is exceeded, 0 if not, 4 if undecided
    #[arg(long, value_name = "2%|30ms")]
    budget: Option<Budget>,
    /// Stop by then at the latest [default: 285, or none with --pairs]
    #[arg(long, value_name = "SECONDS", value_parser = timeout_ms)]
    time_limit: Option<u64>,
    /// The most pairs of each kind [default: 100]. With --formal: 30, or 10 at a dwell of 500
    #[arg(long, value_name = "N", value_parser = count())]
    pairs: Option<usize>,
    /// Idle time between a ready session and its prompt. With --formal: 0, 100 or 500
    #[arg(long, value_name = "MS", default_value = "0", value_parser = clap::value_parser!(u64).range(..=MAX_DWELL_MS))]
    dwell: u64,
    /// Never run both targets at once, as for an agent that takes a lock outside its home
    #[arg(long)]
    wait_only: bool,
    /// Decide on another metric than the whole wait. Implies --wait-only
    #[arg(long, value_name = "NAME")]
    metric: Option<Metric>,
    /// End with the verdict. By default a regression is then profiled, outside the time limit, to name its functions
    #[arg(long)]
    no_profile: bool,
    #[command(flatten)]
    state: State,
    /// Take pairs until the answer is known. This is the default
    #[arg(long)]
    explore: bool,
    /// Follow the fixed plan of Qwen Code's benchmark design: 30 pairs, fresh folders, and a warmed compile cache
    #[arg(long, conflicts_with_all = ["explore", "budget", "time_limit", "wait_only", "metric", "first_launch"])]
    formal: bool,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    let plan = args.targets.load().and_then(|arms| {
        if args.formal {
            return Comparison::formal(arms, Protocol::new(args.dwell, args.options.timeouts()), args.pairs);
        }
        let exploring = Exploring {
            metric: args.metric.unwrap_or(Metric::PRIMARY),
            wait_only: args.wait_only,
            budget: args.budget,
            time_limit: args.time_limit.or(args.pairs.is_none().then_some(TIME_LIMIT_MS)).map(Duration::from_millis),
        };
        let protocol = args.state.protocol(args.dwell, &args.options);
        Comparison::exploratory(arms, protocol, args.pairs.unwrap_or(EXPLORED_PAIRS), exploring)
    });
    let plan = plan.map(|plan| plan.profiling_a_regression(!args.no_profile));
    args.options.job("compare").run(plan, |bench, plan, folder| bench.compare(&plan, folder))
}
