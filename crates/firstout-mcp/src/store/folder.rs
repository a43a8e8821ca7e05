//! Files that only this user can read, that are whole or absent, and that do not pile up.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use firstout_process::PrivateFolder;

use super::{ANSWERS, RECORD};
use crate::digest::digest;

/// Names the store's folder, in place of the default.
pub const STORE_VARIABLE: &str = "FIRSTOUT_MCP_DIR";

/// Past either, the files that were written longest ago are removed. Each check writes its files again.
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILE_BYTES: u64 = 16 << 20;
/// A writer holds the lock for about a millisecond, unless it has been stopped.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
const LOCK: &str = "lock";
/// Writers take turns, so they share one name, and a killed one leaves nothing that piles up.
const UNFINISHED: &str = "unfinished";

#[derive(Debug)]
pub(super) struct Folder(PrivateFolder);

impl Folder {
    /// Many clients pass a server `HOME` and little else, so `XDG_CACHE_HOME` would hide the store from `status`.
    pub(super) fn path() -> io::Result<PathBuf> {
        let chosen = std::env::var_os(STORE_VARIABLE).map(PathBuf::from).filter(|path| path.is_absolute());
        let default = || Some(std::env::home_dir().filter(|home| home.is_absolute())?.join(".cache/firstout/mcp"));
        chosen
            .or_else(default)
            .ok_or_else(|| io::Error::other(format!("there is no home folder: set {STORE_VARIABLE}")))
    }

    pub(super) fn open() -> io::Result<Self> {
        let path = Self::path()?;
        let named = |error: io::Error| io::Error::new(error.kind(), format!("cannot use {}: {error}", path.display()));
        let folder = PrivateFolder::open(&path).map_err(named)?;
        // Answers that cannot be replaced would stay wrong.
        rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).map_err(|error| named(error.into()))?;
        Ok(Self(folder))
    }

    pub(super) fn open_existing() -> io::Result<Option<Self>> {
        Self::path()?.exists().then(Self::open).transpose()
    }

    /// Of the store's own files. The user may have named a folder that holds others.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(self.0.join("")).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name.ends_with(RECORD) || name.ends_with(ANSWERS))
    }

    /// `None` unless the file is exactly what was written under this name.
    pub(super) fn read(&self, name: &str) -> Option<String> {
        let mut text = String::new();
        File::open(self.0.join(name)).ok()?.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
        let (checksum, body) = text.split_once('\n')?;
        (checksum == digest([name, body])).then(|| body.into())
    }

    pub(super) fn lock(&self) -> io::Result<Writer<'_>> {
        let (lock, deadline) = (self.create(LOCK)?, Instant::now() + LOCK_PATIENCE);
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Writer { folder: self, _lock: lock }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another process keeps the store locked"));
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Removing needs no lock, and a wrong answer must go even where nothing can be written.
    pub(super) fn remove(&self, is_meant: impl Fn(&str) -> bool) -> io::Result<usize> {
        let names: Vec<_> = self.names().filter(|name| is_meant(name)).collect();
        for name in &names {
            match fs::remove_file(self.0.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(names.len())
    }

    fn create(&self, name: &str) -> io::Result<File> {
        File::options().write(true).create(true).truncate(true).mode(0o600).open(self.0.join(name))
    }
}

pub(super) struct Writer<'a> {
    folder: &'a Folder,
    _lock: File,
}

impl Writer<'_> {
    /// A file that a crash of the machine has torn fails its checksum, so nothing waits for the disk.
    pub(super) fn write(&self, name: &str, body: &str) -> io::Result<()> {
        let (folder, path) = (&self.folder.0, self.folder.0.join(name));
        let is_new = !path.exists();
        let text = format!("{}\n{body}", digest([name, body]));
        self.folder.create(UNFINISHED)?.write_all(text.as_bytes())?;
        fs::rename(folder.join(UNFINISHED), path)?;
        // A record stays small, and is written at each hit.
        if is_new || name.ends_with(ANSWERS) {
            self.trim();
        }
        Ok(())
    }

    fn trim(&self) {
        let described = |name: String| {
            let path = self.folder.0.join(&name);
            let found = path.metadata().ok()?;
            Some((found.modified().ok()?, found.len(), path))
        };
        let mut files: Vec<_> = self.folder.names().filter_map(described).collect();
        files.sort_by(|one, other| other.cmp(one));
        let mut bytes = 0;
        for (index, (_, size, path)) in files.into_iter().enumerate() {
            bytes += size;
            if index >= MAX_FILES || bytes > MAX_BYTES {
                let _ = fs::remove_file(path);
            }
        }
    }
}
