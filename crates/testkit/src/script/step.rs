//! The things that a scripted agent can do.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Script;

/// One action. Times are milliseconds.
///
/// Texts, paths and the strings inside JSON values may hold `{{pid}}`, `{{session}}`, `{{prompt}}`, `{{id}}` (the
/// request's id as JSON; in a daemon, the prompt's id), `{{answer}}` (of the latest `Provider` or `Ask`), `{{n}}`
/// (the round of `Repeat`), `{{now}}` (microseconds on the machine's monotonic clock), `{{cwd}}`,
/// `{{env:NAME}}`, `{{file:PATH}}` (its text now; `~` is `HOME`) and `{{var:NAME}}`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    Sleep(u64),
    /// Sleeps up to `max_ms`, drawn from the seed and the launch's number in the log (without a log, the pid).
    Jitter {
        seed: u64,
        max_ms: u64,
    },
    /// Uses this much CPU time.
    Burn(u64),
    /// Touches this many bytes and keeps them.
    Allocate(usize),
    /// Stops this hook for good. Other requests are still served, unless it is a start hook.
    Hang,
    Exit(i32),
    /// Dies of SIGKILL.
    Crash,

    /// One write.
    Stdout(Bytes),
    /// Writes of `size` bytes, a millisecond apart.
    StdoutInPieces {
        bytes: Bytes,
        size: usize,
    },
    Stderr(Bytes),
    CloseStdout,
    /// Copies stdin to stdout until it ends, like `cat`. For a start hook.
    CopyStdin,

    /// Adds a text to the log.
    Note(String),
    /// Keeps a text for `{{var:NAME}}`.
    Remember {
        name: String,
        text: String,
    },
    WriteFile {
        path: String,
        text: String,
    },
    WaitForFile(String),
    /// Connects to a Unix socket, if it can.
    Connect(String),

    Repeat(u64, Vec<Step>),
    Forever(Vec<Step>),
    /// Takes the steps on another thread and goes on.
    Background(Vec<Step>),
    /// Takes the steps if `text` contains `part`.
    IfContains {
        text: String,
        part: String,
        steps: Vec<Step>,
    },
    /// Takes the steps only in these launches of the scripts with this name and log, counted from 1.
    InLaunches(RangeInclusive<u64>, Vec<Step>),
    /// Waits until no request is being served. For an EOF hook.
    Drain,

    /// Starts a child, such as [`Script::idle`], and goes on once its signal handling is in place.
    Spawn(Script),
    /// Like `Spawn`, under `setsid`.
    Detach(Script),
    /// Runs a child on the same stdio, forwards no signal, and exits as it does. For a start hook.
    Launch(Script),
    /// Runs a child with no stdio and waits for it.
    Run(Script),
    /// Starts each stdio MCP server of the request, and waits for its answer to `initialize`.
    StartMcpServers,
    /// Starts each of the `mcpServers` in a JSON file, and waits for its tools. `{{var:tools}}` then has their names,
    /// one on a line, each as `mcp_SERVER_TOOL`.
    StartServersIn(String),

    /// Sends a `session/update` with this `update`.
    Update(Value),
    /// Sends one message chunk.
    Say(Bytes),
    /// Sends message chunks as fast as it can. Their texts count from `0`, padded with spaces to `width`.
    Burst {
        count: u64,
        width: usize,
    },
    /// Sends any frame. A daemon sends it as an event, adding `v` and `id` unless they are there (null: left out).
    Send(Value),
    /// Sends a request and waits for the response, which becomes `{{answer}}`.
    Ask {
        id: Value,
        method: String,
        params: Value,
    },
    Provider(ProviderCall),
    /// Waits for `session/cancel`. The turn then ends as `cancelled`.
    WaitForCancel,
    /// Responds with this result.
    Reply(Value),
    /// Responds with this error object.
    Fail(Value),
    /// Never responds.
    NoReply,

    /// Daemon: responds with this status and body.
    Http(u16, Bytes),
    /// Daemon: runs the turn to its end now, so that its events precede the 202.
    RunTurn,
    /// Daemon: ends the session's event streams.
    EndStreams,
    /// Daemon: kills the ACP child and starts another.
    ReplaceChild,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Bytes {
    Text(String),
    Raw(Vec<u8>),
    /// A text many times over.
    Repeated(String, usize),
}

impl<T: Into<String>> From<T> for Bytes {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// A request to `OPENAI_BASE_URL`. By default it streams, and has `OPENAI_MODEL`, one tool and the prompt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ProviderCall {
    /// The whole path, in place of the base's and `/chat/completions`.
    pub path: Option<String>,
    /// Keys that replace those of the usual body. A null removes one.
    pub body: Value,
    /// Keeps the answer from the client.
    pub silent: bool,
}

impl Step {
    pub fn say(text: &str) -> Self {
        Self::Say(text.into())
    }

    pub fn think(text: &str) -> Self {
        Self::Update(json!({"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": text}}))
    }

    pub fn stdout(text: &str) -> Self {
        Self::Stdout(text.into())
    }

    pub fn stderr(text: &str) -> Self {
        Self::Stderr(text.into())
    }

    pub fn note(text: &str) -> Self {
        Self::Note(text.into())
    }

    pub fn burst(count: u64) -> Self {
        Self::Burst { count, width: 0 }
    }

    /// Writes `bytes` of log lines to stderr.
    pub fn stderr_flood(bytes: usize) -> Self {
        Self::Stderr(Bytes::Repeated("stderr is noisy\n".into(), bytes / 16))
    }

    /// Writes to stdout without end and without a newline.
    pub fn endless_line() -> Self {
        Self::Forever(vec![Self::Stdout(Bytes::Repeated("x".into(), 1 << 16))])
    }

    /// Responds with a JSON-RPC error.
    pub fn fail(code: i64, message: &str) -> Self {
        Self::Fail(json!({"code": code, "message": message}))
    }

    /// The usual Provider request, with its answer relayed.
    pub fn call_provider() -> Self {
        Self::Provider(ProviderCall::default())
    }

    /// A Provider request with these keys changed, whose answer the client does not get.
    pub fn side_request(body: Value) -> Self {
        Self::Provider(ProviderCall { path: None, body, silent: true })
    }

    /// Asks for permission, with the options `allow` and `reject`.
    pub fn ask_permission(id: Value) -> Self {
        let params = json!({
            "sessionId": "{{session}}",
            "toolCall": {"toolCallId": "call-1", "title": "Run a command", "kind": "execute", "status": "pending"},
            "options": [
                {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
                {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
            ],
        });
        Self::Ask { id, method: "session/request_permission".into(), params }
    }
}
