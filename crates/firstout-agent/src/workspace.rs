//! A directory that reads cannot leave.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Dir, FileType, Mode, OFlags};

pub(crate) const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AccessError {
    #[error("it is outside the workspace")]
    Outside,
    #[error("it is not a regular file")]
    Special,
    #[error("it is not text")]
    Binary,
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone)]
pub(crate) struct Workspace {
    root: PathBuf,
}

impl Workspace {
    pub(crate) fn new(directory: &Path) -> io::Result<Self> {
        let root = directory.canonicalize()?;
        if root.is_dir() { Ok(Self { root }) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Follows the links in `path`, and returns where it leads, relative to the root.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, AccessError> {
        let path = self.root.join(path);
        match path.canonicalize() {
            Ok(real) => real.strip_prefix(&self.root).map(Path::to_owned).map_err(|_| AccessError::Outside),
            Err(error) => {
                // Whether something exists out there is not the model's to learn either.
                let nearest = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
                let inside = nearest.is_some_and(|real| real.starts_with(&self.root));
                Err(if inside { error.into() } else { AccessError::Outside })
            }
        }
    }

    /// Opens a resolved path one name at a time, refusing links, so that one swapped in since cannot lead out.
    pub(crate) fn open(&self, resolved: &Path) -> Result<File, AccessError> {
        if !resolved.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(AccessError::Outside);
        }
        // Without NONBLOCK, opening a FIFO waits for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let root = rustix::fs::open(&self.root, flags, Mode::empty());
        let opened = resolved.iter().fold(root, |parent, name| rustix::fs::openat(parent?, name, flags, Mode::empty()));
        Ok(opened.map_err(io::Error::from)?.into())
    }
}

/// The text of a regular file, without a byte order mark.
pub(crate) fn read_text(file: File, limit: u64) -> Result<String, AccessError> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(AccessError::Special);
    }
    if metadata.len() > limit {
        return Err(AccessError::TooLarge(limit));
    }
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(AccessError::Binary);
    }
    Ok(String::from_utf8_lossy(bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes)).into_owned())
}

/// The text of a file that configures `directory`. A link must stay below that directory, or a cloned repository
/// could have any file read.
pub(crate) fn read_within(directory: &Path, name: &str, limit: u64) -> Result<String, AccessError> {
    let directory = Workspace::new(directory)?;
    read_text(directory.open(&directory.resolve(Path::new(name))?)?, limit)
}

/// The names in a directory, sorted, with a slash after those of directories.
pub(crate) fn read_names(directory: File) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in Dir::new(directory)? {
        let entry = entry?;
        let (name, slash) = (entry.file_name().to_string_lossy(), entry.file_type() == FileType::Directory);
        if name != "." && name != ".." {
            names.push(format!("{name}{}", if slash { "/" } else { "" }));
        }
    }
    names.sort();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_swapped_in_after_resolving_is_refused() {
        let top = tempfile::tempdir().unwrap();
        for directory in ["work/docs", "private"] {
            std::fs::create_dir_all(top.path().join(directory)).unwrap();
            std::fs::write(top.path().join(directory).join("a"), directory).unwrap();
        }
        let workspace = Workspace::new(&top.path().join("work")).unwrap();
        let resolved = workspace.resolve(Path::new("docs/a")).unwrap();
        assert!(workspace.open(&resolved).is_ok());

        std::fs::remove_dir_all(top.path().join("work/docs")).unwrap();
        std::os::unix::fs::symlink("../private", top.path().join("work/docs")).unwrap();
        assert!(workspace.open(&resolved).is_err());
    }
}
