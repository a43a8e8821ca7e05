//! `firstout warm`, run as an editor runs it.

mod client;
mod fallbacks;
mod in_use;
mod outside;
mod patterns;
mod real;
mod routes;
mod scene;
mod sessions;
mod shell;
mod staleness;
mod streams;
