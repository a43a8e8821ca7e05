//! An ACP client on the target's stdin and stdout.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use firstout_acp::client::{self, AUTH_REQUIRED, Calls, LaterVersion, Offers, UNSUPPORTED_VERSION};
use firstout_acp::{FrameReader, Message, RpcError, decode, write_frame};
use firstout_results::{Failure, FailureCode, Text, text};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Booted, Driver, Feed, Noise};
use crate::disclosure::quote;
use crate::turn::{Event, Payload, Update, error_code};

pub(crate) struct Stdio {
    link: Arc<Connection>,
    reader: JoinHandle<()>,
    /// For `initialize`.
    meta: Option<Value>,
    auth_method: Option<String>,
    /// The parameters of `session/new`.
    new_session: Value,
    offers: Offers,
}

/// What the driver shares with its reader.
struct Connection {
    stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    feed: Feed,
    noise: Noise,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: Calls<Waiter>,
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
        let link = Arc::new(Connection { stdin: Some(stdin).into(), feed, noise, state: Mutex::default() });
        let reader = tokio::spawn(Arc::clone(&link).read(stdout));
        Self { reader, link, meta: None, auth_method: None, new_session, offers: Offers::default() }
    }

    pub(crate) fn authenticating(self, method: Option<&str>) -> Self {
        Self { auth_method: method.map(String::from), ..self }
    }

    pub(crate) fn with_initialize_meta(self, meta: Option<Value>) -> Self {
        Self { meta, ..self }
    }

    /// Once stdout has ended, the waiter is dropped.
    async fn send(&mut self, method: &str, params: &Value, waiter: Waiter) {
        let line = {
            let mut state = self.link.state();
            state.ended.is_none().then(|| state.calls.start(method, params, waiter))
        };
        if let Some(line) = line {
            self.link.write(&line).await;
        }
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
            UNSUPPORTED_VERSION if method == "initialize" => speaks_a_later_version(LaterVersion),
            AUTH_REQUIRED if !self.offers.auth_methods.is_empty() => code.because(text!(
                "{}. If it must be signed in, set `authenticate` in the target file to one of: {}",
                message,
                Text::join(self.offers.auth_methods.iter().take(16).map(|method| quote(method)), ", ")
            )),
            _ => code.because(message),
        }
    }
}

fn speaks_a_later_version(refusal: LaterVersion) -> Failure {
    let message = text!("{}. Start it with version 1 enabled, if it has a switch for that", Text::harmless(refusal));
    FailureCode::HarnessError.because(message)
}

fn details(error: &RpcError) -> String {
    error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default()
}

impl Driver for Stdio {
    const BOOT_SIGN: &str = "response to initialize";

    async fn boot(&mut self) -> Result<Booted, Failure> {
        let params = client::initialize_params("firstout", self.meta.take());
        let (result, at) = self.call("initialize", &params, FailureCode::DaemonExitedBeforeListen).await?;
        self.offers = Offers::read(&result).map_err(speaks_a_later_version)?;
        Ok(Booted { at, initialize_result: Some(result) })
    }

    async fn create_session(&mut self) -> Result<(String, Instant), Failure> {
        const CODE: FailureCode = FailureCode::SessionCreateFailed;
        if let Some(method) = self.auth_method.take() {
            self.call("authenticate", &client::authenticate_params(&method), CODE).await?;
        }
        let (result, at) = self.call("session/new", &self.new_session.clone(), CODE).await?;
        Ok((super::session_id(result.as_bytes())?, at))
    }

    async fn open_events(&mut self, _: &str) -> Result<Option<Instant>, Failure> {
        Ok(None)
    }

    async fn prompt(&mut self, session: &str, text: &str) -> Result<Option<Instant>, Failure> {
        let id = self.link.state().calls.next_id();
        self.link.feed.accept(id.to_string());
        let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        self.send("session/prompt", &params, Waiter::Turn { session: session.into() }).await;
        Ok(None)
    }

    async fn close_events(&mut self) {}

    async fn close_session(&mut self, session: &str) -> Result<(), Failure> {
        if !self.offers.has_session_method("close") {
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

impl Connection {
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
                Some(Message::Request { id, method, .. }) => self.write(&client::refusal(id, &method)).await,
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
        *self.state() = State { calls: Calls::default(), ended: Some(failure.clone()) };
        self.feed.stream_ended(None, failure);
    }

    /// Over stdio an update names no prompt: it belongs to the one that its session is in.
    fn pass_on(&self, session: &str, at: Instant, payload: impl FnOnce() -> Payload) {
        let event =
            |at_ms, prompt_id| Event { at_ms, prompt_id, id: None, server_timestamp_ms: None, payload: payload() };
        self.feed.event(session, at, event);
    }

    fn deliver(&self, id: &RawValue, outcome: Result<&RawValue, RpcError>, at: Instant) {
        let Some(waiter) = self.state().calls.answered(id) else { return };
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
