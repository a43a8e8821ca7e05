//! A model of a server, and a session between it and a test.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use crate::protocol::{Answers, Effect, Lookup, Outbox, Session};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

pub(super) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    let mut request = notification(method);
    (request["id"], request["params"]) = (id.into(), params);
    request
}

pub(super) fn notification(method: &str) -> Value {
    json!({"jsonrpc": "2.0", "method": method})
}

pub(super) fn initialize() -> Value {
    let info = json!({"name": "test", "version": "1"});
    request(
        "initialize",
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}),
    )
}

pub(super) fn call(id: impl Into<Value>, tool: &str) -> Value {
    request(id, "tools/call", json!({"name": tool}))
}

pub(super) fn modern(mut request: Value) -> Value {
    request["params"]["_meta"] = json!({VERSION: "2026-07-28", "progressToken": request["id"]});
    request
}

pub(super) fn tool(name: &str, description: &str, parameter: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"required": [parameter]}})
}

#[derive(Debug, Clone)]
pub(super) struct ModelServer {
    pub(super) handshake: Value,
    pub(super) tools: Vec<Value>,
    pub(super) page_size: usize,
    /// The methods that it refuses.
    pub(super) errors: Vec<&'static str>,
    pub(super) received: Vec<Value>,
}

impl ModelServer {
    pub(super) fn new() -> Self {
        let capabilities = json!({"tools": {"listChanged": true}, "logging": {}});
        Self {
            handshake: json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": {"version": "1"}}),
            tools: ["a", "b", "c"].map(|name| tool(name, "old", "x")).into(),
            page_size: 2,
            errors: Vec::new(),
            received: Vec::new(),
        }
    }

    pub(super) fn methods(&self) -> String {
        self.received.iter().filter_map(|message| message["method"].as_str()).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn calls(&self) -> Vec<&str> {
        self.received.iter().filter_map(|message| message["params"]["name"].as_str()).collect()
    }

    pub(super) fn reply(&mut self, message: &Value) -> Option<Value> {
        self.received.push(message.clone());
        let (id, method, params) = (message.get("id")?, message["method"].as_str()?, &message["params"]);
        let error =
            |code: i64, text: &str| Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}));
        let mut result = match method {
            _ if self.errors.contains(&method) => return error(-32000, "sign in first"),
            "initialize" | "server/discover" => self.handshake.clone(),
            "ping" | "logging/setLevel" | "tools/call" => json!({}),
            "subscriptions/listen" => {
                let mut acknowledgment = notification("notifications/subscriptions/acknowledged");
                let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
                acknowledgment["params"] = json!({"_meta": meta, "notifications": params["notifications"]});
                return Some(acknowledgment);
            }
            "tools/list" => {
                let first: usize = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let next = Some(first + self.page_size).filter(|next| *next < self.tools.len());
                let page: Vec<_> = self.tools.iter().skip(first).take(self.page_size).collect();
                json!({"tools": page, "nextCursor": next.map(|next| next.to_string())})
            }
            _ => return error(-32601, "unknown"),
        };
        if params["_meta"].get(VERSION).is_some() {
            result["ttlMs"] = 60_000.into();
        }
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }
}

pub(super) struct Rig {
    pub(super) session: Session,
    pub(super) server: ModelServer,
    /// What the server has been sent and has not read.
    pub(super) unread: VecDeque<Value>,
    /// What the client has been sent.
    pub(super) heard: Vec<Value>,
    pub(super) effects: Vec<Effect>,
}

impl Rig {
    pub(super) fn new(server: ModelServer, stored: Option<Answers>) -> Self {
        // The trip through text is the one that the store makes.
        let text = stored.map(|answers| serde_json::to_string(&answers).unwrap());
        let session =
            Session::new(text.map(|text| Box::new(move |_: &str| serde_json::from_str(&text).ok()) as Lookup));
        Self { session, server, unread: VecDeque::new(), heard: Vec::new(), effects: Vec::new() }
    }

    /// What a first launch stores.
    pub(super) fn first_launch(server: &ModelServer, messages: &[Value]) -> Answers {
        let mut rig = Self::new(server.clone(), None);
        rig.send_all(messages);
        rig.settle();
        assert_eq!(rig.server.received, messages);
        rig.session.answers().unwrap().clone()
    }

    pub(super) fn send_all(&mut self, messages: &[Value]) {
        for message in messages {
            self.session.handle_client(format!("{message}\n").as_bytes(), Duration::ZERO);
        }
        self.collect();
    }

    pub(super) fn collect(&mut self) {
        self.effects.extend(std::iter::from_fn(|| self.session.poll_effect()));
        self.heard.extend(drain(&mut self.session.to_client));
        self.unread.extend(drain(&mut self.session.to_server));
    }

    /// Lets the server read one message. False if there is none.
    pub(super) fn step(&mut self) -> bool {
        let Some(message) = self.unread.pop_front() else { return false };
        assert!(self.effects.contains(&Effect::StartServer));
        if let Some(reply) = self.server.reply(&message) {
            self.session.handle_server(format!("{reply}\n").as_bytes(), Duration::ZERO);
        }
        self.collect();
        true
    }

    pub(super) fn settle(&mut self) {
        self.collect();
        while self.step() {}
    }

    pub(super) fn start(&mut self) {
        self.session.start_server(Duration::ZERO);
        self.settle();
    }

    /// The only response with this id.
    pub(super) fn response(&self, id: impl Into<Value>) -> &Value {
        let id = id.into();
        let found: Vec<_> = self.heard.iter().filter(|message| message["id"] == id).collect();
        assert_eq!(found.len(), 1, "{id} in {:?}", self.heard);
        found[0]
    }

    pub(super) fn notifications(&self) -> Vec<&str> {
        self.heard.iter().filter_map(|message| message["method"].as_str()).collect()
    }
}

fn drain(outbox: &mut Outbox) -> Vec<Value> {
    let messages = serde_json::Deserializer::from_slice(outbox.unwritten()).into_iter().map(Result::unwrap).collect();
    outbox.advance(outbox.unwritten().len());
    messages
}
