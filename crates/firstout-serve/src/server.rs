//! The listener, its connections, and the order of a shutdown.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::bridge::Bridge;
use crate::error::RETRY_AFTER_SECONDS;
use crate::{Config, Handshake, http};

const HEADER_BYTES: usize = 16 << 10;
const BUFFER_BYTES: usize = 64 << 10;
/// Bounds the kernel's memory for a stalled reader, and lets a slow one be seen to move.
const SEND_BUFFER_BYTES: u32 = 256 << 10;
const BACKLOG: u32 = 4096;
/// For a request's headers, counted from the previous response.
const HEADER_TIME: Duration = Duration::from_mins(1);
/// For readers to take their last events at shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(2);
/// For a client to finish sending what has already been refused.
const LINGER_TIME: Duration = Duration::from_secs(2);
const LOG_TIME: Duration = Duration::from_millis(200);
/// Descriptors that are not connections: the agent's pipes, the keeper, the runtime.
const OTHER_DESCRIPTORS: u64 = 64;
const MOST_DESCRIPTORS: u64 = 1 << 16;

/// A daemon that is listening, and has not started its agent yet.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    signals: [Signal; 2],
    config: Config,
}

impl Server {
    /// Needs a Tokio runtime. From here on, SIGTERM and SIGINT wait for [`Server::run`].
    pub fn bind(mut config: Config) -> io::Result<Self> {
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let addresses = (config.hostname.as_str(), config.port).to_socket_addrs()?;
        let address = addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        config.limits.connections = Some(afford_connections(config.limits.connections));
        Ok(Self { address: listener.local_addr()?, listener, signals, config })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until a signal, and returns once the agent's processes are gone.
    /// `on_handshake` is told of each start of the agent, and must not block.
    pub async fn run(self, on_handshake: impl Fn(Handshake) + Send + Sync + 'static) {
        let Self { listener, address, signals: [mut terminate, mut interrupt], config } = self;
        let bridge = Bridge::new(config);
        let (stop, hurry) = (CancellationToken::new(), CancellationToken::new());
        let steps = [stop.clone(), hurry.clone()];
        tokio::spawn(async move {
            for step in steps {
                tokio::select! {
                    _ = terminate.recv() => step.cancel(),
                    _ = interrupt.recv() => step.cancel(),
                }
            }
        });
        let supervising = tokio::spawn({
            let (bridge, stop, hurry) = (bridge.clone(), stop.clone(), hurry.clone());
            async move { bridge.supervise(Arc::new(on_handshake), &stop, &hurry).await }
        });
        let serving = async {
            let mut connections = JoinSet::new();
            stop.run_until_cancelled(accept(listener, address, &bridge, &mut connections, &stop)).await;
            hurry.run_until_cancelled(timeout(DRAIN_TIME, connections.join_all())).await;
        };
        let supervising = async { supervising.await.expect("a daemon that cannot supervise its agent must end") };
        tokio::join!(supervising, serving, stop.run_until_cancelled(bridge.reap()));
        let _ = timeout(LOG_TIME, bridge.log.flush()).await;
    }
}

/// Raises the limit on open files to fit the connections, and returns how many then fit.
fn afford_connections(wanted: Option<usize>) -> usize {
    let needed = wanted.map_or(MOST_DESCRIPTORS, |wanted| (wanted as u64).saturating_add(OTHER_DESCRIPTORS));
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut granted = current.unwrap_or(u64::MAX);
    let raised = needed.min(maximum.unwrap_or(u64::MAX));
    if raised > granted && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok() {
        granted = raised;
    }
    let affordable = usize::try_from(granted.saturating_sub(OTHER_DESCRIPTORS).max(1)).unwrap_or(usize::MAX);
    wanted.map_or(affordable, |wanted| wanted.min(affordable))
}

async fn accept(
    listener: TcpListener,
    address: SocketAddr,
    bridge: &Arc<Bridge>,
    connections: &mut JoinSet<()>,
    stop: &CancellationToken,
) {
    let router = http::router(bridge.clone(), address);
    let mut refusals = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(_) = connections.join_next() => continue,
            Some(_) = refusals.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match (accepted, bridge.config.limits.connections) {
            (Ok((stream, _)), Some(limit)) if connections.len() >= limit => {
                if let Ok(stream) = refuse(stream, limit)
                    && (refusals.len() as u64) < OTHER_DESCRIPTORS / 2
                {
                    refusals.spawn(linger(stream));
                }
            }
            (Ok((stream, _)), _) => drop(connections.spawn(serve(stream, router.clone(), stop.clone()))),
            (Err(error), _) => {
                bridge.log.line(format!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve(mut stream: TcpStream, router: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIME)
                .max_header_size(HEADER_BYTES)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router))
        );
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    stop.run_until_cancelled(linger(stream)).await;
}

fn refuse(stream: TcpStream, limit: usize) -> io::Result<TcpStream> {
    let message = format!("The daemon already has {limit} connections (--max-connections)");
    let body = serde_json::json!({"error": message, "code": "connection_limit_exceeded", "limit": limit}).to_string();
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
    let head = format!("{head}\r\nretry-after: {RETRY_AFTER_SECONDS}\r\ncontent-length: {}", body.len());
    let mut stream = stream.into_std()?;
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    TcpStream::from_std(stream)
}

/// Closing on unread input resets the connection, and the client would never see why it was refused.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
