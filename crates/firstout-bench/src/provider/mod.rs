//! The fake Provider of a sample, with a ledger of every request.

mod ledger;
mod marker;
mod side_request;
#[cfg(test)]
mod tests;

use std::io;
use std::time::Duration;

use firstout_provider::{Config, Server};
use firstout_results::Protocol;

pub(crate) use self::ledger::{Ledger, Rules};
pub(crate) use self::marker::Marker;

pub(crate) struct Provider {
    pub(crate) url: String,
    pub(crate) ledger: Ledger,
    server: Server,
}

impl Provider {
    pub(crate) fn start(rules: Rules, protocol: &Protocol) -> io::Result<Self> {
        let config = Config {
            model: rules.model.clone(),
            answer: protocol.expected_answer.to_string(),
            delay: Duration::from_millis(protocol.provider_delay_ms.unwrap_or(0)),
            pace: Duration::from_millis(protocol.provider_pace_ms.unwrap_or(0)),
            max_body_bytes: protocol.limits.message_bytes,
        };
        let ledger = Ledger::new(rules, protocol.limits.provider_requests);
        let server = Server::start(config, ledger.clone())?;
        Ok(Self { url: server.url().into(), ledger, server })
    }

    /// Returns once its sockets are closed.
    pub(crate) async fn stop(self) {
        self.server.stop().await;
    }
}
