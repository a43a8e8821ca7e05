//! Runs this binary again in one of its helper roles.

use std::process::{Command, Stdio};

/// Each is named by the first argument.
#[derive(Clone, Copy, strum::EnumString, strum::AsRefStr)]
pub(crate) enum Role {
    #[strum(serialize = "__keeper")]
    Keeper,
    #[strum(serialize = "__janitor")]
    Janitor,
    #[strum(serialize = "__network-probe")]
    NetworkProbe,
}

impl Role {
    /// The command that starts this helper, with none of the owner's environment or streams.
    pub(crate) fn command(self) -> Command {
        let mut command = super::this_binary();
        command.arg(self.as_ref()).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
