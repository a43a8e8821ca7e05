//! The state folder: one socket for each waiting spare, the launch log, and a lock for trees that are ending.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use firstout_process::{Peer, PrivateFolder, wire};
use serde::de::DeserializeOwned;

use crate::Request;
use crate::fingerprint::{Fingerprint, digest};
use crate::messages::{PATIENCE, Question, set_patience};

/// Names the state folder, in place of the default.
pub const STATE_VARIABLE: &str = "FIRSTOUT_WARM_DIR";

const SOCKET_SUFFIX: &str = ".sock";
const ENDING_LOCK: &str = "ending.lock";

/// A command in a directory and an environment. Launches with the same key share spares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LaunchKey {
    pub(crate) command: String,
    pub(crate) directory: String,
    pub(crate) environment: String,
}

impl LaunchKey {
    pub(crate) fn of(request: &Request, fingerprint: &Fingerprint) -> io::Result<Self> {
        let digests = [digest(&request.command), digest([std::env::current_dir()?]), fingerprint.environment()];
        let [command, directory, environment] = digests.map(|digest| digest[..16].to_owned());
        Ok(Self { command, directory, environment })
    }

    /// How the names of its sockets start.
    pub(crate) fn prefix(&self) -> String {
        format!("{}-{}", self.place_prefix(), self.environment)
    }

    pub(crate) fn prefix_of(socket: &str) -> &str {
        socket.rsplit_once('-').unwrap_or_default().0
    }

    /// How the keys of this command in this directory start, whatever the environment.
    pub(crate) fn place_prefix(&self) -> String {
        format!("{}-{}", self.command, self.directory)
    }
}

#[derive(Debug)]
pub(crate) struct StateFolder(PrivateFolder);

impl StateFolder {
    pub(crate) fn path() -> PathBuf {
        let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        absolute(STATE_VARIABLE)
            .or_else(|| Some(absolute("XDG_RUNTIME_DIR").filter(|path| path.is_dir())?.join("firstout")))
            .unwrap_or_else(|| {
                std::env::temp_dir().join(format!("firstout-warm-{}", rustix::process::geteuid().as_raw()))
            })
    }

    pub(crate) fn open() -> io::Result<Self> {
        let path = Self::path();
        let named = |error: io::Error| io::Error::new(error.kind(), format!("cannot use {}: {error}", path.display()));
        PrivateFolder::open(&path).map(Self).map_err(named)
    }

    /// For a process that must not bring back a folder that was removed.
    pub(crate) fn open_existing() -> Option<Self> {
        Self::path().exists().then(Self::open)?.ok()
    }

    /// Oldest first.
    pub(crate) fn sockets(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(self.0.join(""))?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut sockets: Vec<_> = names.filter(|name| name.ends_with(SOCKET_SUFFIX)).collect();
        sockets.sort_by(|one, other| one.rsplit('-').next().cmp(&other.rsplit('-').next()));
        Ok(sockets)
    }

    pub(crate) fn sockets_of(&self, key: &LaunchKey) -> io::Result<Vec<String>> {
        let prefix = key.prefix();
        Ok(self.sockets()?.into_iter().filter(|name| name.starts_with(&prefix)).collect())
    }

    /// Those of the same command and directory in other environments.
    pub(crate) fn sockets_beside(&self, key: &LaunchKey) -> io::Result<Vec<String>> {
        let (place, key) = (key.place_prefix(), key.prefix());
        Ok(self.sockets()?.into_iter().filter(|name| name.starts_with(&place) && !name.starts_with(&key)).collect())
    }

    /// No name is used twice, so whoever removes a socket knows which spare it has withdrawn.
    pub(crate) fn listen(&self, key: &LaunchKey) -> io::Result<(String, UnixListener)> {
        let name = format!("{}-{:016x}{SOCKET_SUFFIX}", key.prefix(), firstout_process::since_boot().as_nanos());
        let listener = UnixListener::bind(self.0.join(&name))?;
        fs::set_permissions(self.0.join(&name), Permissions::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        Ok((name, listener))
    }

    /// Connects to a spare of this user's. The socket of a keeper that was killed is removed.
    pub(crate) fn connect(&self, name: &str) -> io::Result<UnixStream> {
        let socket = UnixStream::connect(self.0.join(name)).inspect_err(|error| {
            if error.kind() == io::ErrorKind::ConnectionRefused {
                self.withdraw(name);
            }
        })?;
        Peer::of(&socket)?;
        set_patience(&socket, PATIENCE)?;
        Ok(socket)
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, name: &str, question: &Question) -> io::Result<T> {
        let spare = self.connect(name)?;
        wire::send(&spare, question)?;
        wire::receive(&spare)
    }

    /// Takes a spare off offer. True for only one of several processes that try.
    pub(crate) fn withdraw(&self, name: &str) -> bool {
        fs::remove_file(self.0.join(name)).is_ok()
    }

    pub(crate) fn offers(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    /// Opens `name` and locks it against all others, until the file is dropped.
    pub(crate) fn lock(&self, name: &str, patience: Duration) -> io::Result<File> {
        let (file, deadline) = (self.file(name)?, Instant::now() + patience);
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(TryLockError::WouldBlock) => return Err(io::Error::other(format!("{name} stays locked"))),
                locked => return Ok(locked.map(|()| file)?),
            }
        }
    }

    /// A keeper holds this while it ends its tree.
    pub(crate) fn mark_ending(&self) -> io::Result<File> {
        let file = self.file(ENDING_LOCK)?;
        file.try_lock_shared()?;
        Ok(file)
    }

    pub(crate) fn wait_for_ending_trees(&self, patience: Duration) -> io::Result<()> {
        self.lock(ENDING_LOCK, patience).map(drop)
    }

    fn file(&self, name: &str) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(self.0.join(name))
    }
}
