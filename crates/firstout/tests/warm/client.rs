//! A launched command, and a plain ACP client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::wait_for;

pub(crate) struct Client {
    pub(crate) child: Child,
    pub(crate) stdin: Option<ChildStdin>,
    lines: Receiver<Vec<u8>>,
    stderr: Option<JoinHandle<Vec<u8>>>,
    /// All that was read so far.
    pub(crate) stdout: Vec<u8>,
}

pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Client {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::spawn(command.stdin(Stdio::piped()))
    }

    /// Sends `initialize` before the start, since with `--session` the shim waits only a second for it.
    pub(crate) fn initializing(command: &mut Command, params: &Value) -> Self {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(request("initialize", params).as_bytes()).unwrap();
        let mut client = Self::spawn(command.stdin(reader));
        // Drops our copy of the reader.
        command.stdin(Stdio::null());
        client.stdin = Some(OwnedFd::from(writer).into());
        client
    }

    pub(crate) fn initialized(command: &mut Command) -> Self {
        let mut client = Self::initializing(command, &usual_greeting());
        client.result("initialize");
        client
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut stderr) = (BufReader::new(child.stdout.take().unwrap()), child.stderr.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while stdout.read_until(b'\n', &mut line).unwrap() > 0 && sender.send(std::mem::take(&mut line)).is_ok() {}
        });
        let stderr = std::thread::spawn(move || {
            let mut bytes = Vec::new();
            stderr.read_to_end(&mut bytes).unwrap();
            bytes
        });
        Self { stdin: child.stdin.take(), child, lines, stderr: Some(stderr), stdout: Vec::new() }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// `None` at the end of stdout.
    pub(crate) fn line(&mut self) -> Option<Vec<u8>> {
        match self.lines.recv_timeout(Duration::from_mins(2)) {
            Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {
                panic!(
                    "stdout is silent after {}",
                    String::from_utf8_lossy(self.stdout.rchunks(2000).next().unwrap_or_default())
                )
            }
            line => line.ok().inspect(|line| self.stdout.extend(line)),
        }
    }

    pub(crate) fn call(&mut self, method: &str, params: &Value) -> Value {
        self.send(method, params);
        self.result(method)
    }

    /// The method's name is also the request's id.
    pub(crate) fn send(&mut self, method: &str, params: &Value) {
        self.write(request(method, params).as_bytes());
    }

    pub(crate) fn result(&mut self, method: &str) -> Value {
        loop {
            let line = self.line().unwrap_or_else(|| panic!("no answer to {method}"));
            let frame: Value = serde_json::from_slice(&line).unwrap_or_default();
            if frame["id"] == method {
                assert!(frame.get("error").is_none(), "{frame}");
                return frame["result"].clone();
            }
        }
    }

    pub(crate) fn initialize(&mut self) -> Value {
        self.call("initialize", &usual_greeting())
    }

    /// The pid of the scripted agent that answers.
    pub(crate) fn agent_pid(&mut self) -> u32 {
        let session = self.call("session/new", &json!({}));
        session["sessionId"].as_str().unwrap().split('-').nth(1).unwrap().parse().unwrap()
    }

    /// Closes stdin first.
    pub(crate) fn finish(mut self) -> Ended {
        self.stdin = None;
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Ended {
        let status = wait_for("the launch to end", || self.child.try_wait().unwrap());
        while self.line().is_some() {}
        let stderr = String::from_utf8_lossy(&self.stderr.take().unwrap().join().unwrap()).into_owned();
        Ended { status, stdout: std::mem::take(&mut self.stdout), stderr }
    }
}

fn request(method: &str, params: &Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
}

fn usual_greeting() -> Value {
    json!({"protocolVersion": 1, "clientCapabilities": {}})
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
