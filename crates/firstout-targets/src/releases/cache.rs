//! The folder of installed releases, which several processes may fill, use and empty at once.
//!
//! Each release has a folder. Its users hold a shared lock on it, and only the holder of an exclusive one removes it.
//! `node_modules` arrives there by one rename, so a release is whole or absent.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firstout_process::Scratch;
use semver::Version;
use walkdir::WalkDir;

use super::{ReleaseError, report};

pub(super) const MODULES: &str = "node_modules";
/// Held by the one user of a release who installs it.
const INSTALL_LOCK: &str = "install.lock";

pub struct ReleaseCache {
    path: PathBuf,
}

pub struct CachedRelease {
    /// The package and its version, as npm writes them.
    pub name: String,
    pub bytes: u64,
    folder: PathBuf,
    /// `None` for what an unfinished install has left.
    last_used: Option<SystemTime>,
}

impl ReleaseCache {
    /// Past this, an install removes the releases that were used longest ago, unless they are in use.
    pub const MAX_BYTES: u64 = 10 << 30;

    pub fn locate() -> Result<Self, ReleaseError> {
        let caches = [
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from),
            std::env::home_dir().map(|home| home.join(".cache")),
        ];
        let cache = caches.into_iter().flatten().find(|path| path.is_absolute()).ok_or(ReleaseError::NoHome)?;
        Ok(Self { path: cache.join("firstout/releases") })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The installed releases, the one used last first.
    pub fn list(&self) -> Vec<CachedRelease> {
        self.entries().into_iter().filter(|entry| entry.last_used.is_some()).collect()
    }

    /// Removes every release that is not in use.
    pub fn clear(&self) -> Result<(), ReleaseError> {
        self.entries().iter().try_for_each(|entry| entry.remove().map(drop).map_err(ReleaseError::cache(&entry.folder)))
    }

    pub(super) fn holds(&self, package: &str, version: &Version) -> bool {
        self.folder(package, version).join(MODULES).is_dir()
    }

    /// The release's `node_modules`, which no other process removes while this one lives.
    /// If it is absent, `install` makes one in the scratch folder, and gives its path.
    pub(super) fn provide(
        &self,
        package: &str,
        version: &Version,
        install: impl FnOnce(&Scratch) -> Result<PathBuf, ReleaseError>,
    ) -> Result<PathBuf, ReleaseError> {
        let (folder, unusable) = (self.folder(package, version), || ReleaseError::cache(&self.path));
        let (in_use, modules) = (lock_for_use(&folder).map_err(unusable())?, folder.join(MODULES));
        if !modules.is_dir() {
            let _installing = lock_for_install(&folder, &format!("{package}@{version}")).map_err(unusable())?;
            if !modules.is_dir() {
                remove_scratch_folders(&folder);
                let scratch = Scratch::create(&folder).map_err(unusable())?;
                let moved = install(&scratch).and_then(|installed| fs::rename(installed, &modules).map_err(unusable()));
                let _ = scratch.close(super::GRACE);
                moved?;
                self.trim();
            }
        }
        // A cache that cannot be written still serves what it holds.
        let _ = in_use.set_modified(SystemTime::now());
        // The lock ends with the process.
        std::mem::forget(in_use);
        Ok(modules)
    }

    fn folder(&self, package: &str, version: &Version) -> PathBuf {
        self.path.join(format!("{}@{version}", package.replace('/', "+")))
    }

    fn entries(&self) -> Vec<CachedRelease> {
        let describe = |entry: fs::DirEntry| {
            let (name, folder) = (entry.file_name().into_string().ok()?, entry.path());
            let (package, version) = name.rsplit_once('@')?;
            let found = entry.metadata().ok().filter(fs::Metadata::is_dir)?;
            Some(CachedRelease {
                name: format!("{}@{}", package.replace('+', "/"), version.parse::<Version>().ok()?),
                bytes: bytes_below(&folder),
                last_used: found.modified().ok().filter(|_| folder.join(MODULES).is_dir()),
                folder,
            })
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.path).into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        entries
    }

    fn trim(&self) {
        let entries = self.entries();
        let mut bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries.iter().rev() {
            if (bytes > Self::MAX_BYTES || entry.last_used.is_none()) && entry.remove().unwrap_or(false) {
                bytes -= entry.bytes;
            }
        }
    }
}

impl CachedRelease {
    /// False if it is in use.
    fn remove(&self) -> io::Result<bool> {
        let lock = match File::open(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            opened => opened?,
        };
        if !try_lock(&lock)? || !is_at(&lock, &self.folder)? {
            return Ok(false);
        }
        // A removal that is interrupted must not leave what looks like a whole release.
        remove_scratch_folders(&self.folder);
        if self.folder.join(MODULES).is_dir() {
            fs::rename(self.folder.join(MODULES), self.folder.join("removed"))?;
        }
        Scratch::remove(&self.folder).map(|()| true)
    }
}

fn lock_for_use(folder: &Path) -> io::Result<File> {
    loop {
        fs::create_dir_all(folder)?;
        let lock = match File::open(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        lock.lock_shared()?;
        if is_at(&lock, folder)? {
            return Ok(lock);
        }
    }
}

fn lock_for_install(folder: &Path, release: &str) -> io::Result<File> {
    let lock = File::create(folder.join(INSTALL_LOCK))?;
    if !try_lock(&lock)? {
        report(&format!("Waiting for another firstout to install {release}"));
        lock.lock()?;
    }
    Ok(lock)
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Another process may have removed the folder between its opening and its locking.
fn is_at(open: &File, path: &Path) -> io::Result<bool> {
    let inode = open.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|found| found.ino() == inode))
}

/// Those that a crash of the machine, or an interrupted removal, has left.
fn remove_scratch_folders(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name() != MODULES && entry.file_name() != INSTALL_LOCK {
            let _ = Scratch::remove(&entry.path());
        }
    }
}

/// A file with several names counts once.
pub(super) fn bytes_below(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(fs::Metadata::is_file).map(|file| file.len() / file.nlink().max(1)).sum()
}
