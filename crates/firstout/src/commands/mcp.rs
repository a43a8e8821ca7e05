//! `firstout mcp`.

mod status;

use std::ffi::OsString;
use std::process::ExitCode;

use firstout_mcp::Request;

use crate::console;

const EXAMPLES: &str = "\
Examples:
  firstout mcp -- npx -y @modelcontextprotocol/server-memory
  firstout mcp --lazy -- uvx mcp-server-git
  firstout mcp status";

/// Answer for an MCP server until it has started, so that no thread waits
///
/// Put it before the server's command in your agent's settings. The first launch stores the server's handshake and
/// lists. Later ones answer those at once, start the server when the agent is idle, and check the answers against it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Start the server only when a request needs it
    #[arg(long)]
    lazy: bool,
    /// A variable that differs between launches and cannot change the server's answers
    #[arg(long, value_name = "NAME")]
    ignore_env: Vec<OsString>,
    /// The server's command
    #[arg(last = true, required = true, value_name = "SERVER")]
    command: Vec<OsString>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each server's start time, hits, time saved, last change and last failure
    #[command(after_help = "Example:\n  firstout mcp status --json")]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Empty the store. Servers in use run on
    #[command(after_help = "Example:\n  firstout mcp clear")]
    Clear,
}

pub(crate) fn run(Args { action, lazy, ignore_env, command }: Args) -> ExitCode {
    console::answer(match action {
        None => return launch(&Request { command, lazy, ignored_variables: ignore_env }),
        Some(Action::Status { json: true }) => firstout_mcp::status().map(|found| status::json(&found)),
        Some(Action::Status { json: false }) => firstout_mcp::status().map(|found| status::text(&found)),
        Some(Action::Clear) => firstout_mcp::clear().map(|count| format!("Forgot {}.\n", status::servers(count))),
    })
}

fn launch(request: &Request) -> ExitCode {
    super::shim::stand_in("mcp", &request.command[0], || firstout_mcp::run_shim(request))
}
