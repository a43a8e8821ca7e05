//! A version manager's shim finds its tools through the home, which a sample replaces.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// How each one's folder on `PATH` ends, and the variable that names the folder above it.
const MANAGERS: [(&str, &str); 5] = [
    ("mise/shims", "MISE_DATA_DIR"),
    (".asdf/shims", "ASDF_DATA_DIR"),
    ("asdf/shims", "ASDF_DATA_DIR"),
    (".volta/bin", "VOLTA_HOME"),
    (".proto/shims", "PROTO_HOME"),
];
/// Files in the home that say which versions are wanted.
const VERSION_FILES: [&str; 3] = [".tool-versions", ".asdfrc", ".mise.toml"];

/// What the managers on `PATH` need to find the user's tools from another home.
pub(crate) fn variables() -> Vec<(&'static str, PathBuf)> {
    let set = |name: &str| std::env::var_os(name).map(PathBuf::from);
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let root = |(ending, variable): (&str, &'static str)| {
        let is_its = |folder: &&PathBuf| folder.ends_with(ending) || folder.parent() == set(variable).as_deref();
        Some((variable, folders.iter().filter(|folder| folder.is_absolute()).find(is_its)?.parent()?.to_owned()))
    };
    let mut variables: Vec<_> = MANAGERS.into_iter().filter_map(root).collect();
    if variables.iter().any(|(name, _)| *name == "MISE_DATA_DIR") {
        let config = set("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
        let folder = set("MISE_CONFIG_DIR").or_else(|| Some(config?.join("mise")));
        variables.extend(folder.map(|folder| ("MISE_CONFIG_DIR", folder)));
    }
    variables
}

pub(crate) fn link_version_files(home: &Path) -> io::Result<()> {
    let Some(real) = std::env::home_dir().filter(|_| !variables().is_empty()) else { return Ok(()) };
    let is_missing = |name: &&str| real.join(name).is_file() && home.join(name).symlink_metadata().is_err();
    VERSION_FILES.into_iter().filter(is_missing).try_for_each(|name| symlink(real.join(name), home.join(name)))
}
