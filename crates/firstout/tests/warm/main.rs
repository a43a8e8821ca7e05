//! `firstout warm`, run as an editor runs it.

mod client;
mod fallbacks;
mod in_use;
mod outside;
mod patterns;
mod real;
mod routes;
#[allow(dead_code, reason = "other test programs share it")]
mod scene;
mod sessions;
mod shell;
mod staleness;
mod streams;
