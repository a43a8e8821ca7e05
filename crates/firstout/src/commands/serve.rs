//! `firstout serve`.

mod token;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use firstout_process::{cannot_run, check_line_endings};
use firstout_serve::{Config, DaemonLimits, Handshake, Server, Token};
use firstout_targets::{Preset, Settings};

use crate::otlp::{self, InitializeSpan};

/// At exit, for a span that is still on its way to the collector.
const EXPORT_WAIT: Duration = Duration::from_secs(1);

/// Put an ACP agent behind an HTTP and SSE API, the one that `@qwen-code/sdk` speaks
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  firstout serve --workspace ~/project -- gemini --acp
  firstout serve --port 0 --token-stdin -- qwen --acp < token.txt")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Args {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 4170)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
    hostname: String,
    #[arg(
        long,
        allow_hyphen_values = true,
        value_parser = not_a_flag,
        help = "The bearer token [default: FIRSTOUT_SERVER_TOKEN, QWEN_SERVER_TOKEN, or a new one shown on stderr]"
    )]
    token: Option<String>,
    /// Read the bearer token from the first line of stdin
    #[arg(long, conflicts_with = "token")]
    token_stdin: bool,
    /// The directory that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// Ask for the token on /health too
    #[arg(long)]
    require_auth: bool,
    /// Accept this Host header too, as NAME or NAME:PORT; may be repeated
    #[arg(long, value_name = "HOST", value_parser = host)]
    allow_host: Vec<String>,
    /// Let pages at this origin call the daemon; may be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow_origin: Vec<String>,
    /// Sign each process of the agent in with this ACP method, one of its own `authMethods`
    #[arg(long, value_name = "METHOD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    authenticate: Option<String>,
    /// Pass a request's `mcpServers` to the agent, which runs their commands without asking
    #[arg(long)]
    allow_mcp_servers: bool,
    /// The agent's command, which runs in the workspace [default: firstout agent]
    #[arg(last = true, value_name = "AGENT")]
    agent: Vec<OsString>,
    #[command(flatten)]
    limits: Box<LimitArgs>,
    // `qwen serve` takes these to do what this daemon always does.
    #[arg(long, hide = true, alias = "http-bridge", overrides_with = "no_web")]
    no_web: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// Open sessions; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 32)]
    max_sessions: usize,
    /// Prompts that wait or run in one session; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 5)]
    max_pending_prompts_per_session: usize,
    /// Open connections that have shown the token; 0 for as many as the system allows
    #[arg(long, value_name = "N", default_value_t = 4096)]
    max_connections: usize,
    /// Events of a session kept for reconnects
    #[arg(long, value_name = "N", default_value_t = NonZeroUsize::new(DaemonLimits::DEFAULT_RING_EVENTS).unwrap())]
    event_ring_size: NonZeroUsize,
    /// Merged older events of a session, kept for load
    #[arg(long, value_name = "BYTES", default_value = "8388608")]
    compacted_replay_max_bytes: NonZeroUsize,
    /// Events of a session, read or not
    #[arg(long, value_name = "BYTES", default_value = "67108864")]
    max_session_event_bytes: NonZeroUsize,
    /// Events and history of all sessions
    #[arg(long, value_name = "BYTES", default_value = "268435456")]
    max_total_event_bytes: NonZeroUsize,
    /// Until a reader that takes nothing, and leaves no room for more events, is evicted; one that keeps others
    /// waiting gets a quarter of it
    #[arg(long, value_name = "MS", default_value = "900")]
    reader_stall_timeout_ms: NonZeroU32,
    /// For the agent to answer initialize, session/new and other short requests
    #[arg(long, value_name = "MS", default_value = "60000")]
    initialize_timeout_ms: NonZeroU32,
    /// For the agent to load or resume a session
    #[arg(long, value_name = "MS", default_value = "60000")]
    session_restore_timeout_ms: NonZeroU32,
    /// Until a permission request with no vote is cancelled; 0 for never
    #[arg(long, value_name = "MS", default_value_t = 0)]
    permission_response_timeout_ms: u32,
    /// Until a session with no reader, work or request is closed; 0 for never
    #[arg(long, value_name = "MS", default_value_t = 1_800_000)]
    session_idle_timeout_ms: u32,
    /// Between looks for idle sessions; 0 for never
    #[arg(long, value_name = "MS", default_value_t = 60_000)]
    session_reap_interval_ms: u32,
}

impl From<LimitArgs> for DaemonLimits {
    fn from(args: LimitArgs) -> Self {
        let count = |limit| (limit != 0).then_some(limit);
        let time = |ms: NonZeroU32| Duration::from_millis(ms.get().into());
        let optional_time = |ms| NonZeroU32::new(ms).map(time);
        Self {
            sessions: count(args.max_sessions),
            pending_prompts: count(args.max_pending_prompts_per_session),
            connections: count(args.max_connections),
            ring_events: args.event_ring_size.get(),
            history_bytes: args.compacted_replay_max_bytes.get(),
            session_bytes: args.max_session_event_bytes.get(),
            total_bytes: args.max_total_event_bytes.get(),
            stall_timeout: time(args.reader_stall_timeout_ms),
            request_timeout: time(args.initialize_timeout_ms),
            restore_timeout: time(args.session_restore_timeout_ms),
            permission_timeout: optional_time(args.permission_response_timeout_ms),
            idle_timeout: optional_time(args.session_idle_timeout_ms),
            reap_interval: optional_time(args.session_reap_interval_ms),
        }
    }
}

