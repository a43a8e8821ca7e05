//! `firstout warm`, run as an editor runs it.

mod client;
mod fallbacks;
mod lifetime;
mod scene;
mod staleness;
mod streams;
