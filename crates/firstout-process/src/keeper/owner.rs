//! The owner's handle on a keeper.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::protocol::{Launch, Order, Report};
use crate::linux::descriptors;
use crate::linux::role::Role;
use crate::linux::table::is_exiting;
use crate::{Cleanup, Exit};
use crate::{Scratch, wire};

/// For the status of a leader that is known to be exiting, which only a busy machine delays.
const EXIT_WAIT: Duration = Duration::from_secs(10);

/// The target's standard streams. Keep reading until the tree is gone, or a dying process may block.
#[derive(Debug)]
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// Owns one process tree. Dropping it, or the owner's death, ends the tree as [`Keeper::stop`] does.
#[derive(Debug)]
pub struct Keeper {
    guard: Child,
    pid: u32,
    leader: Option<u32>,
    grace: Duration,
    socket: UnixStream,
    /// What has arrived of the next reports.
    unread: Vec<u8>,
    exit: Option<Exit>,
    cleanup: Option<Cleanup>,
}

impl Keeper {
    /// Starts a keeper that waits for [`Keeper::spawn`], so that its own start is not timed.
    /// `scratch` is not removed while the tree lives.
    pub async fn start(launch: Launch, scratch: Option<&Scratch>) -> io::Result<(Self, Pipes)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut passed = vec![stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd()];
        passed.extend(scratch.map(Scratch::lease));
        descriptors::send(ours.as_fd(), &passed)?;

        let guard = Command::from(Role::Keeper.command()).stdin(OwnedFd::from(theirs)).spawn()?;
        ours.set_nonblocking(true)?;
        let (socket, unread) = (UnixStream::from_std(ours)?, Vec::new());
        let mut keeper =
            Self { guard, pid: 0, leader: None, grace: launch.grace, socket, unread, exit: None, cleanup: None };
        keeper.order(&Order::Prepare(launch)).await?;
        keeper.next_report().await?;
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin.1.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.0.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.0.into())?,
        };
        Ok((keeper, pipes))
    }

    /// The keeper's own pid: the tree is its [`crate::descendants`].
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Spawns the target and returns its pid.
    pub async fn spawn(&mut self) -> io::Result<u32> {
        self.order(&Order::Spawn).await?;
        match self.next_report().await? {
            Report::Spawned(pid) => Ok(pid),
            Report::SpawnFailed(errno) => Err(io::Error::from_raw_os_error(errno)),
            _ => Err(io::Error::other("the keeper was stopped before it could spawn")),
        }
    }

    /// Waits for the leader to exit. Its descendants may live on and keep the pipes. Cancel safe.
    pub async fn exited(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.exit {
                return Ok(exit);
            }
            self.next_report().await?;
        }
    }

    /// The leader's exit, if it comes within `patience`. One that has begun by then gets `EXIT_WAIT` more.
    pub async fn exit_within(&mut self, patience: Duration) -> Option<Exit> {
        if let Ok(exit) = timeout(patience, self.exited()).await {
            return exit.ok();
        }
        self.leader.filter(|leader| is_exiting(*leader))?;
        timeout(EXIT_WAIT, self.exited()).await.ok()?.ok()
    }

    /// Ends the tree, and waits for at most three grace periods. It may be cancelled and called again.
    pub async fn stop(&mut self) -> io::Result<Cleanup> {
        // A keeper that has stopped by itself takes no orders, but its report is still there to read.
        let _ = self.order(&Order::Stop).await;
        loop {
            if let Some(cleanup) = self.cleanup.clone() {
                if cleanup.verified {
                    self.guard.wait().await?;
                }
                return Ok(cleanup);
            }
            if let Err(error) = self.next_report().await {
                // The keeper was killed. Its guard exits once the tree is gone.
                let _ = timeout(self.grace, self.guard.wait()).await;
                return Err(error);
            }
        }
    }

    /// As [`Keeper::stop`], but skips what is left of the grace period.
    pub async fn kill(&mut self) -> io::Result<Cleanup> {
        let _ = self.order(&Order::Hurry).await;
        self.stop().await
    }

    async fn order(&mut self, order: &Order) -> io::Result<()> {
        self.socket.write_all(&wire::encode(order)?).await
    }

    async fn next_report(&mut self) -> io::Result<Report> {
        let report = loop {
            if let Some(report) = wire::take(&mut self.unread)? {
                break report;
            }
            if self.socket.read_buf(&mut self.unread).await? == 0 {
                return Err(io::Error::other("the keeper process ended"));
            }
        };
        match &report {
            Report::Ready(pid) => self.pid = *pid,
            Report::Spawned(pid) => self.leader = Some(*pid),
            Report::Exited(exit) => self.exit = Some(*exit),
            Report::Stopped(cleanup) => self.cleanup = Some(cleanup.clone()),
            _ => {}
        }
        Ok(report)
    }
}
