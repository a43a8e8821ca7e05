//! Answers the client's requests and owns the sessions.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::v1::{
    CancelNotification, CloseSessionRequest, CloseSessionResponse, Error, ErrorCode, NewSessionRequest,
    NewSessionResponse, PromptRequest, PromptResponse, SessionId,
};
use firstout_acp::{Message, PROTOCOL_VERSION, decode, encode};
use firstout_profile::{Collector, META_KEY, Phase};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::lazy::Lazy;
use crate::provider::Provider;
use crate::settings::{Endpoint, SettingsError};
use crate::tools::Tools;
use crate::transport::{Input, Output};
use crate::turn::{History, Turn};
use crate::workspace::Workspace;
use crate::{Preparation, instructions, prompt};

const MAX_SESSIONS: usize = 4096;
const MAX_OPEN_REQUESTS: usize = 4096;
/// How long a client that has closed its side gets to read the last responses.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) type Loader = Arc<dyn Fn(Arc<Endpoint>) -> Result<Provider, String> + Send + Sync>;

pub(crate) struct Config {
    /// Bad settings fail `session/new`, where a client shows the reason, and not the start of the process.
    pub(crate) endpoint: Result<Arc<Endpoint>, SettingsError>,
    pub(crate) load: Loader,
    pub(crate) tools: Arc<Tools>,
    pub(crate) preparation: Preparation,
    pub(crate) startup: &'static Collector,
}

struct Session {
    workspace: Workspace,
    provider: Lazy<Provider>,
    /// Held for a whole turn. The lock is fair, so prompts and the close take effect in the order of their arrival.
    history: Mutex<History>,
}

pub(crate) struct Server {
    config: Config,
    output: Output,
    /// Each with the token that cancels the prompts it has received so far.
    sessions: HashMap<SessionId, (Arc<Session>, CancellationToken)>,
    tasks: JoinSet<()>,
}

impl Server {
    pub(crate) fn new(config: Config, output: Output) -> Self {
        Self { config, output, sessions: HashMap::new(), tasks: JoinSet::new() }
    }

    pub(crate) fn run(self, runtime: Runtime, input: Input) -> io::Result<()> {
        let outcome = runtime.block_on(self.serve(input));
        // A load cannot be interrupted, and holds nothing that is worth waiting for.
        runtime.shutdown_background();
        outcome
    }

    async fn serve(mut self, mut input: Input) -> io::Result<()> {
        let outcome = loop {
            tokio::select! {
                read = input.recv() => match read {
                    Some(Ok(frame)) => self.handle(&frame.bytes).await,
                    Some(Err(error)) => break Err(io::Error::other(error)),
                    None => break Ok(()),
                },
                Some(_) = self.tasks.join_next() => {}
                () = self.output.closed() => break Ok(()),
            }
        };
        self.sessions.drain().for_each(|(_, (_, cancel))| cancel.cancel());
        let farewell = async {
            while self.tasks.join_next().await.is_some() {}
            self.output.flush().await;
        };
        let _ = tokio::time::timeout(FAREWELL, farewell).await;
        self.tasks.shutdown().await;
        outcome
    }

    async fn handle(&mut self, line: &[u8]) {
        match decode(line).message {
            Some(Message::Request { id, method, params }) => {
                let handled = match &*method {
                    "initialize" => self.initialize(id, params).await,
                    "session/new" => self.new_session(id, params).await,
                    "session/prompt" => self.prompt(id, params),
                    "session/close" => self.close(id, params),
                    _ => Err(refusal(ErrorCode::MethodNotFound, format_args!("This agent does not offer {method:?}."))),
                };
                if let Err(error) = handled {
                    self.output.send(response::<()>(id, Err(error))).await;
                }
            }
            Some(Message::Notification { method, params }) if method == "session/cancel" => {
                if let Ok(CancelNotification { session_id, .. }) = parse(params)
                    && let Some((_, cancel)) = self.sessions.get_mut(&session_id)
                {
                    std::mem::take(cancel).cancel();
                }
            }
            Some(_) => {}
            None => {
                let is_json = serde_json::from_slice::<&RawValue>(line).is_ok();
                let error = if is_json { Error::invalid_request() } else { Error::parse_error() };
                self.output.send(response::<()>(RawValue::NULL, Err(error))).await;
            }
        }
    }

