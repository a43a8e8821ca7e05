//! How firstout reaches an HTTP endpoint that the user named.

use std::error::Error;
use std::net::IpAddr;

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Url};

/// The settings for a client that talks to `url` alone. Nothing is looked up or connected.
pub fn client_for(url: &Url) -> ClientBuilder {
    // An error only means that an earlier client has installed it.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc would add a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would carry the request to a host that the user did not name.
    let mut builder =
        ClientBuilder::new().redirect(Policy::none()).user_agent(concat!("firstout/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "http" {
        // Reading the system's roots takes longer than the agent's whole start, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// The innermost error says what happened ("Connection refused"); the outer ones only say where.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    innermost.map(ToString::to_string).unwrap_or_default()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    // Servers print 0.0.0.0 as their address, and connecting to it reaches this machine.
    let local = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host.parse().is_ok_and(local) || host.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_names_of_this_machine() {
        let local = |host| is_loopback(&Url::parse(&format!("http://{host}:80/v1")).unwrap());
        assert_eq!(["localhost", "a.LOCALHOST", "127.0.0.2", "[::1]", "0.0.0.0"].map(local), [true; 5]);
        assert_eq!(["localhost.example", "notlocalhost", "192.0.2.1"].map(local), [false; 3]);
    }
}
