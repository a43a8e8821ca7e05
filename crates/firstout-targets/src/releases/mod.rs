//! `PRESET@VERSION` and `PRESET@FROM..TO`: published releases, which the user's npm installs into a cache.

mod cache;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod npm;
mod published;

use std::sync::OnceLock;
use std::time::Duration;

pub use cache::{CachedRelease, ReleaseCache};
use semver::Version;

use self::published::{Published, Wanted};
use crate::load::is_target_file;
use crate::release_error::MAX_RANGE;
use crate::{Preset, ReleaseError, Settings, Target, TargetError};

/// How long npm's processes may take to end.
const GRACE: Duration = Duration::from_secs(1);

static PROGRESS: OnceLock<fn(&str)> = OnceLock::new();

/// Names the function that shows each line of progress while a release is installed.
pub fn report_installs_to(show: fn(&str)) {
    let _ = PROGRESS.set(show);
}

fn report(line: &str) {
    if let Some(show) = PROGRESS.get() {
        show(line);
    }
}

/// One published version of a preset's agent.
#[derive(Debug, Clone)]
pub struct Release {
    preset: &'static str,
    package: String,
    version: Version,
}

impl Target {
    /// Loads a preset (`qwen`) or a file (`mine.toml`), either with an optional `=EXECUTABLE`, or a release
    /// (`qwen@1.2.3`), which [`Release::load`] may first have to install.
    pub fn load(argument: &str) -> Result<Self, TargetError> {
        Release::named(argument)?.map_or_else(|| Self::load_installed(argument), |release| release.load())
    }
}

impl Release {
    /// The release that `argument` names. `None` for any other kind of target.
    fn named(argument: &str) -> Result<Option<Self>, TargetError> {
        let Some((preset, version)) = split(argument) else { return Ok(None) };
        if version.contains("..") {
            return Err(ReleaseError::MisplacedRange(argument.into()).into());
        }
        let package = package_of(preset)?;
        let version = match Wanted::parse(version)? {
            Wanted::Exact(version) if ReleaseCache::locate()?.holds(&package, &version) => version,
            wanted => Published::ask(&package)?.find(&wanted)?,
        };
        Ok(Some(Self { preset: preset.name, package, version }))
    }

    /// The releases of `PRESET@FROM..TO`, oldest first: both ends, and all between that are no pre-releases.
    /// `None` if `argument` is no range.
    pub fn range(argument: &str) -> Result<Option<Vec<Self>>, TargetError> {
        let Some((preset, (from, to))) =
            split(argument).and_then(|(preset, ends)| Some((preset, ends.split_once("..")?)))
        else {
            return Ok(None);
        };
        let (package, from, to) = (package_of(preset)?, Wanted::parse(from)?, Wanted::parse(to)?);
        let versions = Published::ask(&package)?.between(&from, &to)?;
        Ok(Some(
            versions
                .into_iter()
                .map(|version| Self { preset: preset.name, package: package.clone(), version })
                .collect(),
        ))
    }

    /// As a TARGET argument gives it.
    pub fn name(&self) -> String {
        format!("{}@{}", self.preset, self.version)
    }

    /// Installs it, unless the cache holds it. It stays there for as long as this process lives.
    ///
    /// Call it before starting any thread: install scripts run in a network namespace.
    pub fn load(&self) -> Result<Target, TargetError> {
        let Self { preset, package, version } = self;
        let modules =
            ReleaseCache::locate()?.provide(package, version, |scratch| npm::install(package, version, scratch))?;
        let program = Settings::read(preset)?.command[0].to_string();
        let executable = modules.join(".bin").join(&program);
        if !executable.is_file() {
            return Err(ReleaseError::NoProgram { release: format!("{package}@{version}"), program }.into());
        }
        Ok(Target { name: self.name(), ..Target::load_installed(&format!("{preset}={}", executable.display()))? })
    }
}

/// The preset before the `@`, and what follows it. A target file may have such a name too, and stays a file.
fn split(argument: &str) -> Option<(Preset, &str)> {
    if is_target_file(argument) || argument.split_once('=').is_some_and(|(source, _)| is_target_file(source)) {
        return None;
    }
    let (preset, version) = argument.split_once('@')?;
    Some((Preset::named(preset).ok()?, version))
}

fn package_of(preset: Preset) -> Result<String, TargetError> {
    Ok(Settings::read(preset.name)?.npm_package.ok_or(ReleaseError::NotOnNpm(preset.name))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_preset_before_the_at_sign_makes_a_release() {
        assert_eq!(split("qwen-serve@1.2.3").map(|(preset, rest)| (preset.name, rest)), Some(("qwen-serve", "1.2.3")));
        for argument in [
            "qwen",
            "qwen=node_modules/@qwen-code/qwen-code/cli.js",
            "qwen@1.2.3.toml",
            "qwen@1..2/mine.TOML",
            "qwen@old.toml=./cli.js",
            "./qwen@1.2.3",
        ] {
            assert!(split(argument).is_none(), "{argument}");
        }
    }
}
