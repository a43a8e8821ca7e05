//! What an owner and its keeper say to each other.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::linux::descriptors;
use crate::{Cleanup, Exit, wire};

/// A command to run. It gets `env` and no other variable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// How long the leader, and then its descendants, may take to end after SIGTERM.
    pub grace: Duration,
}

impl Launch {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(self.env.iter().cloned()).current_dir(&self.cwd);
        command
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Prepare(Launch),
    Spawn,
    /// Answered with [`Report::Streams`].
    HandOver,
    Signal(i32),
    Stop,
    Hurry,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// With the keeper's pid. The process that the owner started is its guard.
    Ready(u32),
    Spawned(u32),
    SpawnFailed(i32),
    /// The three descriptors follow, and then this many bytes of stdout and of stderr.
    Streams([usize; 2]),
    Exited(Exit),
    Stopped(Cleanup),
}

/// The owner's ends of a program's standard streams.
#[derive(Debug)]
pub struct Streams {
    pub stdin: OwnedFd,
    /// Stdout and stderr, each with what has been read from it already.
    pub outputs: [(OwnedFd, Vec<u8>); 2],
}

impl Streams {
    /// Gives `command` a pipe for each standard stream.
    pub fn connect(command: &mut Command) -> io::Result<Self> {
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
        Ok(Self { stdin: stdin.1.into(), outputs: [stdout.0, stderr.0].map(|pipe| (pipe.into(), Vec::new())) })
    }

    /// Keeps no copy, so that the program sees the owner close a stream.
    pub(super) fn send(self, mut owner: &UnixStream) -> io::Result<()> {
        let [stdout, stderr] = &self.outputs;
        wire::send(owner, &Report::Streams([stdout.1.len(), stderr.1.len()]))?;
        descriptors::send(owner.as_fd(), &[self.stdin.as_fd(), stdout.0.as_fd(), stderr.0.as_fd()])?;
        owner.write_all(&stdout.1)?;
        owner.write_all(&stderr.1)
    }

    pub(super) fn receive(keeper: &UnixStream) -> io::Result<Self> {
        let missing = || io::Error::other("the keeper sent no streams");
        let Report::Streams(lengths) = wire::receive(keeper)? else { return Err(missing()) };
        let [stdin, stdout, stderr] = descriptors::receive(keeper.as_fd())?.try_into().map_err(|_| missing())?;
        let stdout = (stdout, wire::receive_bytes(keeper, lengths[0])?);
        Ok(Self { stdin, outputs: [stdout, (stderr, wire::receive_bytes(keeper, lengths[1])?)] })
    }
}
