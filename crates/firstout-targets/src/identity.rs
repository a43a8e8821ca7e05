//! What makes two targets the same: settings, command, and the code that the command runs.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::code::{self, BuildFile};
use crate::resolver::{Resolved, RunFile, behind_shim, is_interpreter};
use crate::{Package, Target, TargetError, Template, packages_behind};

#[derive(Debug, Clone)]
pub struct Identity {
    pub sha256: String,
    /// The agent's own file, as the command names it: its script if it has one, else its program.
    pub entry: PathBuf,
    pub real_entry: PathBuf,
    pub package: Option<Package>,
    pub source_revision: Option<String>,
    pub stamps: BuildStamps,
}

/// Tells whether a file of a build has been written since it was hashed, without reading it again.
#[derive(Debug, Clone, Default)]
pub struct BuildStamps(Vec<StampedFile>);

#[derive(Debug, Clone)]
struct StampedFile {
    path: PathBuf,
    kind: FileKind,
    stamp: Option<Stamp>,
}

/// Inode, size, and seconds and nanoseconds of the last write.
type Stamp = (u64, u64, i64, i64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    Other,
    Code,
}

impl BuildStamps {
    /// The weightiest kind of file that has changed since the last call.
    pub fn take_change(&mut self) -> Option<FileKind> {
        let changed = |file: &mut StampedFile| {
            let now = stamp(&file.path);
            (std::mem::replace(&mut file.stamp, now) != now).then_some(file.kind)
        };
        self.0.iter_mut().filter_map(changed).max()
    }

    /// Hashes `files`, of which the first `named` are named by the command.
    fn digest(&mut self, files: Vec<BuildFile>, named: usize) -> Result<String, TargetError> {
        let mut hasher = Sha256::new();
        for (index, BuildFile { name, path }) in files.into_iter().enumerate() {
            let kind = if index < named || code::is_code(&path) { FileKind::Code } else { FileKind::Other };
            let stamp = stamp(&path);
            match add_file(&mut hasher, &name, &path) {
                Err(error) if index < named => return Err(TargetError::unreadable(path)(error)),
                // The agent cannot read it either.
                _ => self.0.push(StampedFile { path, kind, stamp }),
            }
        }
        Ok(hex::encode(hasher.finalize()))
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

impl Target {
    /// Reads all of the target's code, which may take a second.
    pub fn identity(&self) -> Result<Identity, TargetError> {
        let mut settings = self.settings.clone();
        let mut entry: Option<(PathBuf, PathBuf)> = None;
        let (mut stamps, mut named) = (BuildStamps::default(), Vec::new());
        let library_path = settings.env.get("LD_LIBRARY_PATH").and_then(Template::as_literal);
        for (position, word) in settings.command.iter_mut().enumerate() {
            let Some(path) = word.as_literal().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file())
            else {
                continue;
            };
            let real =
                behind_shim(&path).as_ref().unwrap_or(&path).canonicalize().map_err(TargetError::unreadable(&path))?;
            let files = code::behind(&path, &real, position == 0, library_path.clone());
            *word = Template::literal(&stamps.digest(files, 1)?);
            named.push(real.clone());
            if entry.as_ref().is_none_or(|(_, program)| is_interpreter(program)) {
                entry = Some((path, real));
            }
        }
        let (entry, real_entry) =
            entry.ok_or_else(|| TargetError::invalid(&self.name, "its executable has disappeared"))?;
        let package = packages_behind(&real_entry).into_iter().next();
        let by_variables = settings.env.iter().flat_map(|(name, value)| code::in_variable(name, &value.to_string()));
        let unnamed =
            stamps.digest(by_variables.chain(wrapped_scripts(&self.settings.command, &named)).collect(), 0)?;
        // Copies can be gigabytes, so their files count by size and time.
        let sources =
            settings.copy.home.values().chain(settings.copy.workspace.values()).filter_map(Template::as_literal);
        let copied = sources.flat_map(|source| code::copied(Path::new(&source)));
        let copied: Vec<_> = copied.map(|file| (file.name.to_string_lossy().into_owned(), stamp(&file.path))).collect();
        let whole = serde_json::to_vec(&(settings, unnamed, copied)).expect("settings have string keys");
        Ok(Identity {
            sha256: hex::encode(Sha256::digest(whole)),
            stamps,
            source_revision: source_revision(&real_entry, package.as_ref()),
            entry,
            real_entry,
            package,
        })
    }
}

/// The scripts and programs that only a wrapper or a shell's command line names, as in `exec node ../build/cli.js`.
fn wrapped_scripts(command: &[Template], known: &[PathBuf]) -> Vec<BuildFile> {
    let words: Vec<_> = command.iter().map(|word| word.as_literal().unwrap_or_default().into()).collect();
    let mut files = Resolved::of(&words, None).unwrap_or_default().files;
    let is_tool = |file: &RunFile| {
        ["/bin", "/usr/bin"].iter().any(|folder| file.real.starts_with(folder))
            || is_interpreter(&file.named)
            || behind_shim(&file.named).is_some()
    };
    files.retain(|file| !is_tool(file) && !known.contains(&file.real));
    files.iter().flat_map(|file| code::behind(&file.named, &file.real, !code::is_code(&file.real), None)).collect()
}

fn add_file(hasher: &mut Sha256, name: &Path, path: &Path) -> io::Result<()> {
    let mut file = File::open(path)?;
    hasher.update(name.as_os_str().as_encoded_bytes());
    hasher.update([0]);
    hasher.update(file.metadata()?.len().to_le_bytes());
    let mut buffer = [0; 16 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// The commit of a repository that tracks the target, never of one that merely surrounds it.
fn source_revision(entry: &Path, package: Option<&Package>) -> Option<String> {
    let tracked = match package {
        Some(package) if package.is_installed() => return package.git_head.clone(),
        Some(package) => package.folder.join("package.json"),
        None => entry.into(),
    };
    let git = |arguments: &[&str]| {
        let output = crate::git(tracked.parent()?, arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    git(&["ls-files", "--error-unmatch", "--", tracked.file_name()?.to_str()?])?;
    let changed = !git(&["status", "--porcelain", "--untracked-files=no"])?.is_empty();
    Some(git(&["rev-parse", "HEAD"])? + if changed { "-dirty" } else { "" })
}
