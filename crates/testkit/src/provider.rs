//! An HTTP server that records what it is asked, and can fail as no proper Provider does.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::{EVENT_STREAM_HEAD, Request, respond_and_close};

/// It listens on loopback until the test binary ends.
#[derive(Debug)]
pub struct MockProvider {
    address: SocketAddr,
    /// One slot for each connection.
    requests: Arc<Mutex<Vec<Option<Request>>>>,
}

#[derive(Debug, Clone)]
pub enum ProviderReply {
    /// A chat completion with this content, streamed if the request asks for that.
    Text(String),
    /// These `delta` objects as a stream, then a finish reason.
    Deltas(Vec<Value>),
    /// These `delta` objects, then silence until the client hangs up.
    Stall(Vec<Value>),
    Status(u16, String),
    /// A whole HTTP response, after which the connection is closed.
    Raw(String),
}

impl MockProvider {
    pub fn answering(text: &str) -> Self {
        let text = text.to_owned();
        Self::start(move |_| ProviderReply::Text(text.clone()))
    }

    /// Gives these replies in order, and the last one from then on.
    pub fn replying(replies: impl Into<Vec<ProviderReply>>) -> Self {
        let (replies, asked) = (replies.into(), AtomicUsize::new(0));
        Self::start(move |_| replies[asked.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone())
    }

    /// `reply` runs on a thread for each request, and may block.
    pub fn start(reply: impl Fn(&Request) -> ProviderReply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let provider = Self { address: listener.local_addr().expect("an address"), requests: Arc::default() };
        let requests = Arc::clone(&provider.requests);
        std::thread::spawn(move || {
            let serve = |stream: TcpStream, slot: usize| {
                stream.set_nodelay(true)?;
                let request = Request::read(&mut BufReader::new(&stream))?;
                requests.lock().unwrap()[slot] = Some(request.clone());
                write_reply(&stream, &request, reply(&request))
            };
            std::thread::scope(|scope| {
                for (slot, stream) in listener.incoming().flatten().enumerate() {
                    requests.lock().unwrap().push(None);
                    scope.spawn(move || serve(stream, slot));
                }
            });
        });
        provider
    }

    /// The value for `OPENAI_BASE_URL`.
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().iter().flatten().cloned().collect()
    }

    /// Connections accepted, with or without a request.
    pub fn connections(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn write_reply(mut stream: &TcpStream, request: &Request, reply: ProviderReply) -> io::Result<()> {
    let completion = |object: &str, choice: Value| {
        let model = &request.body["model"];
        json!({"id": "chatcmpl-1", "object": object, "created": 1, "model": model, "choices": [choice]})
    };
    let (deltas, finishes) = match reply {
        ProviderReply::Status(status, body) => return respond_and_close(stream, status, &body),
        ProviderReply::Raw(response) => return stream.write_all(response.as_bytes()),
        ProviderReply::Text(text) if request.body["stream"] != true => {
            let choice =
                json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
            return respond_and_close(stream, 200, &completion("chat.completion", choice).to_string());
        }
        ProviderReply::Text(text) => (vec![json!({"role": "assistant", "content": text})], true),
        ProviderReply::Deltas(deltas) => (deltas, true),
        ProviderReply::Stall(deltas) => (deltas, false),
    };
    let event = |delta: &Value, reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
        format!("data: {}\n\n", completion("chat.completion.chunk", choice))
    };
    stream.write_all(format!("{EVENT_STREAM_HEAD}\r\n").as_bytes())?;
    for delta in &deltas {
        stream.write_all(event(delta, None).as_bytes())?;
    }
    if !finishes {
        return io::copy(&mut stream, &mut io::sink()).map(drop);
    }
    let reason = if deltas.iter().any(|delta| delta.get("tool_calls").is_some()) { "tool_calls" } else { "stop" };
    stream.write_all(format!("{}data: [DONE]\n\n", event(&json!({}), Some(reason))).as_bytes())
}
