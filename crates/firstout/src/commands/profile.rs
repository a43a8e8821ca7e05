//! `firstout profile`.

use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use firstout_bench::{ProfilePlan, ResolvedTarget};
use firstout_results::{Arms, Artifact, Body, Transport};

use super::mine;
use crate::console;
use crate::measuring::{Options, State};
use crate::otlp::{self, InitializeSpan};

/// The stacks of every start stay in memory.
const MAX_RUNS: u64 = 100;

/// Say what the wait goes to: your servers and hooks, or the agent's functions
///
/// With a second build, it names what has become slower. The report has a timeline of processes and flame graphs. It also writes profile.speedscope.json for speedscope.app,
/// and trace.json for ui.perfetto.dev. With OTEL_EXPORTER_OTLP_ENDPOINT set, it exports the
/// channel.initialize span after measuring.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  firstout profile gemini --mine\n  firstout profile qwen\n  firstout profile qwen=./base/cli-entry.js qwen=./branch/cli-entry.js"
)]
#[expect(clippy::doc_markdown, reason = "this is the text of --help")]
pub(crate) struct Args {
    /// A preset, PRESET@VERSION, PRESET=EXECUTABLE, or a .toml file
    target: String,
    /// Use your own settings, in this folder, and say what each server and hook costs
    #[arg(long, conflicts_with_all = ["first_launch", "candidate"])]
    mine: bool,
    /// A second build, to name what is new or slower in it than in TARGET
    candidate: Option<String>,
    /// Starts of each target under profilers [default: 3, or 7 with a candidate]. With --mine, the most of each kind
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::from(1..=MAX_RUNS))]
    runs: Option<usize>,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(Args { target, mine, candidate, runs, state, options }: &Args) -> ExitCode {
    if *mine {
        let (targets, protocol) = (std::slice::from_ref(target), state.protocol(0, options));
        return mine::run(mine::Request { command: "profile", targets, protocol, threads: 2, repeats: *runs }, options);
    }
    let mut span = None;
    let protocol = state.protocol(0, options);
    let plan = ResolvedTarget::load(target).and_then(|target| match candidate {
        None => Ok(ProfilePlan::one(target, protocol, *runs)),
        Some(candidate) => {
            ProfilePlan::two(Arms { control: target, candidate: ResolvedTarget::load(candidate)? }, protocol, *runs)
        }
    });
    let code = options.job("profile").run(plan, |bench, plan, folder| {
        bench.profile(&plan, folder).inspect(|artifact| span = initialize_span(artifact))
    });
    if let Some(Err(error)) = span.map(otlp::export) {
        console::say(&format!("Warning: cannot export the startup span: {error}"));
    }
    code
}

/// `None` for a daemon, whose `initialize` happens out of sight.
fn initialize_span(artifact: &Artifact) -> Option<InitializeSpan> {
    let Body::Profile(profiled) = &artifact.body else { return None };
    let (run, timeline) = profiled.shown().filter(|(run, _)| run.transport == Transport::Stdio)?;
    let duration = |ms: f64| Duration::from_secs_f64(ms / 1e3);
    let (start, answered) = (UNIX_EPOCH + duration(timeline.spawned_at_epoch_ms), run.timestamps.daemon_ready);
    Some(InitializeSpan {
        start,
        end: start + duration(answered.unwrap_or(timeline.sampling.ended)),
        profile: timeline.own_profile(),
        timeout: Duration::from_millis(profiled.config.protocol.timeouts_ms.boot),
        error: run.failure.as_ref().filter(|_| answered.is_none()).map(|failure| failure.code.to_string()),
        labels: Vec::new(),
    })
}
