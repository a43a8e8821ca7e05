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
const CODE_EXTENSIONS: [&str; 7] = ["js", "mjs", "cjs", "ts", "mts", "node", "wasm"];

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
            let real = path.canonicalize().map_err(TargetError::unreadable(&path))?;
            *word = Template::literal(&digest_code(&real, position == 0).map_err(TargetError::unreadable(&path))?);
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

fn digest_code(file: &Path, is_program: bool) -> io::Result<String> {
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
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || (name != "node_modules" && !name.starts_with('.'))
        };
        for entry in WalkDir::new(&package.folder).sort_by_file_name().into_iter().filter_entry(is_own) {
            let entry = entry?;
            let path = entry.path();
            let is_code = entry.file_name() == "package.json"
                || path.extension().is_some_and(|end| CODE_EXTENSIONS.iter().any(|code| end == *code));
            if path.is_file() && (is_code || package.is_installed()) {
                add_file(&mut hasher, path.strip_prefix(&package.folder).unwrap_or(path), path)?;
            }
        }
    }
    Ok(hex::encode(hasher.finalize()))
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
