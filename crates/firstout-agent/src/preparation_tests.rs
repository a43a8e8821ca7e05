//! When the Provider is loaded, seen through a loader and an output that the test can each hold up.

use std::io::{self, PipeWriter, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use firstout_acp::encode;
use firstout_profile::Collector;
use serde_json::{Value, json};
use testkit::{MockProvider, wait_until};

use super::{Config, Endpoint, Preparation, Provider, ProviderSettings, Server, Tools, transport};

const PATIENCE: Duration = Duration::from_secs(90);

/// Gives something that must not happen the time to happen.
fn settle() {
    thread::sleep(Duration::from_millis(100));
}

/// Locking a gate holds up whatever passes through it.
#[derive(Default)]
struct Controls {
    load_gate: Mutex<()>,
    write_gate: Mutex<()>,
    loads: AtomicUsize,
    writes_begun: AtomicUsize,
}

struct Sink(Arc<Controls>, mpsc::Sender<Value>);

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.writes_begun.fetch_add(1, SeqCst);
        drop(self.0.write_gate.lock());
        self.1.send(serde_json::from_slice(line)?).map_err(io::Error::other)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Agent {
    controls: Arc<Controls>,
    provider: MockProvider,
    stdin: PipeWriter,
    stdout: mpsc::Receiver<Value>,
    server: JoinHandle<io::Result<()>>,
}

impl Agent {
    fn start() -> Self {
        Self::with(Preparation::AfterSessionNew, |_, endpoint| Provider::load(endpoint))
    }

    /// `load` is told how many loads came before it.
    fn with(preparation: Preparation, load: fn(usize, Arc<Endpoint>) -> Result<Provider, String>) -> Self {
        static INACTIVE: Collector = Collector::new();
        let (controls, provider) = (Arc::new(Controls::default()), MockProvider::answering("hello"));
        let settings = ProviderSettings { base_url: Some(provider.base_url()), ..ProviderSettings::default() };
        let observer = controls.clone();
        let config = Config {
            endpoint: Endpoint::new(settings).map(Arc::new),
            load: Arc::new(move |endpoint| {
                let earlier = observer.loads.fetch_add(1, SeqCst);
                drop(observer.load_gate.lock());
                load(earlier, endpoint)
            }),
            tools: Arc::new(Tools::new(None)),
            preparation,
            startup: &INACTIVE,
        };
        let ((source, stdin), (lines, stdout)) = (io::pipe().unwrap(), mpsc::channel());
        let (input, output) = transport::open(source, Sink(controls.clone(), lines)).unwrap();
        let server = thread::spawn(|| Server::new(config, output).run(super::runtime()?, input));
        Self { controls, provider, stdin, stdout, server }
    }

    fn send(&self, method: &str, params: Value) {
        (&self.stdin).write_all(&encode::request(method, method, params)).unwrap();
    }

    fn response(&self) -> Value {
        std::iter::repeat_with(|| self.stdout.recv_timeout(PATIENCE).unwrap())
            .find(|frame| frame.get("id").is_some())
            .unwrap()
    }

    fn call(&self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.response()
    }

    fn new_session(&self) -> Value {
        self.call("session/new", workspace())["result"]["sessionId"].clone()
    }

    fn loads(&self) -> usize {
        self.controls.loads.load(SeqCst)
    }
}

fn workspace() -> Value {
    json!({ "cwd": env!("CARGO_MANIFEST_DIR"), "mcpServers": [] })
}

fn prompt(session: &Value) -> Value {
    json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "hi" }] })
}

#[test]
fn the_load_starts_only_once_the_result_has_been_written() {
    let agent = Agent::start();
    let held = agent.controls.write_gate.lock();
    agent.send("session/new", workspace());
    wait_until("the write to begin", || agent.controls.writes_begun.load(SeqCst) == 1);
    settle();
    assert_eq!(agent.loads(), 0);
    drop(held);
    wait_until("the load", || agent.loads() == 1);
}

#[test]
fn a_result_that_could_not_be_written_starts_nothing() {
    let Agent { controls, mut stdin, stdout, server, .. } = Agent::start();
    drop(stdout);
    stdin.write_all(&encode::request(1, "session/new", workspace())).unwrap();
    server.join().unwrap().unwrap();
    settle();
    assert_eq!((controls.writes_begun.load(SeqCst), controls.loads.load(SeqCst)), (1, 0));
}

#[test]
fn no_other_request_and_no_failed_one_starts_it() {
    let agent = Agent::start();
    assert!(agent.call("initialize", json!({ "protocolVersion": 1 }))["result"].is_object());
    assert!(agent.call("session/new", json!({ "cwd": "relative", "mcpServers": [] }))["error"].is_object());
    for method in ["authenticate", "session/load", "session/resume", "session/fork", "session/list"] {
        agent.call(method, workspace());
    }
    (&agent.stdin).write_all(&encode::notification("session/new", workspace())).unwrap();
    settle();
    assert_eq!(agent.loads(), 0);
}

