//! The fake Provider: a loopback HTTP server with a ledger of every request.
//!
//! It has a thread of its own, so that parsing a large request never delays the stamp of an agent's frame.

mod dialect;
mod instance;
mod ledger;
mod request;

use std::io;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use firstout_results::{FailureCode, Protocol, RequestRole};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use self::dialect::Reply;
pub(crate) use self::ledger::{Ledger, Rules};
use self::request::Request;
use crate::clock::sleep_precisely_until;

/// Open at once. Each response closes its connection.
const MAX_CONNECTIONS: usize = 512;

pub(crate) struct Provider {
    pub(crate) url: String,
    pub(crate) ledger: Ledger,
    /// Dropped to stop the server.
    running: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

#[derive(Clone)]
struct Service {
    ledger: Ledger,
    answer: String,
    delay: Duration,
    max_body_bytes: usize,
}

impl Provider {
    pub(crate) fn start(rules: Rules, protocol: &Protocol) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let url = format!("http://{}", socket.local_addr()?);
        let ledger = Ledger::new(rules, protocol.limits.provider_requests);
        let service = Service {
            ledger: ledger.clone(),
            answer: protocol.expected_answer.clone(),
            delay: Duration::from_millis(protocol.provider_delay_ms.unwrap_or(0)),
            max_body_bytes: protocol.limits.message_bytes,
        };
        let ((running, stop), (done, stopped)) = (oneshot::channel::<()>(), oneshot::channel());
        std::thread::Builder::new().name("provider".into()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = stop => {}
                    Err(error) = service.listen(socket) => {
                        service.ledger.fail(FailureCode::HarnessError.because(format!("the fake Provider stopped: {error}")));
                    }
                }
            });
            // Dropping the tasks closes every socket. A timer thread that still sleeps is not waited for.
            runtime.shutdown_background();
            let _ = done.send(());
        })?;
        Ok(Self { url, ledger, running, stopped })
    }

    /// Returns once its sockets are closed.
    pub(crate) async fn stop(self) {
        drop(self.running);
        let _ = self.stopped.await;
    }
}

impl Service {
    async fn listen(&self, socket: std::net::TcpListener) -> io::Result<()> {
        let listener = tokio::net::TcpListener::from_std(socket)?;
        let mut open = JoinSet::new();
        while open.len() <= MAX_CONNECTIONS {
            let (stream, _) = listener.accept().await?;
            while open.try_join_next().is_some() {}
            stream.set_nodelay(true)?;
            let service = self.clone();
            let handler = service_fn(move |request| service.clone().respond(request));
            open.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), handler));
        }
        Err(io::Error::other(format!("the target holds over {MAX_CONNECTIONS} connections open")))
    }

    async fn respond(self, request: hyper::Request<Incoming>) -> hyper::http::Result<hyper::Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, self.max_body_bytes).collect().await;
        let arrival = Instant::now();
        if body.as_ref().is_err_and(|error| error.is::<http_body_util::LengthLimitError>()) {
            let message = format!("a Provider request is over the limit of {} bytes", self.max_body_bytes);
            self.ledger.fail(FailureCode::HarnessError.because(message));
        }
        // A sender that went away in the middle, as when it is stopped, has made no request.
        let reply = match body {
            Ok(body) => self.reply(&Request::read(head.method.as_str(), &head.uri, &body.to_bytes()), arrival).await,
            Err(_) => Reply::error(400, "the request's body was cut short or is too large"),
        };
        let response = hyper::Response::builder().status(reply.status).header(CONTENT_TYPE, reply.content_type);
        // A kept connection would give the warm turn a head start.
        response.header(CONNECTION, "close").body(reply.body.into())
    }

    async fn reply(&self, request: &Request, arrival: Instant) -> Reply {
        let (entry, role) = self.ledger.admit(request, arrival);
        let Some(dialect) = request.dialect else { return Reply::fixed(request) };
        // An unexpected request gets a proper answer too: an error would start a storm of retries.
        let text =
            if role == RequestRole::Measured { self.answer.clone() } else { instance::side_answer(request.schema()) };
        let reply = dialect.reply(request, &text);
        sleep_precisely_until(arrival + self.delay).await;
        self.ledger.mark_ready(entry);
        reply
    }
}
