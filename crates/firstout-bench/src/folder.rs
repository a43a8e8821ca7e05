//! Where results are kept.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firstout_results::{Artifact, Body, render};

use crate::BenchError;

const ARTIFACT: &str = "result.json";
/// The largest run makes about a tenth of this.
const MAX_ARTIFACT_BYTES: u64 = 512 << 20;

/// A folder that this run alone writes to.
#[derive(Debug)]
pub struct ResultFolder {
    path: PathBuf,
    /// An unfinished result that this run takes up.
    pub(crate) earlier: Option<Artifact>,
    _lock: File,
}

impl ResultFolder {
    /// A new folder in `parent`, named for the time and `label`.
    pub fn inside(parent: &Path, label: &str) -> Result<Self, BenchError> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
        Self::numbered(parent, &format!("{time}-{label}"))
    }

    /// A new folder in `parent`: `name`, or `name-2` if that exists, and so on.
    pub(crate) fn numbered(parent: &Path, name: &str) -> Result<Self, BenchError> {
        fs::create_dir_all(parent).map_err(unwritable(parent))?;
        let (mut path, mut attempt) = (parent.join(name), 1);
        while let Err(error) = fs::create_dir(&path) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(unwritable(parent)(error));
            }
            attempt += 1;
            path = parent.join(format!("{name}-{attempt}"));
        }
        Self::at(&path)
    }

    /// The folder `path`, made if need be. It may hold no earlier result.
    pub fn at(path: &Path) -> Result<Self, BenchError> {
        Self::resuming(path, |_| false)
    }

    /// As [`ResultFolder::at`], but accepts an earlier result that `may_resume`.
    pub fn resuming(path: &Path, may_resume: fn(&Artifact) -> bool) -> Result<Self, BenchError> {
        let occupied = |why: String| BenchError::Occupied { path: path.into(), why };
        fs::create_dir_all(path).map_err(unwritable(path))?;
        let lock = File::open(path).map_err(unwritable(path))?;
        if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(occupied("is in use by another run".into()));
        }
        let earlier = read_artifact(&path.join(ARTIFACT)).ok();
        // The record of a mistyped command holds no sample, and should not block the corrected one.
        let may_replace = earlier.as_ref().is_some_and(|old| may_resume(old) || matches!(old.body, Body::Failed(_)));
        let present =
            [ARTIFACT, "report.md", "report.html", "trace.json"].into_iter().find(|name| path.join(name).exists());
        if let Some(name) = present.filter(|_| !may_replace) {
            return Err(occupied(format!("already holds an earlier {name}, which firstout never overwrites")));
        }
        tempfile::tempfile_in(path).map_err(unwritable(path))?;
        Ok(Self { path: path.into(), earlier: earlier.filter(may_resume), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces `result.json` alone, which is quick enough to do between samples.
    pub(crate) fn save(&self, artifact: &Artifact) -> Result<(), BenchError> {
        self.replace(ARTIFACT, &artifact.to_json())
    }

    /// Writes the artifact and its reports.
    pub fn publish(&self, artifact: &Artifact) -> Result<(), BenchError> {
        self.save(artifact)?;
        self.replace("report.md", &render::markdown(artifact))?;
        self.replace("report.html", &render::html(artifact))
    }

    /// A reader sees the old file or the new one, whenever this process dies.
    pub fn replace(&self, name: &str, text: &str) -> Result<(), BenchError> {
        let (draft, path) = (self.path.join(format!(".{name}.part")), self.path.join(name));
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path));
        written.map_err(BenchError::harness(format!("write {}", path.display())))
    }
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> BenchError {
    |source| BenchError::Unwritable { path: path.into(), source }
}

/// Opens a `result.json`, or the folder that holds one.
pub fn read_artifact(path: &Path) -> Result<Artifact, BenchError> {
    let path = if path.is_dir() { path.join(ARTIFACT) } else { path.into() };
    let mut text = String::new();
    let read = File::open(&path).and_then(|file| {
        if file.metadata()?.len() > MAX_ARTIFACT_BYTES {
            return Err(io::Error::other("it is over the limit of 512 MiB"));
        }
        file.take(MAX_ARTIFACT_BYTES).read_to_string(&mut text)
    });
    match read {
        Ok(_) => Artifact::from_json(&text).map_err(|source| BenchError::Artifact { path, source }),
        Err(source) => Err(BenchError::Unreadable { path, source }),
    }
}
