//! Where results are kept.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firstout_report as report;
use firstout_results::{Artifact, Body, Sample, Status};

use crate::{BenchError, audience};

const ARTIFACT: &str = "result.json";
/// The samples of an unfinished run that its artifact lacks: on each line a number, counted from 1, and a sample.
const JOURNAL: &str = "samples.jsonl";
const MARKDOWN: &str = "report.md";
const HTML: &str = "report.html";
const TRACE: &str = "trace.json";
const STACKS: &str = "profile.speedscope.json";
/// File modes, before the umask.
const SHARED: u32 = 0o666;
const OWNER_ONLY: u32 = 0o600;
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
    /// A new folder in `parent`, named for the time and `label`. Git is told to ignore `parent`.
    pub fn inside(parent: &Path, label: &str) -> Result<Self, BenchError> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
        let folder = Self::numbered(parent, &format!("{time}-{label}"))?;
        ignore_in(parent, "*").map_err(unwritable(parent))?;
        Ok(folder)
    }

    /// A new folder in `TMPDIR` that only this user can open. It outlasts the run.
    pub fn temporary(label: &str) -> Result<Self, BenchError> {
        let (parent, prefix) = (std::env::temp_dir(), format!("firstout-{label}-"));
        let made =
            tempfile::Builder::new().prefix(&prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(&parent);
        Self::at(&made.map_err(unwritable(&parent))?.keep())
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
        let present = [ARTIFACT, MARKDOWN, HTML, TRACE, STACKS, report::OWNERS_LOG]
            .into_iter()
            .find(|name| path.join(name).exists());
        if let Some(name) = present.filter(|_| !may_replace) {
            return Err(occupied(format!("already holds an earlier {name}, which firstout never overwrites")));
        }
        tempfile::tempfile_in(path).map_err(unwritable(path))?;
        Ok(Self { path: path.into(), earlier: earlier.filter(may_resume), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn page(&self) -> PathBuf {
        self.path.join(HTML)
    }

    /// Replaces `result.json` alone, and empties the journal.
    pub(crate) fn save(&self, artifact: &Artifact) -> Result<(), BenchError> {
        self.replace(ARTIFACT, &artifact.to_json(), SHARED)?;
        let _ = fs::remove_file(self.path.join(JOURNAL));
        Ok(())
    }

    pub(crate) fn append(&self, number: usize, sample: &Sample) -> Result<(), BenchError> {
        let (path, line) = (self.path.join(JOURNAL), serde_json::json!([number, sample]).to_string() + "\n");
        let written =
            File::options().create(true).append(true).open(&path).and_then(|mut file| file.write_all(line.as_bytes()));
        written.map_err(BenchError::harness(format!("write {}", path.display())))
    }

    /// Writes the artifact and its reports. What cannot be written becomes a warning, and holds up nothing else.
    pub fn publish(&self, mut artifact: Artifact) -> Artifact {
        let written = [
            self.write_owners_log(&artifact),
            report::trace(&artifact).map_or(Ok(()), |trace| self.replace(TRACE, &trace, SHARED)),
            report::speedscope(&artifact).map_or(Ok(()), |stacks| self.replace(STACKS, &stacks, SHARED)),
            self.replace(MARKDOWN, &report::markdown(&artifact), SHARED),
            self.replace(HTML, &report::html(&artifact), SHARED),
        ];
        artifact.warnings.extend(written.into_iter().filter_map(Result::err).map(BenchError::into_warning));
        let saved = self.save(&artifact);
        artifact.warnings.extend(saved.err().map(BenchError::into_warning));
        artifact
    }

    fn write_owners_log(&self, artifact: &Artifact) -> Result<(), BenchError> {
        let Some(log) = report::owners_log(artifact).filter(|_| audience() == report::Audience::Owner) else {
            // That of a run which could not start may still be here.
            let _ = fs::remove_file(self.path.join(report::OWNERS_LOG));
            return Ok(());
        };
        ignore_in(&self.path, report::OWNERS_LOG).map_err(BenchError::harness("write .gitignore"))?;
        self.replace(report::OWNERS_LOG, &log, OWNER_ONLY)
    }

    /// A reader sees the old file or the new one, whenever this process dies.
    fn replace(&self, name: &str, text: &str, mode: u32) -> Result<(), BenchError> {
        let (draft, path) = (self.path.join(format!(".{name}.part")), self.path.join(name));
        let _ = fs::remove_file(&draft);
        let written = create(&draft, text, mode).and_then(|()| fs::rename(&draft, &path));
        written
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .map_err(BenchError::harness(format!("write {}", path.display())))
    }
}

fn create(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}

/// A `.gitignore` that is there already is the user's, and stays as it is.
fn ignore_in(folder: &Path, pattern: &str) -> io::Result<()> {
    match create(&folder.join(".gitignore"), &format!("/.gitignore\n{pattern}\n"), SHARED) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> BenchError {
    |source| BenchError::Unwritable { path: path.into(), source }
}

/// Opens a `result.json`, or the folder that holds one. That of an unfinished run gains the samples in its journal.
pub fn read_artifact(path: &Path) -> Result<Artifact, BenchError> {
    let path = if path.is_dir() { path.join(ARTIFACT) } else { path.into() };
    let text = read_text(&path).map_err(|source| BenchError::Unreadable { path: path.clone(), source })?;
    let journal = read_text(&path.with_file_name(JOURNAL)).ok().filter(|_| path.ends_with(ARTIFACT));
    let mut artifact = Artifact::from_json(&text).map_err(|source| BenchError::Artifact { path, source })?;
    if let Some(journal) = journal.filter(|_| artifact.status == Status::Running) {
        // A kill may have cut the last line short, or come between a rewrite and the journal's removal.
        let mut count = artifact.body.processes().len();
        for (number, sample) in journal.lines().map_while(|line| serde_json::from_str::<(usize, _)>(line).ok()) {
            if number == count + 1 {
                artifact.body.record(sample);
                count = number;
            }
        }
        artifact.conclude(Status::Running);
    }
    Ok(artifact)
}

fn read_text(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_ARTIFACT_BYTES {
        return Err(io::Error::other("it is over the limit of 512 MiB"));
    }
    io::read_to_string(file.take(MAX_ARTIFACT_BYTES))
}
