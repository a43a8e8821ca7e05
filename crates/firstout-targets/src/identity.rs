//! What makes two targets the same: settings, command, and the code that the command runs.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::package::first_line;
use crate::{Package, Target, TargetError, Template, packages_behind};

/// Hashed of a source checkout, which also holds results, logs and other files that come and go.
const CODE_EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "ts", "mts", "node", "wasm", "json"];
/// Ours, which a run may write into the checkout that it measures.
const RESULTS: [&str; 2] = ["result.json", "trace.json"];

#[derive(Debug, Clone)]
pub struct Identity {
    pub sha256: String,
    /// The agent's own file, as the command names it: its script if it has one, else its program.
    pub entry: PathBuf,
    pub real_entry: PathBuf,
    pub package: Option<Package>,
    pub source_revision: Option<String>,
}

impl Target {
    /// Reads all of the target's code, which may take a second.
    pub fn identity(&self) -> Result<Identity, TargetError> {
        let mut settings = self.settings.clone();
        let mut entry: Option<(PathBuf, PathBuf)> = None;
        for (position, word) in settings.command.iter_mut().enumerate() {
            let Some(path) = word.as_literal().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file())
            else {
                continue;
            };
            let real =
                behind_shim(&path).as_ref().unwrap_or(&path).canonicalize().map_err(TargetError::unreadable(&path))?;
            *word =
                Template::literal(&digest_code(&path, &real, position == 0).map_err(TargetError::unreadable(&path))?);
            if entry.as_ref().is_none_or(|(_, program)| is_interpreter(program)) {
                entry = Some((path, real));
            }
        }
        let (entry, real_entry) =
            entry.ok_or_else(|| TargetError::invalid(&self.name, "its executable has disappeared"))?;
        let package = packages_behind(&real_entry).into_iter().next();
        Ok(Identity {
            sha256: hex::encode(Sha256::digest(serde_json::to_vec(&settings).expect("settings have string keys"))),
            source_revision: source_revision(&real_entry, package.as_ref()),
            entry,
            real_entry,
            package,
        })
    }
}

fn is_interpreter(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    ["node", "nodejs", "bun", "deno", "python", "ruby", "perl", "java", "sh", "bash", "dash", "env"].contains(&name)
}

/// pnpm and Yarn link a program through a shell script, which names its file relative to `$basedir`.
fn behind_shim(path: &Path) -> Option<PathBuf> {
    let folder = path.parent().filter(|folder| folder.ends_with("node_modules/.bin") && !path.is_symlink())?;
    let script = std::fs::read_to_string(path).ok()?;
    let named =
        script.split("\"$basedir/../").skip(1).filter_map(|rest| Some(folder.join("..").join(rest.split_once('"')?.0)));
    named.into_iter().find(|file| file.is_file())
}

/// `file` is the real path of what the command calls `named`.
fn digest_code(named: &Path, file: &Path, is_program: bool) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let packages = packages_behind(file);
    if let Some(owner) = packages.first() {
        add_file(&mut hasher, file.strip_prefix(&owner.folder).unwrap_or(file), file)?;
    } else {
        // A script may load whatever lies beside it, so its place counts. A binary is all there is of itself.
        let is_script = !is_program || first_line(file).is_some_and(|line| line.starts_with("#!"));
        add_file(&mut hasher, if is_script { file } else { Path::new("") }, file)?;
    }
    for package in &packages {
        let is_code = |path: &Path| {
            let is_result = RESULTS.iter().any(|name| path.ends_with(name));
            package.is_installed() || (has_extension(path, &CODE_EXTENSIONS) && !is_result)
        };
        add_folder(&mut hasher, &package.folder, |folder| !folder.ends_with("node_modules"), is_code)?;
    }
    if let Some(folder) = file.parent().filter(|_| has_extension(file, &["py"])) {
        add_folder(
            &mut hasher,
            folder,
            |inner| inner.join("__init__.py").exists(),
            |path| has_extension(path, &["py"]),
        )?;
    }
    // The `bin` of a Python virtual environment holds its interpreter, as a link, and its installed programs.
    let mut environments = [named, file].into_iter().filter_map(|path| path.parent()?.parent());
    if let Some(environment) = environments.find(|folder| folder.join("pyvenv.cfg").exists()) {
        add_folder(&mut hasher, &environment.join("lib"), |_| true, |path| has_extension(path, &["py", "so"]))?;
    }
    Ok(hex::encode(hasher.finalize()))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

/// Hidden entries are left out, and so are unreadable folders, from which the agent loads nothing either.
fn add_folder(
    hasher: &mut Sha256,
    root: &Path,
    enters: impl Fn(&Path) -> bool,
    counts: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || (!is_hidden && (!entry.file_type().is_dir() || enters(entry.path())))
    };
    for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten() {
        let path = entry.path();
        if path.is_file() && counts(path) {
            add_file(hasher, path.strip_prefix(root).unwrap_or(path), path)?;
        }
    }
    Ok(())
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
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(arguments);
        let output = command.current_dir(tracked.parent()?).stdin(Stdio::null()).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    git(&["ls-files", "--error-unmatch", "--", tracked.file_name()?.to_str()?])?;
    let changed = !git(&["status", "--porcelain", "--untracked-files=no"])?.is_empty();
    Some(git(&["rev-parse", "HEAD"])? + if changed { "-dirty" } else { "" })
}
