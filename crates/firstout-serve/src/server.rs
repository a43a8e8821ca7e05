//! The listener, its connections, and the order of a shutdown.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::bridge::Bridge;
use crate::connections::{Connection, Connections};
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

/// A daemon that is listening, and has not started its agent yet.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    signals: [Signal; 2],
    connections: Arc<Connections>,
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
        let connections = Connections::within_system_limit(config.limits.connections);
        config.limits.connections = Some(connections.limit);
        Ok(Self { address: listener.local_addr()?, listener, signals, connections, config })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until a signal, and returns once the agent's processes are gone.
    /// `on_handshake` is told of each start of the agent, and must not block.
    pub async fn run(self, on_handshake: impl Fn(Handshake) + Send + Sync + 'static) {
        let Self { listener, address, signals: [mut terminate, mut interrupt], connections, config } = self;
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
            async move { bridge.supervise(&on_handshake, &stop, &hurry).await }
        });
        let serving = async {
            let mut tasks = JoinSet::new();
            stop.run_until_cancelled(accept(listener, address, &bridge, &connections, &mut tasks, &stop)).await;
            hurry.run_until_cancelled(timeout(DRAIN_TIME, tasks.join_all())).await;
        };
        let supervising = async { supervising.await.expect("a daemon that cannot supervise its agent must end") };
        tokio::join!(supervising, serving, stop.run_until_cancelled(bridge.reap()));
        let _ = timeout(LOG_TIME, bridge.log.flush()).await;
    }
}

async fn accept(
    listener: TcpListener,
    address: SocketAddr,
    bridge: &Arc<Bridge>,
    connections: &Arc<Connections>,
    tasks: &mut JoinSet<()>,
    stop: &CancellationToken,
) {
    let router = http::router(bridge.clone(), address);
    loop {
        let accepted = tokio::select! {
            biased;
            Some(_) = tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, _)) => {
                let connection = connections.add();
                let displaced = connection.displaced.clone();
                let serving = serve(stream, connection, router.clone(), stop.clone());
                tasks.spawn(async move {
                    displaced.run_until_cancelled(serving).await;
                });
                // In a flood, a displaced connection must close and a new one be read before many more are accepted.
                if connections.is_full() {
                    tokio::task::yield_now().await;
                }
            }
            Err(error) => {
                bridge.log.line(format!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve(mut stream: TcpStream, connection: Arc<Connection>, router: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    {
        let mut serving = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIME)
                .max_header_size(HEADER_BYTES)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(&mut stream), service)
        );
        if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    }
    stop.run_until_cancelled(linger(stream)).await;
}

/// Closing on unread input resets the connection, and the client would never see why it was refused.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
