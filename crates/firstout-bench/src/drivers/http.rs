//! A client of the daemon protocol, on bare HTTP/1 connections: no proxy lookup, pool or retry.

use std::collections::HashMap;
use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use bytes::Bytes;
use firstout_acp::FrameReader;
use firstout_results::{Failure, FailureCode, Text, text};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};
use tokio::net::TcpStream;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use super::{Booted, Driver, Feed, Noise};
use crate::disclosure::{quote, quote_bytes};
use crate::turn::{DaemonEvents, read_acceptance};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

type Listening = Result<(SocketAddr, Instant), Failure>;
type RequestError = Box<dyn Error + Send + Sync>;

pub(crate) struct Http {
    reader: JoinHandle<()>,
    listening: oneshot::Receiver<Listening>,
    address: SocketAddr,
    token: String,
    new_session: Value,
    /// The id that the daemon gave this client in each session.
    client_ids: HashMap<String, String>,
    /// Connections and event readers. Aborting them ends every request in flight.
    tasks: JoinSet<()>,
    feed: Feed,
    max_bytes: usize,
}

impl Http {
    pub(crate) fn new(
        stdout: FrameReader<pipe::Receiver>,
        feed: Feed,
        noise: Noise,
        token: &str,
        workspace: &Path,
        max_bytes: usize,
    ) -> Self {
        let (announce, listening) = oneshot::channel();
        Self {
            reader: tokio::spawn(read_stdout(stdout, noise, announce)),
            listening,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            token: token.into(),
            new_session: json!({ "cwd": workspace.to_string_lossy(), "sessionScope": "thread" }),
            client_ids: HashMap::new(),
            tasks: JoinSet::new(),
            feed,
            max_bytes,
        }
    }

    /// `route` follows `/session/ID`, or `/session` without a session.
    async fn send(
        &mut self,
        method: Method,
        session: Option<&str>,
        route: &str,
        body: Option<&Value>,
    ) -> Result<Response<Incoming>, RequestError> {
        let id = session.map(|id| format!("/{}", utf8_percent_encode(id, PATH_SEGMENT))).unwrap_or_default();
        let accept = if method == Method::GET { "text/event-stream" } else { "application/json" };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("/session{id}{route}"))
            .header(HOST, self.address.to_string())
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .header(ACCEPT, accept);
        if body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        if let Some(client_id) = session.and_then(|id| self.client_ids.get(id)) {
            request = request.header("X-Qwen-Client-Id", client_id);
        }
        let request = request.body(Full::<Bytes>::from(body.map(Value::to_string).unwrap_or_default()))?;
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        self.tasks.spawn(async { drop(connection.await) });
        Ok(sender.send_request(request).await?)
    }

    /// Returns the status and the whole body.
    async fn call(
        &mut self,
        method: Method,
        session: Option<&str>,
        route: &str,
        body: Option<&Value>,
    ) -> Result<(u16, Bytes), RequestError> {
        let (head, body) = self.send(method, session, route, body).await?.into_parts();
        Ok((head.status.as_u16(), Limited::new(body, self.max_bytes).collect().await?.to_bytes()))
    }
}

impl Driver for Http {
    const BOOT_SIGN: &str = "line `listening on http://HOST:PORT` on stdout";

    async fn boot(&mut self) -> Result<Booted, Failure> {
        let ended = |_| FailureCode::DaemonExitedBeforeListen.because("stdout ended before the listening line");
        let (address, at) = (&mut self.listening).await.map_err(ended)??;
        self.address = address;
        Ok(Booted { at, initialize_result: None })
    }

    async fn create_session(&mut self) -> Result<(String, Instant), Failure> {
        let failed = |why: Text| FailureCode::SessionCreateFailed.because(text!("POST /session failed: {}", why));
        let answer = self.call(Method::POST, None, "", Some(&self.new_session.clone())).await;
        let at = Instant::now();
        let (status, body) = answer.map_err(|error| failed(Text::private(error)))?;
        if !(200..300).contains(&status) {
            return Err(failed(text!("{} {}", status, quote_bytes(&body))));
        }
        let session = super::session_id(&body)?;
        let parsed: Value = serde_json::from_slice(&body).unwrap_or_default();
        self.client_ids.extend(parsed["clientId"].as_str().map(|client_id| (session.clone(), client_id.into())));
        Ok((session, at))
    }

    async fn open_events(&mut self, session: &str) -> Result<Option<Instant>, Failure> {
        let failed = |why: Text| FailureCode::SseStreamEnded.because(text!("the event stream did not open: {}", why));
        let response = self.send(Method::GET, Some(session), "/events", None).await;
        let at = Instant::now();
        let response = response.map_err(|error| failed(Text::private(error)))?;
        if response.status() != 200 {
            return Err(failed(Text::harmless(response.status())));
        }
        let (session, feed, limit) = (session.to_owned(), self.feed.clone(), self.max_bytes);
        self.tasks.spawn(async move {
            let failure = read_events(response.into_body(), &session, &feed, limit).await;
            feed.stream_ended(Some(&session), failure);
        });
        Ok(Some(at))
    }

