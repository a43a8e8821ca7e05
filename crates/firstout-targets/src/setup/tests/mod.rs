mod applying;
mod documents;
mod listing;
mod properties;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::Settings;

/// A home with a project in it, and the agent whose settings they hold.
struct User {
    _root: TempDir,
    at: Surroundings,
    rules: SetupRules,
}

impl User {
    fn of(agent: &str) -> Self {
        let root = TempDir::new().unwrap();
        let home = root.path().canonicalize().unwrap();
        let at = Surroundings { workspace: home.join("work"), home, env: [].into() };
        fs::create_dir(&at.workspace).unwrap();
        Self { _root: root, at, rules: Settings::read(agent).unwrap().setup.unwrap() }
    }

    fn put(&self, path: &str, text: &str) -> PathBuf {
        let path = self.at.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn setup(&self) -> Setup {
        Setup::read(&self.rules, &self.at).unwrap()
    }

    fn journal(&self) -> Journal {
        Journal::of("agent", &self.at)
    }

    /// Every edit that `tune` could advise.
    fn edits(&self, setup: &Setup) -> Vec<Edit> {
        let prefix = ["/bin/firstout", "mcp", "--"].map(String::from);
        let edits = |part| setup.prefix(part, &prefix).into_iter().chain(setup.background(part, &self.rules.hooks));
        setup.parts.iter().filter(|part| !part.is_behind_shim()).flat_map(edits).collect()
    }

    fn apply(&self) {
        let setup = self.setup();
        let edits = self.edits(&setup);
        for file in setup.files.iter().filter(|file| edits.iter().any(|edit| edit.path == file.path)) {
            self.journal().apply(file, &edits).unwrap();
        }
    }

    /// Returns the names of the parts whose edit was gone.
    fn undo(&self) -> Vec<String> {
        self.journal().undo().unwrap().into_iter().flat_map(|undone| undone.unwrap().missing).collect()
    }
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}
