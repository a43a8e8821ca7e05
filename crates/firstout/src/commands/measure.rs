//! `firstout measure`.

use std::process::ExitCode;

use firstout_bench::{Bench, BenchError, RangePlan, ResolvedTarget, SurveyPlan};
use firstout_targets::{PRESETS, Release, Settings, TargetError, Transport};

use super::mine;
use crate::measuring::{MAX_DWELL_MS, Options, State, count};

const RUNS: usize = 5;
/// A range needs fewer, since they only draw its chart and say where to measure closely.
const RUNS_OF_A_RANGE: usize = 3;

/// Say how long agents take to their first output, and in which stage
#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstout measure
  firstout measure qwen gemini --runs 10
  firstout measure claude --mine
  firstout measure qwen@0.21.2..0.24.4
  firstout measure qwen=./dist/cli.js mine.toml")]
pub(crate) struct Args {
    /// A preset, PRESET@VERSION, PRESET=EXECUTABLE, or a .toml file. Or PRESET@FROM..TO alone, to find the releases in
    /// which a stage stepped [default: builtin, and every supported agent on PATH]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Starts of each target, after one that is not counted; at most 1000 [default: 5, or 3 for a range]
    #[arg(long, value_name = "N", value_parser = count())]
    runs: Option<usize>,
    /// Idle time between a ready session and its prompt
    #[arg(long, value_name = "MS", default_value = "0", value_parser = clap::value_parser!(u64).range(..=MAX_DWELL_MS))]
    dwell: u64,
    /// Sessions in each process, one after the other [default: 2, or 1 for a range]
    #[arg(long, value_name = "1|2", value_parser = clap::value_parser!(u8).range(1..=2))]
    sessions: Option<u8>,
    /// Measure one agent with your own settings, in this folder, and say what each server and hook costs
    #[arg(long, conflicts_with = "first_launch")]
    mine: bool,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    if args.mine {
        let (protocol, threads) = (args.state.protocol(args.dwell, &args.options), args.sessions.unwrap_or(2).into());
        let request =
            mine::Request { command: "measure", targets: &args.targets, protocol, threads, repeats: args.runs };
        return mine::run(request, &args.options);
    }
    let job = args.options.job("measure");
    let code = match range_plan(args).transpose() {
        Some(plan) => job.run(plan, Bench::range),
        None => job.run(plan(args), Bench::survey),
    };
    if code == ExitCode::SUCCESS {
        mine::mention_own_settings(&args.targets);
    }
    code
}

/// `None` unless the only target is a range.
fn range_plan(args: &Args) -> Result<Option<RangePlan>, BenchError> {
    let [target] = &args.targets[..] else { return Ok(None) };
    let Some(releases) = Release::range(target)? else { return Ok(None) };
    if args.sessions == Some(2) {
        return Err(BenchError::Plan("a range measures only the first session. Leave out --sessions".into()));
    }
    let protocol = args.state.protocol(args.dwell, &args.options);
    RangePlan::install(&releases, protocol, args.runs.unwrap_or(RUNS_OF_A_RANGE)).map(Some)
}

fn plan(args: &Args) -> Result<SurveyPlan, BenchError> {
    let mut plan = SurveyPlan {
        targets: args.targets.iter().map(|target| ResolvedTarget::load(target)).collect::<Result<_, _>>()?,
        not_found: Vec::new(),
        protocol: args.state.protocol(args.dwell, &args.options),
        runs: args.runs.unwrap_or(RUNS),
        sessions: args.sessions.unwrap_or(2).into(),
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
