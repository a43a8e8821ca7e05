//! The HTTP server. It has a thread of its own, so that parsing a large request never delays the stamp of an
//! agent's frame.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::time::Instant;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, UPGRADE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::instance::{SIDE_TEXT, instance_of};
use crate::reply::{Content, Reply};
use crate::{Config, Fault, Observer, Request, encoding, sleep_precisely_until};

/// Open at once. Each response closes its connection.
const MAX_CONNECTIONS: usize = 512;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

/// Dropping it stops it.
pub struct Server {
    url: String,
    running: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

#[derive(Clone)]
struct Service<O> {
    config: Config,
    observer: O,
}

impl Server {
    /// Listens on a free loopback port.
    pub fn start(config: Config, observer: impl Observer) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let url = format!("http://{}", socket.local_addr()?);
        let service = Service { config, observer };
        let ((running, stop), (done, stopped)) = (oneshot::channel::<()>(), oneshot::channel());
        std::thread::Builder::new().name("provider".into()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = stop => {}
                    Err(error) = service.listen(socket) => service.observer.fail(Fault::Stopped(error)),
                }
            });
            // Dropping the tasks closes every socket. A timer thread that still sleeps is not waited for.
            runtime.shutdown_background();
            let _ = done.send(());
        })?;
        Ok(Self { url, running, stopped })
    }

    /// As `http://127.0.0.1:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns once its sockets are closed.
    pub async fn stop(self) {
        drop(self.running);
        let _ = self.stopped.await;
    }
}

impl<O: Observer> Service<O> {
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

    async fn respond(self, request: hyper::Request<Incoming>) -> hyper::http::Result<hyper::Response<Body>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, self.config.max_body_bytes).collect().await;
        let arrival = Instant::now();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let body = match body {
            Ok(body) => encoding::decode(body.to_bytes(), header(CONTENT_ENCODING), self.config.max_body_bytes),
            Err(error) if error.is::<http_body_util::LengthLimitError>() => {
                Err(Fault::TooLarge(self.config.max_body_bytes))
            }
            // A sender that went away in the middle, as when it is stopped, has made no request.
            Err(_) => return self.response(Reply::error(400, "the request's body was cut short")),
        };
        let reply = match body {
            Ok(body) => {
                let wants_websocket = header(UPGRADE).eq_ignore_ascii_case("websocket");
                let request = Request { wants_websocket, ..Request::read(head.method.as_str(), &head.uri, &body) };
                self.reply(&request, arrival).await
            }
            Err(fault) => {
                let reply = Reply::error(400, &fault.to_string());
                self.observer.fail(fault);
                reply
            }
        };
        self.response(reply)
    }

    async fn reply(&self, request: &Request, arrival: Instant) -> Reply {
        let (entry, gets_answer) = self.observer.admit(request, arrival);
        let Some(dialect) = request.dialect else { return Reply::fixed(request, &self.config.model) };
        let text = if gets_answer { &self.config.answer } else { SIDE_TEXT };
        let reply = match (request.forced_call(), request.schema()) {
            (Some(call), _) => {
                dialect.reply(request, Content::Call { name: call.name, arguments: &instance_of(call.schema, text) })
            }
            _ if gets_answer => dialect.reply(request, Content::Text(&text.split_inclusive(' ').collect::<Vec<_>>())),
            (None, Some(schema)) => dialect.reply(request, Content::Text(&[&instance_of(schema, text).to_string()])),
            (None, None) => dialect.reply(request, Content::Text(&[text])),
        };
        sleep_precisely_until(arrival + self.config.delay).await;
        self.observer.mark_ready(entry);
        reply
    }

    /// The first write leaves with the headers. Were the later ones not paced, an agent that holds the answer back
    /// until it is whole would look as fast as one that streams it.
    fn response(&self, reply: Reply) -> hyper::http::Result<hyper::Response<Body>> {
        let Reply { status, content_type, writes } = reply;
        // A kept connection would give the warm turn a head start.
        let response = hyper::Response::builder().status(status).header(CONNECTION, "close");
        // With the length known the body needs no chunked framing, which the simplest clients lack.
        let response = response
            .header(CONTENT_TYPE, content_type)
            .header(CONTENT_LENGTH, writes.iter().map(String::len).sum::<usize>());
        let (start, pace) = (tokio::time::Instant::now(), self.config.pace);
        let paced = stream::iter((0..).zip(writes)).then(move |(index, write)| async move {
            if index > 0 {
                tokio::time::sleep_until(start + pace * index).await;
            }
            Ok(Frame::data(write.into()))
        });
        response.body(StreamBody::new(paced.boxed()))
    }
}
