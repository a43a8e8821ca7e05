//! The fresh folders and the fixed environment of one sample.

mod copies;
mod repository;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use firstout_process::Launch;
use firstout_targets::{MineRules, Placeholders, Settings, Template, overlay};
use serde_json::{Value, json};

use crate::linked_home::FileLinks;
use crate::mounts::Mounts;
use crate::{RealAccess, ResolvedTarget, version_managers};

const DUMMY_KEY: &str = "firstout-dummy-key";
pub(crate) const LOOPBACK: &str = "127.0.0.1,localhost";

/// Where a sample's agent finds its model.
#[derive(Clone, Copy)]
pub(crate) enum Endpoint<'a> {
    Fake { url: &'a str },
    Real(&'a RealAccess),
}

pub(crate) struct Sandbox {
    pub(crate) root: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) workspace: PathBuf,
    pub(crate) token: String,
    /// With `--mine`, in place of the fixed environment.
    pub(crate) users_env: Option<BTreeMap<String, OsString>>,
    pub(crate) mounts: Option<Mounts>,
    /// Set if the home links to the user's.
    pub(crate) links: OnceLock<FileLinks>,
    provider_url: String,
    model: String,
    api_key: String,
    inherited: Vec<(String, String)>,
}

impl Sandbox {
    /// Only names things. [`Sandbox::populate`] makes them.
    pub(crate) fn new(root: PathBuf, settings: &Settings, endpoint: Endpoint<'_>) -> Self {
        let (provider_url, model, api_key, mut inherited) = match endpoint {
            Endpoint::Fake { url } => (url, settings.model(), DUMMY_KEY, Vec::new()),
            Endpoint::Real(real) => {
                (real.provider.base_url.whole(), real.provider.model.whole(), &*real.key, real.passed_env.clone())
            }
        };
        inherited.extend(std::env::var("PATH").map(|path| ("PATH".into(), path)));
        Self {
            home: root.join("home"),
            workspace: root.join("workspace"),
            root,
            token: uuid::Uuid::new_v4().simple().to_string(),
            users_env: None,
            mounts: None,
            links: OnceLock::new(),
            provider_url: provider_url.into(),
            model: model.into(),
            api_key: api_key.into(),
            inherited,
        }
    }

    pub(crate) fn populate(&self, settings: &Settings) -> io::Result<()> {
        for folder in [&self.home, &self.workspace, &self.root.join("tmp")] {
            fs::create_dir_all(folder)?;
        }
        copies::populate(self, settings)?;
        let pins = self.pins(settings).into_iter().flat_map(|rules| &rules.files);
        for (name, template) in settings.files.iter().chain(pins) {
            self.write(&self.home.join(name), self.fill(template))
                .map_err(|error| io::Error::other(format!("cannot write {name} in the sample's home: {error}")))?;
        }
        version_managers::link_version_files(&self.home)
    }

    /// What the agent needs beside the target's own settings, if it has some of the user's.
    fn pins<'a>(&self, settings: &'a Settings) -> Option<&'a MineRules> {
        settings.mine.as_ref().filter(|_| self.users_env.is_some() || settings.has_copies())
    }

    fn write(&self, path: &Path, mut text: String) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(&self.home))?;
        if path.exists() {
            text = overlay(path, &fs::read_to_string(path)?, text)
                .map_err(|error| io::Error::other(format!("it does not merge with the copied one: {error}")))?;
        }
        fs::write(path, text)
    }

    pub(crate) fn provider_port(&self) -> Option<u16> {
        self.provider_url.rsplit_once(':')?.1.parse().ok()
    }

    pub(crate) fn fill(&self, template: &Template) -> String {
        let Self { provider_url, model, api_key, home, workspace, token, .. } = self;
        template.fill(&Placeholders { provider_url, model, api_key, home, workspace, token })
    }

    pub(crate) fn launch(&self, target: &ResolvedTarget, grace: Duration) -> Launch {
        let fixed = [
            ("LANG", "C.UTF-8"),
            ("LC_ALL", "C.UTF-8"),
            ("TZ", "UTC"),
            ("TERM", "dumb"),
            ("NO_COLOR", "1"),
            ("NO_PROXY", LOOPBACK),
            ("no_proxy", LOOPBACK),
        ];
        let private = [
            ("HOME", self.home.clone()),
            ("TMPDIR", self.root.join("tmp")),
            ("XDG_CACHE_HOME", self.home.join(".cache")),
            ("XDG_CONFIG_HOME", self.home.join(".config")),
            ("XDG_DATA_HOME", self.home.join(".local/share")),
        ];
        let cache = target.compile_cache.clone().map(|directory| ("NODE_COMPILE_CACHE", directory));
        let mut env = BTreeMap::<&str, OsString>::new();
        if let Some(users) = &self.users_env {
            env.extend(users.iter().map(|(name, value)| (name.as_str(), value.clone())));
        } else {
            env.extend(fixed.map(|(name, value)| (name, value.into())));
            env.extend(self.inherited.iter().map(|(name, value)| (name.as_str(), value.into())));
            env.extend(private.map(|(name, path)| (name, path.into())));
        }
        env.extend(version_managers::variables().into_iter().chain(cache).map(|(name, path)| (name, path.into())));
        let pins = self.pins(&target.settings).into_iter().flat_map(|rules| &rules.env);
        env.extend(pins.chain(&target.settings.env).map(|(name, value)| (name.as_str(), self.fill(value).into())));
        let mut words = target.settings.command.iter().map(|word| self.fill(word).into());
        Launch {
            program: words.next().unwrap_or_default(),
            args: words.collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            cwd: self.workspace.clone().into(),
            grace,
        }
    }

    /// As `session/new` takes them.
    pub(crate) fn mcp_servers(&self, settings: &Settings) -> Value {
        let described = settings.mcp_servers.iter().map(|(name, server)| {
            let words: Vec<_> = server.command.iter().map(|word| self.fill(word)).collect();
            let env: Value =
                server.env.iter().map(|(name, value)| json!({ "name": name, "value": self.fill(value) })).collect();
            json!({ "name": name, "command": words[0], "args": words[1..], "env": env })
        });
        described.collect()
    }
}