    async fn initialize(&self, id: &RawValue, params: Option<&RawValue>) -> Result<(), Error> {
        self.config.startup.begin(Phase::InitializeHandler);
        let params: Value = parse(params)?;
        let mut result = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": {
                "promptCapabilities": { "embeddedContext": true },
                "sessionCapabilities": { "close": {} },
            },
            "agentInfo": { "name": "firstout", "version": env!("CARGO_PKG_VERSION") },
            "authMethods": [],
        });
        if let Some(profile) = self.config.startup.respond(params.get("_meta")) {
            result["_meta"][META_KEY] = profile;
        }
        self.output.send(encode::result(id, result)).await;
        Ok(())
    }

    async fn new_session(&mut self, id: &RawValue, params: Option<&RawValue>) -> Result<(), Error> {
        let session = Arc::new(self.build_session(&parse(params)?)?);
        let unless_closed = Arc::downgrade(&session);
        let session_id = SessionId::new(Uuid::new_v4().to_string());
        self.sessions.insert(session_id.clone(), (session, CancellationToken::new()));
        let written = self.output.send_observed(encode::result(id, NewSessionResponse::new(session_id))).await;
        if self.config.preparation == Preparation::AfterSessionNew {
            self.tasks.spawn(async move {
                if written.await.is_ok()
                    && let Some(session) = unless_closed.upgrade()
                {
                    session.provider.start();
                }
            });
        }
        Ok(())
    }

    fn build_session(&self, request: &NewSessionRequest) -> Result<Session, Error> {
        let endpoint = self.config.endpoint.clone().map_err(|error| refusal(ErrorCode::InternalError, error))?;
        if self.sessions.len() >= MAX_SESSIONS {
            return Err(refusal(
                ErrorCode::InternalError,
                format_args!("The limit of {MAX_SESSIONS} open sessions is reached."),
            ));
        }
        let cwd = &request.cwd;
        let workspace =
            if cwd.is_absolute() { Workspace::new(cwd) } else { Err(io::Error::other("it is not absolute")) }.map_err(
                |error| refusal(ErrorCode::InvalidParams, format_args!("Cannot use {}: {error}", cwd.display())),
            )?;
        if !request.mcp_servers.is_empty() {
            crate::warn("this agent has no MCP client, and does not start the session's MCP servers");
        }
        let load = self.config.load.clone();
        let history = Mutex::new(History::new(&instructions::system_message(&workspace)));
        Ok(Session { workspace, provider: Lazy::new(move || load(endpoint)), history })
    }

    fn prompt(&mut self, id: &RawValue, params: Option<&RawValue>) -> Result<(), Error> {
        let PromptRequest { session_id, prompt, .. } = parse(params)?;
        let (session, cancel) = self.sessions.get(&session_id).cloned().ok_or_else(|| unknown_session(&session_id))?;
        let text = prompt::text_of(prompt).map_err(|reason| refusal(ErrorCode::InvalidParams, reason))?;
        if self.tasks.len() >= MAX_OPEN_REQUESTS {
            return Err(refusal(
                ErrorCode::InternalError,
                format_args!("The limit of {MAX_OPEN_REQUESTS} open requests is reached."),
            ));
        }
        let (id, output, tools) = (id.to_owned(), self.output.clone(), self.config.tools.clone());
        self.tasks.spawn(async move {
            let Session { workspace, provider, history } = &*session;
            let mut history = history.lock().await;
            let turn =
                Turn { session_id: &session_id, workspace, provider, tools: &tools, output: &output, cancel: &cancel };
            let outcome =
                turn.run(&text, &mut history).await.map_err(|reason| refusal(ErrorCode::InternalError, reason));
            output.send(response(&id, outcome.map(PromptResponse::new))).await;
        });
        Ok(())
    }

    fn close(&mut self, id: &RawValue, params: Option<&RawValue>) -> Result<(), Error> {
        let CloseSessionRequest { session_id, .. } = parse(params)?;
        let (session, cancel) = self.sessions.remove(&session_id).ok_or_else(|| unknown_session(&session_id))?;
        cancel.cancel();
        let (closed, output) = (encode::result(id, CloseSessionResponse::new()), self.output.clone());
        self.tasks.spawn(async move {
            drop(session.history.lock().await);
            drop(session);
            output.send(closed).await;
        });
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, Error> {
    serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|error| refusal(ErrorCode::InvalidParams, format_args!("Invalid params: {error}")))
}

fn refusal(code: ErrorCode, message: impl std::fmt::Display) -> Error {
    Error::new(code.into(), message.to_string())
}

fn unknown_session(id: &SessionId) -> Error {
    refusal(ErrorCode::ResourceNotFound, format_args!("There is no open session {:?}.", id.0))
}

fn response<T: Serialize>(id: &RawValue, outcome: Result<T, Error>) -> Vec<u8> {
    match outcome {
        Ok(result) => encode::result(id, result),
        Err(error) => encode::error(id, i32::from(error.code).into(), &error.message),
    }
}
