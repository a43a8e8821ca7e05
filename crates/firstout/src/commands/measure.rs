//! `firstout measure`.

use std::process::ExitCode;

use firstout_bench::{Bench, BenchError, ResolvedTarget, SurveyPlan};
use firstout_targets::{PRESETS, Settings, TargetError, Transport};

use crate::measuring::{MAX_DWELL_MS, Options, State, count};

/// Say how long targets take to their first output, and in which stage
#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstout measure
  firstout measure qwen gemini --runs 10
  firstout measure qwen=./dist/cli.js mine.toml")]
pub(crate) struct Args {
    /// A preset, PRESET@VERSION, PRESET=EXECUTABLE, or a .toml file [default: builtin, and every supported agent on PATH]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Measured processes for each target, after one warm-up
    #[arg(long, value_name = "N", default_value = "5", value_parser = count())]
    runs: usize,
    /// Idle time between a ready session and its prompt
    #[arg(long, value_name = "MS", default_value = "0", value_parser = clap::value_parser!(u64).range(..=MAX_DWELL_MS))]
    dwell: u64,
    /// Sessions in each process: a cold one, and then a warm one
    #[arg(long, value_name = "1|2", default_value = "2", value_parser = clap::value_parser!(u8).range(1..=2))]
    sessions: u8,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    args.options.job("measure").run(plan(args), Bench::survey)
}

fn plan(args: &Args) -> Result<SurveyPlan, BenchError> {
    let mut plan = SurveyPlan {
        targets: args.targets.iter().map(|target| ResolvedTarget::load(target)).collect::<Result<_, _>>()?,
        not_found: Vec::new(),
        protocol: args.state.protocol(args.dwell, &args.options),
        runs: args.runs,
        sessions: args.sessions.into(),
    };
    if args.targets.is_empty() {
        let is_agent = |name: &&str| Settings::read(name).is_ok_and(|settings| settings.transport == Transport::Stdio);
        for name in PRESETS.iter().map(|preset| preset.name).filter(is_agent) {
            match ResolvedTarget::load(name) {
                Err(BenchError::Target(TargetError::NotOnPath { .. })) => plan.not_found.push(name.into()),
                loaded => plan.targets.push(loaded?),
            }
        }
    }
    Ok(plan)
}
