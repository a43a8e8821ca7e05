//! The start of the process behind a [`super::Keeper`], which is ready before it is told to spawn.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use super::KeptTree;
use super::protocol::{Order, Report};
use crate::Cleanup;
use crate::linux::descriptors;
use crate::{Tree, wire};

pub(crate) fn watch() -> io::Result<()> {
    Tree::guard()?;
    let owner = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let tell = |report: Report| drop(wire::send(&owner, &report));
    // What follows the three streams is a lease on the scratch folder, held until this process ends.
    let mut passed = descriptors::receive(owner.as_fd())?.into_iter();
    let (Some(stdin), Some(stdout), Some(stderr)) = (passed.next(), passed.next(), passed.next()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let Ok(Order::Prepare(launch)) = wire::receive(&owner) else { return Ok(()) };
    let mut command = launch.command();
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    tell(Report::Ready(std::process::id()));

    if !matches!(wire::receive(&owner), Ok(Order::Spawn)) {
        tell(nothing_to_stop());
        return Ok(());
    }
    let kept = KeptTree::spawn(command, launch.grace, None).inspect_err(|error| {
        tell(Report::SpawnFailed(error.raw_os_error().unwrap_or(libc::EINVAL)));
        tell(nothing_to_stop());
    })?;
    tell(Report::Spawned(kept.tree.leader()));
    kept.serve(&owner, None, |_| ());
    Ok(())
}

fn nothing_to_stop() -> Report {
    Report::Stopped(Cleanup { enumeration_complete: true, verified: true, ..Cleanup::default() })
}
