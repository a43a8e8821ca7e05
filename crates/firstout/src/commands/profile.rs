//! `firstout profile`.

use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use firstout_bench::ResolvedTarget;
use firstout_results::{Artifact, Body, Transport};

use super::mine;
use crate::console;
use crate::measuring::{Options, State};
use crate::otlp::{self, InitializeSpan};

/// Show where the wait goes: a waterfall of processes, stages and the agent's own startup profile
///
/// It also writes trace.json, which ui.perfetto.dev opens. With OTEL_EXPORTER_OTLP_ENDPOINT set, it exports the
/// channel.initialize span after measuring.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  firstout profile qwen")]
#[expect(clippy::doc_markdown, reason = "this is the text of --help")]
pub(crate) struct Args {
    /// A preset, PRESET=EXECUTABLE, or a .toml file
    target: String,
    /// Use your own settings, in this folder, and say what each server and hook costs
    #[arg(long, conflicts_with = "first_launch")]
    mine: bool,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(Args { target, mine, state, options }: &Args) -> ExitCode {
    if *mine {
        let (targets, protocol) = (std::slice::from_ref(target), state.protocol(0, options));
        return mine::run(mine::Request { command: "profile", targets, protocol, threads: 2, repeats: None }, options);
    }
    let mut span = None;
    let code = options.job("profile").run(ResolvedTarget::load(target), |bench, target, folder| {
        bench.profile(&target, &state.protocol(0, options), folder).inspect(|artifact| span = initialize_span(artifact))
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
