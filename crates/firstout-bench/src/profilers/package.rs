//! Says which package a source file belongs to, and whether that is the agent or one of its dependencies.

use std::path::{Path, PathBuf};

const PYTHON_PACKAGES: [&str; 2] = ["/site-packages/", "/dist-packages/"];
const NODE_PACKAGES: &str = "node_modules/";
const STANDARD_LIBRARY: &str = "Python's standard library";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// What one process runs.
pub(super) struct Program {
    /// Only Python has one on disk.
    stdlib: Option<PathBuf>,
    /// The installed package that it starts in.
    own_package: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct SourceFile {
    /// With no folder outside its package.
    pub(super) file: String,
    pub(super) package: Option<String>,
    pub(super) is_dependency: bool,
}

impl SourceFile {
    pub(super) fn is_runtime(&self) -> bool {
        self.package.as_deref() == Some(STANDARD_LIBRARY)
    }
}

impl Program {
    /// `loads` are in order. A Python package's command is a stub in `bin`, which belongs to none.
    pub(super) fn new<'a>(stdlib: Option<PathBuf>, mut loads: impl Iterator<Item = &'a Path>) -> Self {
        let mut program = Self { stdlib, own_package: None };
        let is_stub = |path: &Path| program.stdlib.is_some() && path.parent().is_some_and(|it| it.ends_with("bin"));
        let entry = loads.find(|path| !is_stub(path) && !program.place(path).is_runtime());
        program.own_package = entry.and_then(|path| program.place(path).package);
        program
    }

    /// Of a file on disk.
    pub(super) fn place(&self, path: &Path) -> SourceFile {
        let below = |root: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
        if let Some(installed) = self.installed(&path.to_string_lossy()) {
            installed
        } else if let Some(stdlib) = self.stdlib.as_ref().filter(|stdlib| path.starts_with(stdlib)) {
            SourceFile { file: below(stdlib), package: Some(STANDARD_LIBRARY.into()), is_dependency: true }
        } else {
            let mut folders = path.ancestors().skip(1);
            let (root, package) = if self.stdlib.is_some() {
                folders.find(|folder| !folder.join("__init__.py").exists()).map(|root| (root, None))
            } else {
                folders.find_map(|folder| Some((folder, Some(name_in_manifest(folder)?))))
            }
            .unwrap_or((path.parent().unwrap_or(path), None));
            SourceFile { file: below(root), package, is_dependency: false }
        }
    }

    /// Of a file that a bundle at `bundle` names as its source.
    pub(super) fn place_in(&self, bundle: &SourceFile, source: &str) -> SourceFile {
        self.installed(source).unwrap_or_else(|| {
            let path = source.split_once("://").map_or(source, |(_, path)| path);
            let parts: Vec<_> = path.split('/').filter(|part| !["", ".", ".."].contains(part)).collect();
            SourceFile { file: parts.join("/"), ..bundle.clone() }
        })
    }

    fn installed(&self, path: &str) -> Option<SourceFile> {
        let (package, file) = if let Some((_, rest)) = path.rsplit_once(NODE_PACKAGES) {
            let (end, _) = rest.match_indices('/').nth(rest.starts_with('@').into())?;
            (&rest[..end], &rest[end + 1..])
        } else {
            let (_, rest) = PYTHON_PACKAGES.iter().find_map(|folder| path.rsplit_once(folder))?;
            (rest.split(['/', '.']).next()?, rest)
        };
        // An agent may be split into NAME and NAME-core, or NAME-acp and NAME.
        let extends = |long: &str, short| long.strip_prefix(short).is_some_and(|rest| rest.starts_with(['-', '_']));
        let is_own = self
            .own_package
            .as_deref()
            .is_some_and(|own| own == package || extends(own, package) || extends(package, own));
        Some(SourceFile { file: file.into(), package: Some(package.into()), is_dependency: !is_own })
    }
}

fn name_in_manifest(folder: &Path) -> Option<String> {
    let path = folder.join("package.json");
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_MANIFEST_BYTES)?;
    let manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    manifest["name"].as_str().map(String::from)
}
