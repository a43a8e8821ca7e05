//! `firstout tune`.

mod undo;

use std::process::ExitCode;

use firstout_bench::{BenchError, TuneMinePlan, TunePlan, UserSetup};
use firstout_results::Protocol;

use crate::console;
use crate::measuring::Options;

/// Try the known remedies, and print or apply those that help
#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstout tune gemini --mine
  firstout tune gemini --mine --apply
  firstout tune gemini --undo
  firstout tune qwen --only compile-cache --only no-relaunch

It takes a few minutes. Only --apply and --undo change your files.
Without --mine, an interrupted run resumes when it is given the same --out.")]
pub(crate) struct Args {
    /// A preset, PRESET@VERSION, PRESET=EXECUTABLE, or a .toml file
    target: String,
    /// Try the remedies on your own settings, in this folder, `firstout mcp` first. Your servers and start hooks run
    #[arg(long)]
    mine: bool,
    /// Make the advised edits in your settings, and show the diff
    #[arg(long, requires = "mine")]
    apply: bool,
    /// Take out the edits of --apply, and keep any other change
    #[arg(long, conflicts_with_all = ["apply", "only", "pairs", "out", "json"])]
    undo: bool,
    /// Try this remedy, and none that is not named. `firstout targets NAME` shows them; also warm, or with --mine:
    /// mcp, background-hooks and no-start-hooks
    #[arg(long, value_name = "REMEDY")]
    only: Vec<String>,
    /// The most pairs for each comparison. It stops sooner once it is decided, which takes at least 8
    #[arg(long, value_name = "N", default_value = "20", conflicts_with = "mine", value_parser = clap::builder::RangedU64ValueParser::<usize>::from(8..=100))]
    pairs: usize,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    let (job, protocol) = (args.options.job("tune"), Protocol::new(0, args.options.timeouts()));
    if args.undo {
        undo::run(&args.target)
    } else if args.mine {
        job.on_users_setup().run(plan_mine(args, protocol), |bench, plan, folder| {
            plan.announcement().inspect(|announcement| console::say(announcement));
            bench.tune_mine(&plan, folder)
        })
    } else {
        let plan = TunePlan::new(&args.target, &args.only, protocol, args.pairs);
        job.resuming(TunePlan::can_resume).run(plan, |bench, plan, folder| bench.tune(&plan, folder))
    }
}

fn plan_mine(args: &Args, protocol: Protocol) -> Result<TuneMinePlan, BenchError> {
    let user = UserSetup::read(&args.target, args.options.host_network)?;
    let journal = args.apply.then(|| undo::journal(&args.target, user.surroundings())).transpose()?;
    TuneMinePlan::new(user, &args.only, protocol, journal)
}
