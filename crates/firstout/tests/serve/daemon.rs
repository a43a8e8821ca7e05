//! A running daemon, and the calls that most tests make on it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Script, Signal, wait_for, wait_until};

use crate::client::{Connection, Headers, Reply, Stream, TOKEN};

pub(crate) const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");

pub(crate) struct Daemon {
    process: Child,
    pub(crate) address: String,
    folder: TempDir,
}

/// `firstout serve` on a free port, with an empty environment but for the token.
pub(crate) fn serve(flags: &[&str]) -> Command {
    let mut command = Command::new(FIRSTOUT);
    command.args(["serve", "--port", "0"]).args(flags).env_clear().env("FIRSTOUT_SERVER_TOKEN", TOKEN);
    command.stdin(Stdio::null());
    command
}

impl Daemon {
    pub(crate) fn start(script: &Script) -> Self {
        Self::with(&[], script)
    }

    pub(crate) fn with(flags: &[&str], script: &Script) -> Self {
        Self::spawn(serve(flags).arg("--").args(script.command()))
    }

    /// Runs `command` in a new folder, unless it has one, and waits until it listens.
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        if command.get_current_dir().is_none() {
            command.current_dir(folder.path());
        }
        let stderr = File::create(folder.path().join("stderr")).unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().map(Result::unwrap);
        let address = line.as_ref().and_then(|line| line.split_once(" serve listening on http://"));
        let address = address.and_then(|(_, rest)| rest.split(' ').next()).unwrap_or_default().to_owned();
        let daemon = Self { process, address, folder };
        assert!(!daemon.address.is_empty(), "not listening: {line:?} {}", daemon.stderr());
        daemon
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn workspace(&self) -> String {
        self.folder.path().canonicalize().unwrap().to_str().unwrap().into()
    }

    pub(crate) fn list_path(&self) -> String {
        format!("/workspace/{}/sessions", self.workspace().replace('/', "%2F"))
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap()
    }

    pub(crate) fn send(&self, line: &str, headers: Headers, body: &str) -> Reply {
        Connection::open(&self.address).send(line, headers, body)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), &[], "")
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Reply {
        self.send(&format!("POST {path}"), &[], &body.to_string())
    }

    pub(crate) fn try_create(&self) -> Reply {
        self.post("/session", &json!({"sessionScope": "thread"}))
    }

    #[track_caller]
    pub(crate) fn create(&self) -> Session<'_> {
        self.session(&self.try_create().expect(200))
    }

    /// The session in an answer to create, load or resume.
    pub(crate) fn session(&self, answer: &Value) -> Session<'_> {
        let text = |name: &str| answer[name].as_str().unwrap().to_owned();
        Session { daemon: self, id: text("sessionId"), client: text("clientId") }
    }

    /// `runtime.channel` of the daemon's status.
    pub(crate) fn channel(&self) -> Value {
        self.get("/daemon/status").expect(200)["runtime"]["channel"].take()
    }

    pub(crate) fn agent_pid(&self) -> u32 {
        let live = || Some(self.channel()).filter(|channel| channel["live"] == true);
        wait_for("the agent to be ready", live)["pid"].as_u64().unwrap().try_into().unwrap()
    }

    pub(crate) fn stop(&mut self, signal: Signal) -> ExitStatus {
        testkit::signal(self.pid(), signal);
        wait_for("the daemon to exit", || self.process.try_wait().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            self.stop(Signal::TERM);
        }
        if std::thread::panicking() {
            eprintln!("the daemon's stderr:\n{}", self.stderr());
        }
    }
}

/// One client's handle on a session.
pub(crate) struct Session<'a> {
    daemon: &'a Daemon,
    pub(crate) id: String,
    pub(crate) client: String,
}

pub(crate) fn prompt_body(text: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": text}]})
}

impl Session<'_> {
    pub(crate) fn send(&self, method: &str, route: &str, body: &str) -> Reply {
        self.daemon.send(&format!("{method} /session/{}{route}", self.id), &[("x-qwen-client-id", &self.client)], body)
    }

    pub(crate) fn get(&self, route: &str) -> Reply {
        self.send("GET", route, "")
    }

    pub(crate) fn post(&self, route: &str, body: &Value) -> Reply {
        self.send("POST", route, &body.to_string())
    }

    pub(crate) fn close(&self) -> Reply {
        self.send("DELETE", "", "")
    }

    /// Returns the prompt's id.
    #[track_caller]
    pub(crate) fn prompt(&self, text: &str) -> Value {
        self.post("/prompt", &prompt_body(text)).expect(202)["promptId"].take()
    }

    #[track_caller]
    pub(crate) fn events(&self) -> Stream {
        self.events_with("", &[])
    }

    #[track_caller]
    pub(crate) fn events_after(&self, cursor: &Value) -> Stream {
        self.events_with("", &[("last-event-id", &cursor.to_string())])
    }

    #[track_caller]
    pub(crate) fn events_with(&self, query: &str, headers: Headers) -> Stream {
        Connection::open(&self.daemon.address).into_stream(&format!("/session/{}/events{query}", self.id), headers)
    }

    /// Runs a turn that must complete, and returns its events.
    #[track_caller]
    pub(crate) fn turn(&self, text: &str) -> Vec<Value> {
        let mut events = self.events();
        self.prompt(text);
        events.until("turn_complete")
    }

    pub(crate) fn wait_idle(&self) {
        wait_until("the session to be idle", || self.get("/status").expect(200)["hasActivePrompt"] == false);
    }
}
