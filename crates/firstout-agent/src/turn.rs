//! One prompt: ask the model, run the tools that it calls, and ask again until it has answered.

use agent_client_protocol_schema::v1::{
    ContentChunk, SessionId, SessionNotification, SessionUpdate, StopReason, ToolCall, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields, ToolKind,
};
use firstout_acp::encode;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::lazy::Lazy;
use crate::provider::{Call, Delta, Failure, Finish, Provider, Reply};
use crate::tools::{Invocation, Tools};
use crate::transport::Output;
use crate::workspace::Workspace;

const MAX_REQUESTS: usize = 50;
/// Several times the largest context windows.
const MAX_HISTORY_BYTES: usize = 32 << 20;
/// Stands in for an answer or result that never came: chat templates insist that each question and call has one.
const INTERRUPTED: &str = "[interrupted]";

/// A session's messages, kept as the JSON that each request repeats.
pub(crate) struct History(Vec<Box<RawValue>>);

impl History {
    pub(crate) fn new(system_message: &str) -> Self {
        let mut history = Self(Vec::new());
        history.say("system", system_message);
        history
    }

    fn push(&mut self, message: &Value) {
        self.0.push(to_raw_value(message).expect("keys are strings"));
    }

    fn say(&mut self, role: &str, text: &str) {
        self.push(&json!({ "role": role, "content": text }));
    }

    fn messages(&self) -> Result<&[Box<RawValue>], String> {
        if self.0.iter().map(|message| message.get().len()).sum::<usize>() > MAX_HISTORY_BYTES {
            return Err(format!("The conversation would pass the limit of {} MiB.", MAX_HISTORY_BYTES >> 20));
        }
        Ok(&self.0)
    }
}

pub(crate) struct Turn<'a> {
    pub(crate) session_id: &'a SessionId,
    pub(crate) workspace: &'a Workspace,
    pub(crate) provider: &'a Lazy<Provider>,
    pub(crate) tools: &'a Tools,
    pub(crate) output: &'a Output,
    pub(crate) cancel: &'a CancellationToken,
}

impl Turn<'_> {
    /// A turn that fails or is refused leaves the history as it was, so that it cannot spoil the next.
    pub(crate) async fn run(&self, prompt: &str, history: &mut History) -> Result<StopReason, String> {
        let before = history.0.len();
        history.say("user", prompt);
        let outcome = self.converse(history).await;
        if matches!(outcome, Err(_) | Ok(StopReason::Refusal)) {
            history.0.truncate(before);
        }
        outcome
    }

    async fn converse(&self, history: &mut History) -> Result<StopReason, String> {
        for _ in 0..MAX_REQUESTS {
            let mut reply = Reply::default();
            let asked = self.cancel.run_until_cancelled(self.ask(history, &mut reply)).await;
            let cut_short = match reply.finish {
                _ if self.cancel.is_cancelled() => Some(StopReason::Cancelled),
                _ if let Some(Err(failure)) = asked => return Err(failure),
                Some(Finish::TokenLimit) => Some(StopReason::MaxTokens),
                Some(Finish::Filtered) => Some(StopReason::Refusal),
                Some(Finish::Complete) | None => None,
            };
            if let Some(stop) = cut_short {
                history.push(&reply.partial_message(INTERRUPTED));
                return Ok(stop);
            }
            for call in reply.calls.iter_mut().filter(|call| call.id.is_empty()) {
                call.id = Uuid::new_v4().simple().to_string();
            }
            history.push(&reply.message());
            if reply.calls.is_empty() {
                return Ok(StopReason::EndTurn);
            }
            for call in &reply.calls {
                let result = if self.cancel.is_cancelled() { INTERRUPTED.into() } else { self.call_tool(call).await };
                history.push(&json!({ "role": "tool", "tool_call_id": call.id, "content": result }));
            }
        }
        history.say("assistant", INTERRUPTED);
        Ok(if self.cancel.is_cancelled() { StopReason::Cancelled } else { StopReason::MaxTurnRequests })
    }

    /// Fills `reply`, asking again while the Provider is busy.
    async fn ask(&self, history: &History, reply: &mut Reply) -> Result<(), String> {
        let (provider, messages) = (self.provider.get().await?, history.messages()?);
        let mut retries_made = 0;
        while let Err(failure) = self.relay(&provider, messages, reply).await {
            *reply = Reply::default();
            let wait = failure.wait(retries_made, getrandom::u32().unwrap_or_default().to_le_bytes()[0])?;
            crate::warn(format_args!("Trying again in {:.1} s. {}", wait.as_secs_f64(), failure.message));
            tokio::time::sleep(wait).await;
            retries_made += 1;
        }
        Ok(())
    }

    async fn relay(&self, provider: &Provider, messages: &[Box<RawValue>], reply: &mut Reply) -> Result<(), Failure> {
        let mut stream = provider.stream(messages, &self.tools.definitions).await?;
        while let Some(deltas) = stream.advance(reply).await? {
            for delta in deltas {
                self.update(match delta {
                    Delta::Text(text) => SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())),
                    Delta::Reasoning(text) => SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())),
                })
                .await;
            }
        }
        Ok(())
    }

    async fn call_tool(&self, call: &Call) -> String {
        // The client needs an id that is unique in the session, which a model's is not.
        let id = Uuid::new_v4().to_string();
        let invocation = Invocation::parse(&call.name, &call.arguments);
        let (title, kind) =
            invocation.as_ref().map_or_else(|_| ("Invalid tool call".into(), ToolKind::Other), Invocation::heading);
        let input = serde_json::from_str::<Value>(&call.arguments).ok();
        let announced = ToolCall::new(id.clone(), title).kind(kind).status(ToolCallStatus::InProgress).raw_input(input);
        self.update(SessionUpdate::ToolCall(announced)).await;

        let work = async { self.tools.run(invocation?, self.workspace).await };
        let (status, text) = match self.cancel.run_until_cancelled(work).await {
            Some(Ok(text)) => (ToolCallStatus::Completed, text),
            Some(Err(text)) => (ToolCallStatus::Failed, text),
            None => (ToolCallStatus::Failed, INTERRUPTED.into()),
        };
        let fields = ToolCallUpdateFields::new().status(status).content(vec![text.clone().into()]);
        self.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields))).await;
        text
    }

    async fn update(&self, update: SessionUpdate) {
        let params = SessionNotification::new(self.session_id.clone(), update);
        self.output.send(encode::notification("session/update", params)).await;
    }
}
