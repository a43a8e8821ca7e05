//! The tests that spend most of their time waiting. Cargo runs one test program at a time, so they share this one.

#[allow(dead_code)]
#[path = "../warm/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "../warm/scene.rs"]
mod scene;

mod docs;
mod killed;
mod spare_lifetime;
mod tune;
mod workflow;
