//! `firstout from-env`.

use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;

use firstout_bench::{BenchError, Comparison, ResolvedTarget};
use firstout_results::{Arms, Protocol, Timeouts};
use firstout_targets::Preset;

use crate::console;
use crate::measuring::Options;

const OPT_IN: &str = "QWEN_FIRST_OUTPUT_BENCHMARK";
const SINGLE: &str = "BENCHMARK_CLI_PATH";
const CONTROL: &str = "BENCHMARK_CONTROL_CLI_PATH";
const CANDIDATE: &str = "BENCHMARK_CANDIDATE_CLI_PATH";
const DWELL: &str = "BENCHMARK_POST_SESSION_DWELL_MS";
const PAIRS: &str = "BENCHMARK_MEASURED_PAIRS";
const FOLDER: &str = ".qwen/investigations/daemon-first-output-benchmark";

/// Run baseline or compare as Qwen Code's BENCHMARK_* variables say
#[derive(clap::Args)]
#[command(after_help = "Variables:
  QWEN_FIRST_OUTPUT_BENCHMARK=1     required
  BENCHMARK_CLI_PATH                a baseline of this build
  BENCHMARK_CONTROL_CLI_PATH and BENCHMARK_CANDIDATE_CLI_PATH
                                    or a comparison of these two
  BENCHMARK_POST_SESSION_DWELL_MS   0, 100 or 500 (comparison only)
  BENCHMARK_MEASURED_PAIRS          30, or 10 at a dwell of 500 (comparison only)

Results go below .qwen/investigations/daemon-first-output-benchmark/.

Example:
  QWEN_FIRST_OUTPUT_BENCHMARK=1 BENCHMARK_CLI_PATH=./dist/cli.js firstout from-env")]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,
}

enum Plan {
    Baseline(Box<ResolvedTarget>),
    Comparison(Box<Comparison>),
}

pub(crate) fn run(Args { options }: &Args) -> ExitCode {
    if variable(OPT_IN).is_none_or(|value| value != "1") {
        return console::answer(Err(format!("the benchmark is disabled. Set {OPT_IN}=1 to run it")));
    }
    let name = if variable(SINGLE).is_some() { "baseline" } else { "compare" };
    options.job(name).inside(Path::new(FOLDER)).run(plan(options.timeouts()), |bench, plan, folder| match plan {
        Plan::Baseline(target) => bench.baseline(&target, options.timeouts(), folder),
        Plan::Comparison(comparison) => bench.compare(&comparison, folder),
    })
}

fn plan(timeouts: Timeouts) -> Result<Plan, BenchError> {
    let load =
        |path: String| ResolvedTarget::load(&format!("{}={}", Preset::FROM_ENV, Path::new(".").join(path).display()));
    match [SINGLE, CONTROL, CANDIDATE].map(variable) {
        [Some(_), None, None] if variable(DWELL).or(variable(PAIRS)).is_some() => {
            Err(BenchError::Plan(format!("{DWELL} and {PAIRS} are for a comparison only. Unset them, or {SINGLE}")))
        }
        [Some(path), None, None] => Ok(Plan::Baseline(load(path)?.into())),
        [None, Some(control), Some(candidate)] => {
            let (dwell, pairs) = (one_of(DWELL, &["0", "100", "500"])?, one_of(PAIRS, &["10", "30"])?);
            let arms = Arms { control: load(control)?, candidate: load(candidate)? };
            Ok(Plan::Comparison(Comparison::formal(arms, Protocol::new(dwell.unwrap_or(0), timeouts), pairs)?.into()))
        }
        _ => Err(BenchError::Plan(format!("set either {SINGLE} alone, or both {CONTROL} and {CANDIDATE}"))),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

fn one_of<T: FromStr>(name: &str, allowed: &[&str]) -> Result<Option<T>, BenchError> {
    match variable(name) {
        Some(value) if !allowed.contains(&value.as_str()) => {
            Err(BenchError::Plan(format!("{name} must be exactly one of {}", allowed.join(", "))))
        }
        value => Ok(value.and_then(|value| value.parse().ok())),
    }
}
