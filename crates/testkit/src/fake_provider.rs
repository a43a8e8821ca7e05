//! The product's fake Provider, for real agents that no sample runs.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use firstout_provider::{Config, Fault, Observer, Request, Server};

/// The answer to a turn. Requests for a title or a route get another.
pub const ANSWER: &str = "the-models-answer";

pub struct FakeProvider {
    pub url: String,
    /// Path and body of each turn's request.
    pub requests: Arc<Mutex<Vec<String>>>,
    _server: Server,
}

#[derive(Clone, Default)]
struct Turns(Arc<Mutex<Vec<String>>>);

impl FakeProvider {
    pub fn start() -> Self {
        let (model, answer, turns) = ("fake-model".into(), ANSWER.into(), Turns::default());
        let config =
            Config { model, answer, delay: Duration::from_millis(50), pace: Duration::ZERO, max_body_bytes: 64 << 20 };
        let server = Server::start(config, turns.clone()).expect("a free port");
        Self { url: server.url().into(), requests: turns.0, _server: server }
    }
}

impl Observer for Turns {
    type Entry = ();

    fn admit(&self, request: &Request, _: Instant) -> ((), bool) {
        let is_turn = request.asks_a_model() && request.tool_count() > 0 && request.schema().is_none();
        if is_turn {
            self.0.lock().unwrap().push(format!("{} {}", request.path, request.body));
        }
        ((), is_turn)
    }

    fn fail(&self, fault: Fault) {
        panic!("{fault}");
    }
}
