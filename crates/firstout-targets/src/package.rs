//! Finds the npm packages behind a launcher, which is often a few unchanging lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::resolver::{has_extension, read_script};

#[derive(Debug, Clone)]
pub struct Package {
    /// Its real path, which holds `package.json`.
    pub folder: PathBuf,
    pub name: Option<String>,
    pub version: Option<String>,
    /// The commit that npm recorded when it was published.
    pub git_head: Option<String>,
    dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    name: Option<String>,
    version: Option<String>,
    git_head: Option<String>,
    dependencies: BTreeMap<String, serde_json::Value>,
    optional_dependencies: BTreeMap<String, serde_json::Value>,
    peer_dependencies: BTreeMap<String, serde_json::Value>,
}

impl Package {
    fn at(folder: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(folder.join("package.json")).ok()?;
        let manifest: Manifest = serde_json::from_str(text.trim_start_matches('\u{FEFF}')).unwrap_or_default();
        let lists = [manifest.dependencies, manifest.optional_dependencies, manifest.peer_dependencies];
        Some(Self {
            folder: folder.canonicalize().ok()?,
            name: manifest.name,
            version: manifest.version,
            git_head: manifest
                .git_head
                .filter(|head| head.len() == 40 && head.bytes().all(|it| it.is_ascii_hexdigit())),
            dependencies: lists.into_iter().flat_map(BTreeMap::into_keys).collect(),
        })
    }

    /// Whether a package manager put it there, as against a source checkout.
    pub fn is_installed(&self) -> bool {
        is_installed(&self.folder)
    }
}

/// The package that holds the file at the real path `entry`, then every installed package that it depends on.
/// Empty if `entry` is no part of one.
pub fn packages_behind(entry: &Path) -> Vec<Package> {
    if !is_installed(entry) && !is_javascript(entry) {
        return Vec::new();
    }
    let enclosing = || {
        let packages = entry.ancestors().skip(1).filter_map(Package::at);
        // What is installed belongs to no project around it.
        packages.filter(|package| package.is_installed() == is_installed(entry))
    };
    // A nameless manifest often only sets the module type of a subfolder.
    let owner = enclosing().find(|package| package.name.is_some()).or_else(|| enclosing().next());
    let mut found = Vec::from_iter(owner);
    let mut next = 0;
    while let Some(Package { folder, dependencies, .. }) = found.get(next).cloned() {
        for name in dependencies {
            let resolved = folder.ancestors().find_map(|above| Package::at(&above.join("node_modules").join(&name)));
            found.extend(resolved.filter(|package| found.iter().all(|known| known.folder != package.folder)));
        }
        next += 1;
    }
    found
}

fn is_installed(path: &Path) -> bool {
    path.iter().any(|part| part == "node_modules")
}

pub(crate) fn is_javascript(file: &Path) -> bool {
    has_extension(file, &["js", "mjs", "cjs", "ts", "mts"])
        || read_script(file).is_some_and(|(interpreter, _)| interpreter.contains("node"))
}
