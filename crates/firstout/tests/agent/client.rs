//! A plain ACP client for the tests, and a model that does as it is told.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use testkit::http::EVENT_STREAM_HEAD;
use testkit::{MockProvider, ProviderReply};

pub(crate) fn command(base_url: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_firstout"));
    command.arg("agent").env_clear().env("OPENAI_BASE_URL", base_url).env("OPENAI_MODEL", "test-model");
    command
}

/// Obeys the last message: `call NAME ARGUMENTS`, `stall` or `status CODE BODY`. It repeats anything else.
pub(crate) fn model() -> MockProvider {
    MockProvider::start(|request| {
        let last = request.body["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().unwrap();
        match text.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["call", name, arguments] => ProviderReply::Deltas(vec![
                json!({ "tool_calls": [{ "index": 0, "id": "call-1", "function": { "name": name, "arguments": "" } }] }),
                json!({ "tool_calls": [{ "index": 0, "function": { "arguments": arguments } }] }),
            ]),
            ["stall"] => ProviderReply::Stall(vec![json!({ "content": "so far" })]),
            ["status", code, body] => refusal(code.parse().unwrap(), "retry-after: 0", body),
            _ => ProviderReply::Deltas(vec![
                json!({ "reasoning_content": "hm" }),
                json!({ "content": "heard: " }),
                json!({ "content": text }),
            ]),
        }
    })
}

pub(crate) fn refusal(status: u16, headers: &str, body: &str) -> ProviderReply {
    ProviderReply::Raw(format!("HTTP/1.1 {status} \r\nconnection: close\r\n{headers}\r\n\r\n{body}"))
}

/// A stream of exactly these events, and `[DONE]`.
pub(crate) fn events(events: &[Value]) -> ProviderReply {
    let lines: Vec<_> = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    ProviderReply::Raw(format!("{EVENT_STREAM_HEAD}\r\n{}data: [DONE]\n\n", lines.concat()))
}

/// An agent with one session, whose model gives fixed replies in order.
pub(crate) struct Chat {
    pub(crate) model: MockProvider,
    pub(crate) client: Client,
    pub(crate) session: String,
    _tree: Tree,
}

impl Chat {
    pub(crate) fn new(replies: impl Into<Vec<ProviderReply>>) -> Self {
        let (model, tree) = (MockProvider::replying(replies), Tree::new(&[]));
        let mut client = Client::of(&model);
        Self { session: client.new_session(&tree.path("work")), model, client, _tree: tree }
    }

    pub(crate) fn prompt(&mut self, text: &str) -> Answer {
        self.client.prompt(&self.session, text)
    }
}

/// A temporary folder with these files. The workspace is its `work`.
pub(crate) struct Tree(TempDir);

impl Tree {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(tree.path("work")).unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(tree.path(name).parent().unwrap()).unwrap();
            std::fs::write(tree.path(name), text).unwrap();
        }
        tree
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }
}

pub(crate) struct Client {
    pub(crate) child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: NamedTempFile,
}

/// A response, and the updates that came before it.
pub(crate) struct Answer {
    pub(crate) updates: Vec<Value>,
    pub(crate) response: Value,
}

impl Answer {
    pub(crate) fn text(&self, kind: &str) -> String {
        let chunks = self.updates.iter().filter(|update| update["sessionUpdate"] == kind);
        chunks.map(|update| update["content"]["text"].as_str().unwrap()).collect()
    }

    pub(crate) fn stop_reason(&self) -> &str {
        self.response["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("{}", self.response))
    }

    pub(crate) fn error(&self) -> &str {
        self.response["error"]["message"].as_str().unwrap_or_else(|| panic!("{}", self.response))
    }
}

impl Client {
    pub(crate) fn start(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), stderr, child }
    }

    pub(crate) fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    pub(crate) fn of(model: &MockProvider) -> Self {
        Self::start(&mut command(&model.base_url()))
    }

    pub(crate) fn write(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(crate) fn read(&mut self) -> Value {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub(crate) fn answer(&mut self) -> Answer {
        let mut updates = Vec::new();
        loop {
            match self.read() {
                response if response.get("id").is_some() => return Answer { updates, response },
                update => updates.push(update["params"]["update"].clone()),
            }
        }
    }

    pub(crate) fn send(&mut self, method: &str, params: &Value) {
        self.write(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }));
    }

    pub(crate) fn call(&mut self, method: &str, params: &Value) -> Answer {
        self.send(method, params);
        self.answer()
    }

    pub(crate) fn new_session(&mut self, cwd: &Path) -> String {
        let answer = self.call("session/new", &json!({ "cwd": cwd, "mcpServers": [] }));
        answer.response["result"]["sessionId"].as_str().unwrap().into()
    }

    pub(crate) fn begin_prompt(&mut self, session: &str, text: &str) {
        self.send("session/prompt", &json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }));
    }

    pub(crate) fn prompt(&mut self, session: &str, text: &str) -> Answer {
        self.begin_prompt(session, text);
        self.answer()
    }

    pub(crate) fn cancel(&mut self, session: &str) {
        self.write(json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } }));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The latest request's messages after the system's, each as `role: content`.
pub(crate) fn history(model: &MockProvider) -> Vec<String> {
    let request = model.requests().pop().unwrap();
    let line = |message: &Value| {
        format!("{}: {}", message["role"].as_str().unwrap(), message["content"].as_str().unwrap_or("-"))
    };
    request.body["messages"].as_array().unwrap()[1..].iter().map(line).collect()
}
