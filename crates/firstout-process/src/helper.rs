//! The entry point of this binary's helper processes.

use std::process::ExitCode;

use crate::linux::role::Role;
use crate::{keeper, linux, scratch};

/// Plays the helper role that the arguments name, if any. `main` calls this before it starts a thread.
pub fn run_if_helper() -> Option<ExitCode> {
    let play = match std::env::args_os().nth(1)?.to_str()?.parse().ok()? {
        Role::Keeper => keeper::watch,
        Role::Janitor => scratch::keep,
        Role::NetworkProbe => linux::network::probe,
    };
    Some(if linux::detach().and_then(|()| play()).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