    async fn prompt(&mut self, session: &str, text: &str) -> Result<Option<Instant>, Failure> {
        let body = json!({ "prompt": [{ "type": "text", "text": text }] });
        let answer = self.call(Method::POST, Some(session), "/prompt", Some(&body)).await;
        let (status, body) = answer.map_err(|error| {
            FailureCode::PromptRejected.because(text!("the request failed: {}", Text::private(error)))
        })?;
        let prompt_id = read_acceptance(status, &body)?;
        let at = Instant::now();
        self.feed.accept(prompt_id);
        Ok(Some(at))
    }

    async fn close_events(&mut self) {
        self.tasks.shutdown().await;
    }

    async fn close_session(&mut self, session: &str) -> Result<(), Failure> {
        match self.call(Method::DELETE, Some(session), "", None).await {
            Ok((200..300 | 404, _)) => Ok(()),
            Err(_) => Err(super::gone_before_close()),
            Ok((status, _)) => {
                Err(FailureCode::HarnessError.because(text!("closing a session gave status {}", status)))
            }
        }
    }

    async fn hang_up(&mut self) -> bool {
        false
    }

    async fn drained(self) {
        let _ = self.reader.await;
    }
}

async fn read_stdout(mut stdout: FrameReader<pipe::Receiver>, noise: Noise, announce: oneshot::Sender<Listening>) {
    let listening = loop {
        match stdout.next().await {
            Ok(Some(frame)) => match announced_address(&String::from_utf8_lossy(&frame.bytes)) {
                Some(address) => break address.map(|address| (address, frame.read_at)),
                None => noise.record(&frame.bytes),
            },
            Ok(None) => return,
            Err(error) => break Err(super::unreadable_stdout(&error)),
        }
    };
    let _ = announce.send(listening);
    while let Ok(Some(frame)) = stdout.next().await {
        noise.record(&frame.bytes);
    }
    // A daemon's stdout is only a log, so an overlong line there must not make its writes block or fail.
    noise.tail.drain(stdout.into_inner()).await;
}

fn announced_address(line: &str) -> Option<Result<SocketAddr, Failure>> {
    let (_, rest) = line.split_once("listening on http://")?;
    let authority = rest.split(|letter: char| !letter.is_ascii_alphanumeric() && !".:[]-".contains(letter)).next()?;
    let (host, port) = authority.trim_end_matches('.').rsplit_once(':')?;
    let port = port.parse().ok()?;
    Some(match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => Ok((ip, port).into()),
        Ok(ip) if ip.is_unspecified() => Ok((Ipv4Addr::LOCALHOST, port).into()),
        _ if host == "localhost" => Ok((Ipv4Addr::LOCALHOST, port).into()),
        _ => Err(FailureCode::HarnessError
            .because(text!("the daemon listens on {}. Make it listen on 127.0.0.1", quote(host)))),
    })
}

/// Reads until the stream ends, and returns why it did.
async fn read_events(mut body: Incoming, session: &str, feed: &Feed, limit: usize) -> Failure {
    let mut decoder = SseDecoder::with_limit(NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN));
    let mut events = DaemonEvents::default();
    while let Some(Ok(frame)) = body.frame().await {
        let at = Instant::now();
        let mut bytes = frame.into_data().unwrap_or_default();
        while let Some(decoded) = decoder.next(&mut bytes) {
            match decoded {
                Ok(SseEvent::Message(message)) => {
                    // Read outside a turn too, since a replay may begin before the prompt.
                    let event = events.handle_data(&message.data, 0.0, &feed.marks);
                    feed.event(session, at, |at_ms, _| crate::turn::Event { at_ms, ..event });
                }
                Ok(SseEvent::Retry(_)) => {}
                Err(_) => {
                    return FailureCode::HarnessError.because(text!("an event is over the limit of {} bytes", limit));
                }
            }
        }
    }
    FailureCode::SseStreamEnded.because("the event stream ended before the turn did")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_address_is_found_in_a_decorated_line() {
        let found = |line| announced_address(line).map(|address| address.map(|address| address.to_string()).ok());
        for line in [
            "x listening on http://127.0.0.1:8 (a=b)",
            "\x1b[1mlistening on http://localhost:8\x1b[0m",
            "listening on http://0.0.0.0:8.",
        ] {
            assert_eq!(found(line), Some(Some("127.0.0.1:8".into())));
        }
        assert_eq!(found("listening on http://[::1]:8/"), Some(Some("[::1]:8".into())));
        assert_eq!((found("listening on http://example.com:8"), found("starting")), (Some(None), None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn events_survive_any_line_ending_and_chunking(ending in prop::sample::select(&["\n", "\r\n", "\r"]), chunk in 1..30_usize) {
            let stream = "\u{FEFF}retry: 3\n\n: beat\n\nid: 1\ndata: {\"é\":\ndata:1}\n\ndata: 2\n\n".replace('\n', ending);
            let (mut decoder, mut found) = (SseDecoder::new(), Vec::new());
            for mut bytes in stream.as_bytes().chunks(chunk) {
                while let Some(event) = decoder.next(&mut bytes) {
                    if let SseEvent::Message(message) = event.unwrap() {
                        found.push(message.data);
                    }
                }
            }
            prop_assert_eq!(found, ["{\"é\":\n1}", "2"]);
        }
    }
}
