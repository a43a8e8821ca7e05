//! Runs this binary again in one of its helper roles.

use std::io;
use std::process::{Command, ExitCode, Stdio};

use crate::{keeper, linux, scratch};

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Keeper,
    Janitor,
    NetworkProbe,
}

impl Role {
    const ALL: [Self; 3] = [Self::Keeper, Self::Janitor, Self::NetworkProbe];

    fn argument(self) -> &'static str {
        match self {
            Self::Keeper => "__keeper",
            Self::Janitor => "__janitor",
            Self::NetworkProbe => "__network-probe",
        }
    }

    /// The command that starts this helper, with none of the owner's environment or streams.
    pub(crate) fn command(self) -> Command {
        let mut command = linux::this_binary();
        command.arg(self.argument()).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn run(self) -> io::Result<()> {
        linux::detach()?;
        match self {
            Self::Keeper => keeper::watch(),
            Self::Janitor => scratch::keep(),
            Self::NetworkProbe => linux::network::probe(),
        }
    }
}

/// Plays the helper role that the arguments name, if any. `main` calls this before it starts a thread.
pub fn run_if_helper() -> Option<ExitCode> {
    let argument = std::env::args_os().nth(1)?;
    let role = Role::ALL.into_iter().find(|role| argument == role.argument())?;
    Some(if role.run().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