/// With the variable unset, `--token $TOKEN --require-auth` would make the next flag the token.
fn not_a_flag(text: &str) -> Result<String, &'static str> {
    let is_flag = text.starts_with("--") && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_lowercase());
    if is_flag { Err("expected a token, and found a flag") } else { Ok(text.into()) }
}

fn host(text: &str) -> Result<String, &'static str> {
    if text.contains(['/', '*']) { Err("expected one exact NAME or NAME:PORT") } else { Ok(text.into()) }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let origin = text.trim_end_matches('/');
    match origin.split_once("://") {
        Some((_, host)) if !host.contains(['/', '*']) => Ok(origin.into()),
        _ => Err("expected one exact origin, such as http://localhost:3000"),
    }
}

pub(crate) fn run(args: Args) -> ExitCode {
    match serve(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("firstout serve: {message}");
            ExitCode::from(2)
        }
    }
}

fn serve(args: Args) -> Result<(), String> {
    let given = token::given(&args)?;
    if let Some(token) = &given {
        token::conceal(token, &args)
            .map_err(|error| format!("cannot start again without the token in view: {error}"))?;
    }
    let token = given.clone().unwrap_or_else(Token::generate);
    let config = configure(args, token.clone())?;
    let (place, timeout) = (format!("{} port {}", config.hostname, config.port), config.limits.request_timeout);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| format!("cannot start: {error}"))?;
    let _inside = runtime.enter();
    let server = Server::bind(config).map_err(|error| format!("cannot listen on {place}: {error}"))?;
    // Whoever started the daemon may have closed these streams, which is no reason to stop.
    if given.is_none() {
        let _ = writeln!(io::stderr(), "firstout serve: the bearer token for this run is {}", token.expose());
    }
    let _ = writeln!(io::stdout(), "firstout serve listening on http://{}", server.address());

    // Each export holds a sender, so the receiver learns when the last one is over.
    let (exporting, exported) = mpsc::channel::<()>();
    runtime.block_on(server.run(move |handshake| {
        if otlp::is_configured() {
            let exporting = exporting.clone();
            let _ = std::thread::Builder::new().spawn(move || {
                export(handshake, timeout);
                drop(exporting);
            });
        }
    }));
    let _ = exported.recv_timeout(EXPORT_WAIT);
    Ok(())
}

fn configure(args: Args, token: Token) -> Result<Config, String> {
    let unusable = |why: &dyn std::fmt::Display| format!("--workspace {}: {why}", args.workspace.display());
    let workspace = args.workspace.canonicalize().map_err(|error| unusable(&error))?;
    if !workspace.is_dir() {
        return Err(unusable(&"not a directory"));
    }
    let workspace = workspace.into_os_string().into_string().map_err(|_| unusable(&"the path is not UTF-8"))?;

    // The program is found from here: the agent starts in the workspace, where a relative path means something else.
    let (agent, agent_args) = match args.agent.split_first() {
        Some((program, rest)) => {
            if let Some(command) = acp_command_of(program).filter(|_| rest.is_empty()) {
                crate::console::say(&format!("firstout serve: {} speaks ACP as: {command}", program.display()));
            }
            let found = which::which(program).map_err(|_| format!("cannot find the agent {}", program.display()))?;
            check_line_endings(&found).map_err(|error| cannot_run(program, &error))?;
            (std::path::absolute(found), rest.to_vec())
        }
        None => (std::env::current_exe(), vec!["agent".into()]),
    };
    Ok(Config {
        hostname: args.hostname.trim_matches(['[', ']']).into(),
        port: args.port,
        token,
        require_auth: args.require_auth,
        allowed_hosts: args.allow_host,
        allowed_origins: args.allow_origin,
        workspace,
        agent: agent.map_err(|error| format!("cannot find the agent: {error}"))?,
        agent_args,
        agent_env: std::env::vars_os().collect(),
        authenticate: args.authenticate,
        allow_mcp_servers: args.allow_mcp_servers,
        limits: (*args.limits).into(),
    })
}

fn export(handshake: Handshake, timeout: Duration) {
    let Handshake { start, end, profile, attempt, succeeded } = handshake;
    let labels = vec![
        ("qwen-code.daemon.bridge.operation", firstout_profile::SPAN_NAME.into()),
        ("qwen-code.daemon.acp_channel.id", format!("{}-{attempt}", std::process::id())),
    ];
    let error = (!succeeded).then(|| "the agent did not complete initialize".into());
    if let Err(error) = otlp::export(InitializeSpan { start, end, profile, timeout, error, labels }) {
        let _ = writeln!(io::stderr(), "firstout serve: cannot export the startup span: {error}");
    }
}

/// For a preset's name that is not its command, since the measuring commands take the name alone.
fn acp_command_of(name: &OsStr) -> Option<String> {
    let preset = Settings::read(Preset::named(name.to_str()?).ok()?.name).ok()?;
    Some(preset.command.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
}
