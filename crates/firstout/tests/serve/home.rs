//! A fresh home and workspace in which a real agent talks to a local Provider, set up by its preset.

use std::fs;
use std::process::Command;

use firstout_targets::{Placeholders, Settings};
use tempfile::TempDir;
use testkit::real;

use crate::client::TOKEN;

pub(crate) struct Home {
    root: TempDir,
    env: Vec<(String, String)>,
    /// The preset's command.
    pub(crate) command: Vec<String>,
}

impl Home {
    pub(crate) fn new(preset: &str, provider_url: &str) -> Self {
        let settings = Settings::read(preset).unwrap();
        let root = TempDir::new().unwrap();
        let [home, workspace, tmp] = ["home", "workspace", "tmp"].map(|name| root.path().join(name));
        for folder in [&home, &workspace, &tmp] {
            fs::create_dir(folder).unwrap();
        }
        let (model, home, workspace) = (settings.model(), &home, &workspace);
        let values = Placeholders { provider_url, model, api_key: "dummy-key", home, workspace, token: TOKEN };
        for (name, text) in &settings.files {
            fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            fs::write(home.join(name), text.fill(&values)).unwrap();
        }
        let env = settings.env.iter().map(|(name, value)| (name.clone(), value.fill(&values))).collect();
        Self { env, command: settings.command.iter().map(|word| word.fill(&values)).collect(), root }
    }

    /// Makes `command`, whose environment is cleared already, run here.
    pub(crate) fn host<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let folder = |name| self.root.path().join(name);
        command.env("PATH", real::path()).env("HOME", folder("home")).env("TMPDIR", folder("tmp"));
        command.envs(self.env.iter().cloned()).current_dir(folder("workspace"))
    }
}
