//! `firstout warm`.

mod status;

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use firstout_warm::{Request, SpareLimits};

const USUAL_MAX_SPARES: usize = 4;

const EXAMPLES: &str = "\
Examples:
  firstout warm -- gemini --acp
  firstout warm --session -- claude-agent-acp
  firstout warm --spares 3 --ignore-env TMUX_PANE -- my-agent
  firstout warm status";

/// Hand your editor an agent that has already started
///
/// Put it before the agent's command in your editor. The first launch in a project starts cold and leaves a
/// spare for the next. A spare is used once, and only if nothing that it has read has changed.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    agent: AgentArgs,
    /// How long an unused spare lives, such as 90s or 2h
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = parse_ttl)]
    ttl: Duration,
    /// Make the next launch's session in advance too, and with claude the next thread's. That runs start hooks and MCP servers early
    #[arg(long)]
    session: bool,
    /// A path whose changes do not matter to the agent
    ///
    /// It starts as a path for --watch does, or with **/ for any folder, and may hold * and ?.
    #[arg(long, value_name = "PATH")]
    ignore: Vec<String>,
    /// A variable that may differ between launches. A spare is started without it
    #[arg(long, value_name = "NAME", value_parser = parse_variable_name)]
    ignore_env: Vec<OsString>,
    /// Use a spare for 5 minutes after it has asked the network, a keyring or another service
    #[arg(long)]
    trust_services: bool,
    /// How many spares wait for this command, for launches side by side
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=64))]
    spares: u8,
    /// How many spares may wait, over all projects and agents [default: 4, or --spares if that is more]
    #[arg(long, value_name = "N")]
    max_spares: Option<NonZero<usize>>,
    /// How much memory they may hold together. At either cap the oldest makes room, and the smallest cap of any spare holds
    #[arg(long, value_name = "MIB", default_value = "2048")]
    max_memory: NonZero<u32>,
}

#[derive(clap::Args)]
struct AgentArgs {
    /// A file or folder that counts even if the spare has not read it, present or not
    ///
    /// It may start with ~/ or $VARIABLE/, or with .../ to mean the current directory and each one above it.
    #[arg(long, value_name = "PATH")]
    watch: Vec<std::path::PathBuf>,
    /// The agent's command
    #[arg(last = true, required = true, value_name = "AGENT")]
    command: Vec<OsString>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the hit rate, the time saved, the spares, and each miss's reason
    #[command(after_help = "Example:\n  firstout warm status --json")]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End every spare. Agents in use run on, and leave none
    #[command(after_help = "Example:\n  firstout warm stop")]
    Stop,
    /// List the paths that the waiting spare of this command depends on
    #[command(after_help = "Example:\n  firstout warm files -- gemini --acp")]
    Files(AgentArgs),
    #[command(name = firstout_warm::HELPER_SUBCOMMAND, hide = true)]
    Helper,
}

fn parse_variable_name(name: &str) -> Result<OsString, &'static str> {
    if name.is_empty() || name.contains('=') { Err("give a variable's name alone") } else { Ok(name.into()) }
}

fn parse_ttl(text: &str) -> Result<Duration, String> {
    let ttl = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if ttl.is_zero() { Err("a spare needs some time to live".into()) } else { Ok(ttl) }
}

pub(crate) fn run(args: Args) -> ExitCode {
    let memory_bytes = u64::from(args.max_memory.get()) << 20;
    let spares = args.spares.into();
    let all_spares = args.max_spares.map_or(USUAL_MAX_SPARES.max(spares), NonZero::get);
    let limits = SpareLimits { ttl: args.ttl, spares: all_spares, memory_bytes };
    let request = |agent: AgentArgs| Request {
        command: agent.command,
        watch: agent.watch.into_iter().map(Into::into).collect(),
        ignore: args.ignore,
        ignore_env: args.ignore_env,
        trusts_services: args.trust_services,
        makes_session: args.session,
        spares: spares.min(all_spares),
        limits,
    };
    let text = match args.action {
        None => return launch(&request(args.agent)),
        Some(Action::Helper) => firstout_warm::run_helper().map(|()| String::new()),
        Some(Action::Status { json: true }) => firstout_warm::status().map(|found| status::json(&found)),
        Some(Action::Status { json: false }) => firstout_warm::status().map(|found| status::text(&found)),
        Some(Action::Stop) => firstout_warm::stop().map(|count| format!("Stopped {}.\n", status::spares(count))),
        Some(Action::Files(agent)) => files(&request(agent)),
    };
    match text.and_then(|text| io::stdout().write_all(text.as_bytes())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("firstout warm: {}", status::printable(&error));
            ExitCode::from(2)
        }
        _ => ExitCode::SUCCESS,
    }
}

fn launch(request: &Request) -> ExitCode {
    super::shim::stand_in("warm", &request.command[0], || firstout_warm::run_shim(request))
}

fn files(request: &Request) -> io::Result<String> {
    let mut paths = if let Some(traced) = firstout_warm::traced_paths(request)? {
        traced
    } else {
        let given = firstout_warm::given_paths(request).map_err(io::Error::other)?;
        eprintln!("firstout warm: no spare of this command waits here, so these lack what a trace would add");
        given
    };
    paths.sort();
    Ok(paths.iter().map(|path| status::printable(path) + "\n").collect())
}
