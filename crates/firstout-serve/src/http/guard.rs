//! Who may call: the `Host`, the `Origin` and the bearer token of every request.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::App;
use crate::Config;
use crate::connections::Connection;
use crate::error::ApiError;

const LOCAL_NAMES: [&str; 2] = ["localhost", "host.docker.internal"];

const CORS_HEADERS: [(HeaderName, &str); 4] = [
    (header::VARY, "Origin"),
    (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
    (
        header::ACCESS_CONTROL_ALLOW_HEADERS,
        "Authorization, Content-Type, Last-Event-ID, X-Qwen-Client-Id, X-Qwen-Event-Epoch",
    ),
    (header::ACCESS_CONTROL_EXPOSE_HEADERS, "Retry-After, X-Qwen-Event-Epoch, X-Qwen-SSE-Stream-Id"),
];

pub(super) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (config, headers) = (&app.bridge.config, request.headers());
    let forbid = |code, message| ApiError::new(StatusCode::FORBIDDEN, code, message).into_response();
    let Some(host) = only(headers, &header::HOST).filter(|host| is_our_host(host, config, app.address)) else {
        return forbid("invalid_host", "Invalid Host header");
    };
    let mut cross_origin = None;
    if headers.contains_key(header::ORIGIN) {
        let origin = only(headers, &header::ORIGIN).unwrap_or_default();
        if config.allowed_origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin)) {
            cross_origin = headers.get(header::ORIGIN).cloned();
        } else if !origin.strip_prefix("http://").is_some_and(|origin| is_our_origin(origin, host, app.address)) {
            return forbid("origin_denied", "Request denied by CORS policy");
        }
    }

    let open = request.uri() == "/health" && app.address.ip().is_loopback() && !config.require_auth;
    let mut response = if cross_origin.is_some() && request.method() == Method::OPTIONS {
        StatusCode::NO_CONTENT.into_response()
    } else if bearer(headers).is_some_and(|offered| config.token.matches(offered.as_bytes())) {
        match request.extensions().get::<Arc<Connection>>().expect("the server adds it").authorize() {
            Ok(()) => next.run(request).await,
            Err(full) => ([(header::CONNECTION, "close")], full).into_response(),
        }
    } else if open {
        next.run(request).await
    } else {
        ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", "Unauthorized").into_response()
    };
    if let Some(origin) = cross_origin {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.headers_mut().extend(CORS_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    }
    response
}

/// A header that occurs exactly once.
fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = only(headers, &header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
}

/// Refuses the names that a web page could have pointed at this address.
fn is_our_host(host: &str, config: &Config, bound: SocketAddr) -> bool {
    let Some((name, ip, port)) = split(host) else { return false };
    let is = |other: &str| other.eq_ignore_ascii_case(&name);
    if config.allowed_hosts.iter().any(|allowed| is(allowed) || allowed.eq_ignore_ascii_case(host)) {
        return true;
    }
    let named = LOCAL_NAMES.into_iter().any(is) || is(&config.hostname);
    if bound.ip().is_loopback() {
        (named || ip.is_some_and(|ip| ip.is_loopback())) && port == bound.port()
    } else {
        // A container or a router may publish the daemon under any address and port.
        named || ip.is_some()
    }
}

/// Whether a page at `origin` can only have come from this daemon.
fn is_our_origin(origin: &str, host: &str, bound: SocketAddr) -> bool {
    let local =
        |(name, ip, port): (String, _, _)| port == bound.port() && (name == "localhost" || ip == Some(bound.ip()));
    origin.eq_ignore_ascii_case(host) || (bound.ip().is_loopback() && split(origin).is_some_and(local))
}

/// The name, the address if the name is one, and the port.
fn split(authority: &str) -> Option<(String, Option<IpAddr>, u16)> {
    let parsed: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    let name = parsed.host().trim_matches(['[', ']']).to_ascii_lowercase();
    let ip = name.parse().ok();
    Some((name, ip, parsed.port_u16().unwrap_or(80)))
}