#[test]
fn a_slow_load_delays_no_response() {
    let agent = Agent::start();
    let _held = agent.controls.load_gate.lock();
    assert!(agent.new_session().is_string());
    wait_until("the load", || agent.loads() == 1);
    assert!(agent.new_session().is_string());
    wait_until("the second session's own load", || agent.loads() == 2);
}

#[test]
fn an_immediate_prompt_joins_the_load_and_later_ones_reuse_it() {
    let agent = Agent::start();
    let held = agent.controls.load_gate.lock();
    let session = agent.new_session();
    agent.send("session/prompt", prompt(&session));
    settle();
    drop(held);
    assert_eq!(agent.response()["result"]["stopReason"], "end_turn");
    assert_eq!(agent.call("session/prompt", prompt(&session))["result"]["stopReason"], "end_turn");
    assert_eq!((agent.loads(), agent.provider.requests().len()), (1, 2));
}

#[test]
fn preparing_opens_no_connection() {
    let agent = Agent::start();
    agent.new_session();
    wait_until("the load", || agent.loads() == 1);
    settle();
    assert_eq!(agent.provider.connections(), 0);
}

#[test]
fn a_failed_load_is_kept_for_every_prompt_of_its_session() {
    let agent = Agent::with(Preparation::AfterSessionNew, |earlier, endpoint| {
        if earlier == 0 { Err("no certificates".into()) } else { Provider::load(endpoint) }
    });
    let session = agent.new_session();
    wait_until("the load", || agent.loads() == 1);
    for _ in 0..2 {
        assert_eq!(agent.call("session/prompt", prompt(&session))["error"]["message"], "no certificates");
    }
    assert_eq!(agent.loads(), 1);
    assert_eq!(agent.call("session/prompt", prompt(&agent.new_session()))["result"]["stopReason"], "end_turn");
}

#[test]
fn without_preparation_the_first_prompt_loads() {
    let agent = Agent::with(Preparation::Never, |_, endpoint| Provider::load(endpoint));
    let session = agent.new_session();
    settle();
    assert_eq!(agent.loads(), 0);
    assert_eq!(agent.call("session/prompt", prompt(&session))["result"]["stopReason"], "end_turn");
    assert_eq!(agent.loads(), 1);
}

#[test]
fn a_cancelled_prompt_leaves_the_load_for_the_next() {
    let agent = Agent::with(Preparation::Never, |_, endpoint| Provider::load(endpoint));
    let held = agent.controls.load_gate.lock();
    let session = agent.new_session();
    agent.send("session/prompt", prompt(&session));
    wait_until("the load", || agent.loads() == 1);
    (&agent.stdin).write_all(&encode::notification("session/cancel", json!({ "sessionId": session }))).unwrap();
    assert_eq!(agent.response()["result"]["stopReason"], "cancelled");
    drop(held);
    assert_eq!(agent.call("session/prompt", prompt(&session))["result"]["stopReason"], "end_turn");
    assert_eq!(agent.loads(), 1);
}

#[test]
fn closing_a_session_mid_load_sends_nothing_and_keeps_nothing() {
    static LOADED: Mutex<Option<Arc<Endpoint>>> = Mutex::new(None);
    let agent = Agent::with(Preparation::AfterSessionNew, |_, endpoint| {
        let provider = Provider::load(endpoint.clone());
        *LOADED.lock().unwrap() = Some(endpoint);
        provider
    });
    let held = agent.controls.load_gate.lock();
    let session = agent.new_session();
    wait_until("the load", || agent.loads() == 1);
    agent.send("session/prompt", prompt(&session));
    agent.send("session/close", json!({ "sessionId": session }));
    assert_eq!(agent.response()["result"]["stopReason"], "cancelled");
    assert_eq!(agent.response()["result"], json!({}));
    drop(held);
    // The server's reference and this test's; a Provider would hold a third.
    wait_until("the Provider to be dropped", || LOADED.lock().unwrap().as_ref().map(Arc::strong_count) == Some(2));
    assert_eq!(agent.provider.connections(), 0);
}

#[test]
fn shutdown_does_not_wait_for_a_load() {
    let agent = Agent::start();
    let controls = agent.controls.clone();
    let _held = controls.load_gate.lock();
    agent.new_session();
    wait_until("the load", || agent.loads() == 1);
    drop(agent.stdin);
    wait_until("the server to end", || agent.server.is_finished());
    agent.server.join().unwrap().unwrap();
}
