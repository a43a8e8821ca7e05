//! `firstout gate`.

use std::path::PathBuf;
use std::process::ExitCode;

use firstout_bench::{GatePlan, RealAccess};

use super::rss::Settle;
use crate::console;
use crate::measuring::{Options, TwoTargets};

/// Run all the checks for a change that loads the model's client early
#[derive(clap::Args)]
#[command(after_help = "Example:
  firstout gate qwen-serve=./base/cli.js qwen-serve=./branch/cli.js --provider provider.toml --out gate

The same command resumes an interrupted run from its finished experiments.")]
pub(crate) struct Args {
    #[command(flatten)]
    targets: TwoTargets,
    /// A TOML file that names a real model server for the last check, which cannot pass without one
    #[arg(long, value_name = "FILE")]
    provider: Option<PathBuf>,
    #[command(flatten)]
    settle: Settle,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(Args { targets, provider, settle, options }: &Args) -> ExitCode {
    let real = provider.as_deref().map(RealAccess::read).transpose();
    let plan = real.and_then(|real| GatePlan::new(targets.load()?, options.timeouts(), settle.ms, real));
    options.job("gate").resuming(GatePlan::can_resume).run(plan, |bench, plan, folder| {
        if let Some(requests) = plan.paid_requests() {
            console::say(&format!(
                "If every other gate passes, this makes {requests} paid requests to the real Provider, \
                 plus any side requests and tool calls of the agents."
            ));
        }
        bench.gate(&plan, folder)
    })
}
