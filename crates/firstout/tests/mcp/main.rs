//! `firstout mcp`, as a client and a user see it.

#[path = "../warm/client.rs"]
#[allow(dead_code, reason = "shared with the tests of `warm`")]
mod client;
mod desk;
mod lifetime;
mod real_agents;
mod sdk;
mod storing;
mod streams;
mod user;
