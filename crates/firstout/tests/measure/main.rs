//! The measuring commands, through the real binary.

mod bad_input;
mod browser;
mod cleanup;
mod disturbed;
mod explore;
mod failures;
mod formal;
mod from_env;
mod gate;
mod hostile_text;
mod identity;
mod isolation;
mod lab;
mod mine;
mod output;
mod real_agents;
mod recompute;
mod releases;
mod resources;
mod secrets;
mod side_requests;
mod survey;
mod wire;
