//! `firstout agent`.

use std::process::ExitCode;

use firstout_agent::Preparation;
use firstout_profile::{Collector, Phase};

static STARTUP: Collector = Collector::new();

/// Run the built-in ACP agent, which answers questions about a repository
///
/// It speaks ACP on standard input and output, so an editor or `firstout serve` starts it. It can read and search the
/// session's directory, and nothing else.
#[derive(clap::Args)]
#[command(after_help = "\
Environment:
  OPENAI_BASE_URL  Any OpenAI-compatible endpoint [default: https://api.openai.com/v1]
  OPENAI_API_KEY   Its key, if it needs one
  OPENAI_MODEL     The model, if it offers several

Example:
  OPENAI_BASE_URL=http://127.0.0.1:8080/v1 acpx --agent 'firstout agent' exec 'What is here?'")]
pub(crate) struct Args {
    /// Load the model's client at its first prompt, not right after session/new (the control for a comparison)
    #[arg(long)]
    no_prepare: bool,
}

/// Starts the startup profile if this process is going to be the agent. `main` calls it before parsing arguments.
pub(crate) fn start_profile() {
    if std::env::args_os().nth(1).is_some_and(|command| command == "agent") {
        STARTUP.activate();
        STARTUP.begin(Phase::ArgsParse);
    }
}

pub(crate) fn run(args: &Args) -> ExitCode {
    STARTUP.end(Phase::ArgsParse);
    let preparation = if args.no_prepare { Preparation::Never } else { Preparation::AfterSessionNew };
    match firstout_agent::run(preparation, &STARTUP) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("firstout agent: {error}");
            ExitCode::FAILURE
        }
    }
}
