//! The built-in ACP agent: it answers questions about a repository through an OpenAI-compatible endpoint.
//!
//! `server` reads requests and owns the sessions, `turn` runs one prompt, `provider` talks to the model and `tools`
//! reads the workspace. Nothing that a session may not need is done before the `initialize` response.

mod http;
mod instructions;
mod lazy;
#[cfg(test)]
mod preparation_tests;
mod prompt;
mod provider;
mod server;
mod settings;
mod tools;
mod transport;
mod turn;
mod workspace;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use firstout_profile::{Collector, Phase};
pub use http::{client_for, root_cause};

use crate::provider::Provider;
use crate::server::{Config, Server};
use crate::settings::{Endpoint, ProviderSettings};
use crate::tools::Tools;

/// Whether a session's Provider is loaded as soon as the session has been announced, or by its first prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preparation {
    AfterSessionNew,
    Never,
}

/// Serves ACP on standard input and output until the client closes either.
pub fn run(preparation: Preparation, startup: &'static Collector) -> io::Result<()> {
    if io::stdin().is_terminal() {
        warn("waiting for ACP messages. An editor or another client starts this command; see --help. Ctrl-D ends it.");
    }
    startup.skip(&[Phase::ModuleImport, Phase::AcpImport]);
    let settings = startup.time(Phase::SettingsLoad, ProviderSettings::from_env);
    let endpoint = startup.time(Phase::ConfigConstruction, || Endpoint::new(settings).map(Arc::new));
    let runtime = startup.time(Phase::AppInitialization, runtime)?;
    let tools = startup.time(Phase::BootstrapConfig, || {
        // Instruction files belong to a session's directory, which is not known yet.
        startup.skip(&[Phase::ExtensionsInitial, Phase::Hooks, Phase::Skills, Phase::ExtensionsFinal]);
        startup.skip(&[Phase::HierarchicalMemory, Phase::ToolWarmup]);
        startup.time(Phase::ToolRegistry, || Tools::new(startup.time(Phase::RipgrepProbe, tools::find_ripgrep)))
    });
    let (input, output) = startup.time(Phase::TransportSetup, || transport::open(io::stdin(), io::stdout()))?;

    let config = Config { endpoint, load: Arc::new(Provider::load), tools: Arc::new(tools), preparation, startup };
    Server::new(config, output).run(runtime, input)
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Clients keep standard error as the agent's log. Unlike `eprintln!`, this survives one that has closed it.
fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "firstout agent: {message}");
}
