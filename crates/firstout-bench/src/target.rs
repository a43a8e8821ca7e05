//! A target, ready to be sampled.

use std::path::PathBuf;

use firstout_results::{Arms, CachePolicy, CompileCache, Credentials, Transport, Variant};
use firstout_targets::{BuildStamps, Settings, Target};

use crate::BenchError;
use crate::disclosure::{quote_version, quote_word};

#[derive(Debug, Clone)]
pub struct ResolvedTarget {
    pub(crate) settings: Settings,
    pub(crate) variant: Variant,
    pub(crate) compile_cache: Option<PathBuf>,
    pub(crate) credentials: Credentials,
    pub(crate) stamps: BuildStamps,
}

impl ResolvedTarget {
    pub fn load(argument: &str) -> Result<Self, BenchError> {
        Self::new(Target::load(argument)?)
    }

    pub fn new(target: Target) -> Result<Self, BenchError> {
        let identity = target.identity()?;
        let Target { name, settings } = target;
        let (mut credentials, cli_path) = (Credentials::default(), identity.entry.display().to_string());
        credentials.add(settings.likely_credentials());
        let (package_name, package_version) =
            identity.package.map(|package| (package.name, package.version)).unwrap_or_default();
        let variant = Variant {
            name,
            transport: match settings.transport {
                firstout_targets::Transport::Stdio => Transport::Stdio,
                firstout_targets::Transport::Http => Transport::Http,
            },
            command: settings.command.iter().map(|word| quote_word(word, &cli_path)).collect(),
            env_names: settings.env.keys().cloned().collect(),
            cli_path,
            realpath: identity.real_entry.display().to_string(),
            sha256: identity.sha256,
            package_name,
            package_version: package_version.map(|version| quote_version(&version).to_string()),
            source_revision: identity.source_revision,
            compile_cache: CompileCache { policy: CachePolicy::AsInstalled, directory: None },
        };
        Ok(Self { settings, variant, compile_cache: None, credentials, stamps: identity.stamps })
    }

    pub(crate) fn with_compile_cache(&self, directory: PathBuf) -> Self {
        let mut target = self.clone();
        target.variant.compile_cache =
            CompileCache { policy: CachePolicy::WarmedPerTarget, directory: Some(directory.display().to_string()) };
        target.compile_cache = Some(directory);
        target
    }
}

pub(crate) fn variants(arms: Arms<&ResolvedTarget>) -> Arms<Variant> {
    arms.map(|target| target.variant.clone())
}

pub(crate) fn require_distinct(arms: Arms<&ResolvedTarget>) -> Result<(), BenchError> {
    if arms.control.variant.sha256 != arms.candidate.variant.sha256 {
        return Ok(());
    }
    Err(BenchError::Plan(format!(
        "{} and {} are identical: they have the same command, settings and code. Build the candidate first, \
         or check the noise with `compare` and no --formal",
        arms.control.variant.name, arms.candidate.variant.name
    )))
}
