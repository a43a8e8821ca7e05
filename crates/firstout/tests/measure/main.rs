//! The measuring commands, through the real binary.

mod bad_input;
mod cleanup;
mod failures;
mod formal;
mod from_env;
mod hostile_text;
mod identity;
mod isolation;
mod lab;
mod output;
mod real_agents;
mod recompute;
mod side_requests;
mod survey;
mod wire;
