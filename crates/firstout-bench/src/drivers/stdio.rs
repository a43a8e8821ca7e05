//! An ACP client on the target's stdin and stdout.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use firstout_acp::{
    FrameReader, METHOD_NOT_FOUND, Message, PROTOCOL_VERSION, REQUEST_ID_BASE, RpcError, UNSUPPORTED_VERSION, decode,
    encode, write_frame,
};
use firstout_results::turn::{Event, Payload, Update, error_code};
use firstout_results::{Failure, FailureCode, Text, text};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Booted, Driver, Feed, Noise};
use crate::disclosure::quote;

/// ACP's error code for an agent that wants `authenticate`.
const AUTH_REQUIRED: i64 = -32_000;

pub(crate) struct Stdio {
    link: Arc<Link>,
    reader: JoinHandle<()>,
    last_id: u64,
    /// The parameters of `initialize`, `authenticate` and `session/new`.
    initialize: Value,
    authenticate: Option<Value>,
    new_session: Value,
    can_close: bool,
    auth_methods: Vec<Text>,
}

/// What the driver shares with its reader.
struct Link {
    stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    feed: Feed,
    noise: Noise,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The id of the one request in flight, as JSON, and who waits for it.
    awaited: Option<(String, Waiter)>,
    /// Why stdout can no longer be read.
    ended: Option<Failure>,
}

