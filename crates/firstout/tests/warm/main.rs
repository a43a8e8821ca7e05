//! `firstout warm`, run as an editor runs it.

mod client;
mod fallbacks;
mod in_use;
mod lifetime;
mod real;
mod scene;
mod staleness;
mod streams;
