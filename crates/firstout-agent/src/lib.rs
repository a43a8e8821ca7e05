//! The built-in ACP agent.

mod http;

pub use http::client_for;