enum Waiter {
    Call(oneshot::Sender<(Result<String, RpcError>, Instant)>),
    Turn { session: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SessionUpdate<'a> {
    session_id: String,
    #[serde(borrow)]
    update: &'a RawValue,
}

impl Stdio {
    pub(crate) fn new(
        stdin: pipe::Sender,
        stdout: FrameReader<pipe::Receiver>,
        feed: Feed,
        noise: Noise,
        new_session: Value,
    ) -> Self {
        let link = Arc::new(Link { stdin: Some(stdin).into(), feed, noise, state: Mutex::default() });
        let client = json!({ "name": "firstout", "version": env!("CARGO_PKG_VERSION") });
        Self {
            reader: tokio::spawn(Arc::clone(&link).read(stdout)),
            link,
            last_id: REQUEST_ID_BASE,
            initialize: json!({ "protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client }),
            authenticate: None,
            new_session,
            can_close: false,
            auth_methods: Vec::new(),
        }
    }

    pub(crate) fn authenticating(self, method: Option<&str>) -> Self {
        Self { authenticate: method.map(|method| json!({ "methodId": method })), ..self }
    }

    pub(crate) fn with_initialize_meta(mut self, meta: Option<Value>) -> Self {
        if let Some(meta) = meta {
            self.initialize["_meta"] = meta;
        }
        self
    }

    async fn send(&mut self, method: &str, params: &Value, waiter: Waiter) {
        self.last_id += 1;
        {
            let mut state = self.link.state();
            state.awaited = state.ended.is_none().then(|| (self.last_id.to_string(), waiter));
        }
        self.link.write(&encode::request(self.last_id, method, params)).await;
    }

    /// An error response, or the end of stdout, is a failure with `code`.
    async fn call(
        &mut self,
        method: &'static str,
        params: &Value,
        code: FailureCode,
    ) -> Result<(String, Instant), Failure> {
        let (sender, response) = oneshot::channel();
        self.send(method, params, Waiter::Call(sender)).await;
        match response.await {
            Ok((Ok(result), at)) => Ok((result, at)),
            Ok((Err(error), _)) => Err(self.refused(method, &error, code)),
            Err(_) => {
                let ours = self.link.state().ended.clone().filter(|failure| failure.code == FailureCode::HarnessError);
                Err(ours.unwrap_or_else(|| code.because(text!("stdout ended before the response to {}", method))))
            }
        }
    }

    fn refused(&self, method: &'static str, error: &RpcError, code: FailureCode) -> Failure {
        let said = Text::private(format!("{}{}", error.message, details(error)));
        let message = text!("{} failed (code {}): {}", method, error_code(&error.code.to_string()), said);
        match error.code {
            UNSUPPORTED_VERSION if method == "initialize" => speaks_a_later_version(message),
            AUTH_REQUIRED if !self.auth_methods.is_empty() => code.because(text!(
                "{}. If it must be signed in, set `authenticate` in the target file to one of: {}",
                message,
                Text::join(self.auth_methods.clone(), ", ")
            )),
            _ => code.because(message),
        }
    }
}

fn speaks_a_later_version(evidence: Text) -> Failure {
    FailureCode::HarnessError.because(text!(
        "the agent speaks only ACP version 2 or later, and firstout speaks version 1. Start it with version 1 \
         enabled, if it has a switch for that ({})",
        evidence
    ))
}

fn details(error: &RpcError) -> String {
    error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default()
}

impl Driver for Stdio {
    const BOOT_SIGN: &str = "response to initialize";

    async fn boot(&mut self) -> Result<Booted, Failure> {
        let params = self.initialize.take();
        let (result, at) = self.call("initialize", &params, FailureCode::DaemonExitedBeforeListen).await?;
        let parsed: Value = serde_json::from_str(&result).unwrap_or_default();
        // In version 2 a prompt's response no longer ends the turn.
        if parsed["protocolVersion"].as_u64().is_some_and(|version| version > PROTOCOL_VERSION.into()) {
            return Err(speaks_a_later_version("initialize named a later version".into()));
        }
        self.can_close = parsed["agentCapabilities"]["sessionCapabilities"]["close"].is_object();
        let methods = parsed["authMethods"].as_array().into_iter().flatten();
        self.auth_methods = methods.filter_map(|method| method["id"].as_str()).take(16).map(quote).collect();
        Ok(Booted { at, initialize_result: Some(result) })
    }

    async fn create_session(&mut self) -> Result<(String, Instant), Failure> {
        const CODE: FailureCode = FailureCode::SessionCreateFailed;
        if let Some(params) = self.authenticate.take() {
            self.call("authenticate", &params, CODE).await?;
        }
        let (result, at) = self.call("session/new", &self.new_session.clone(), CODE).await?;
        Ok((super::session_id(result.as_bytes())?, at))
    }

    async fn open_events(&mut self, _: &str) -> Result<Option<Instant>, Failure> {
        Ok(None)
    }

    async fn prompt(&mut self, session: &str, text: &str) -> Result<Option<Instant>, Failure> {
        self.link.feed.accept((self.last_id + 1).to_string());
        let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        self.send("session/prompt", &params, Waiter::Turn { session: session.into() }).await;
        Ok(None)
    }

    async fn close_events(&mut self) {}

    async fn close_session(&mut self, session: &str) -> Result<(), Failure> {
        if !self.can_close {
            return Ok(());
        }
        match self.call("session/close", &json!({ "sessionId": session }), FailureCode::HarnessError).await {
            Err(_) if self.link.state().ended.is_some() => Err(super::gone_before_close()),
            answer => answer.map(drop),
        }
    }

    async fn hang_up(&mut self) -> bool {
        // The lock is taken only while the reader writes to an agent that has stopped reading.
        self.link.stdin.try_lock().is_ok_and(|mut stdin| stdin.take().is_some())
    }

    async fn drained(self) {
        let _ = self.reader.await;
    }
}

impl Link {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("no panic under this lock")
    }

    async fn write(&self, line: &[u8]) {
        if let Some(stdin) = self.stdin.lock().await.as_mut() {
            // An agent that has gone shows as the end of its stdout, after whatever it said last.
            let _ = write_frame(stdin, line).await;
        }
    }

    async fn read(self: Arc<Self>, mut stdout: FrameReader<pipe::Receiver>) {
        let failure = loop {
            let frame = match stdout.next().await {
                Ok(Some(frame)) => frame,
                Ok(None) => break FailureCode::SseStreamEnded.because("stdout ended before the turn did"),
                Err(error) => break super::unreadable_stdout(&error),
            };
            let decoded = decode(&frame.bytes);
            if let Some(noise) = decoded.noise {
                self.noise.record(noise);
            }
            match decoded.message {
                Some(Message::Request { id, method, .. }) => self.write(&refusal(id, &method)).await,
                Some(Message::Notification { method, params: Some(params) }) if method == "session/update" => {
                    if let Ok(SessionUpdate { session_id, update }) = serde_json::from_str(params.get()) {
                        self.pass_on(&session_id, frame.read_at, || {
                            Payload::Update(Update::read(update.get(), &self.feed.marks))
                        });
                    }
                }
                Some(Message::Response { id, outcome }) => {
                    self.deliver(id, outcome.map_err(RpcError::from_raw), frame.read_at);
                }
                _ => {}
            }
        };
        *self.state() = State { awaited: None, ended: Some(failure.clone()) };
        self.feed.stream_ended(None, failure);
    }

    /// Over stdio an update names no prompt: it belongs to the one that its session is in.
    fn pass_on(&self, session: &str, at: Instant, payload: impl FnOnce() -> Payload) {
        let event =
            |at_ms, prompt_id| Event { at_ms, prompt_id, id: None, server_timestamp_ms: None, payload: payload() };
        self.feed.event(session, at, event);
    }

    fn deliver(&self, id: &RawValue, outcome: Result<&RawValue, RpcError>, at: Instant) {
        let Some((_, waiter)) = self.state().awaited.take_if(|(awaited, _)| awaited == id.get()) else { return };
        match (waiter, outcome) {
            (Waiter::Call(caller), outcome) => drop(caller.send((outcome.map(|result| result.get().into()), at))),
            (Waiter::Turn { session }, Ok(result)) => {
                let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
                if let Some(reason) = result["stopReason"].as_str() {
                    self.pass_on(&session, at, || Payload::Complete { stop_reason: Some(reason.into()) });
                } else {
                    let failure = FailureCode::PromptRejected
                        .because(text!("the response has no stopReason: {}", Text::private(result)));
                    self.feed.stream_ended(Some(&session), failure);
                }
            }
            (Waiter::Turn { session }, Err(error)) => {
                let message = format!("{}{}", error.message, details(&error));
                self.pass_on(&session, at, || Payload::Error { code: Some(error.code.to_string()), message });
            }
        }
    }
}

/// The harness offers no capability and grants nothing, and says so at once so that the agent does not wait.
fn refusal(id: &RawValue, method: &str) -> Vec<u8> {
    if method == "session/request_permission" {
        encode::result(id, json!({ "outcome": { "outcome": "cancelled" } }))
    } else {
        encode::error(id, METHOD_NOT_FOUND, "Method not found")
    }
}
