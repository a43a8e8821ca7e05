//! Why a release cannot be had. Each message names the cause and the fix.

use std::io;
use std::path::PathBuf;

use semver::Version;

/// Each release of a range is installed and measured, which takes about half a minute and up to 400 MB.
pub(crate) const MAX_RANGE: usize = 50;

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error("`{0}` is no version. Give all three numbers, such as 1.2.3, or a tag, such as latest")]
    NotAVersion(String),
    #[error("{0} is a range of releases, which only `measure` takes, and as its only target")]
    MisplacedRange(String),
    #[error("{0} is not published on npm. Install the version yourself, and name its executable: {0}=/path/to/it")]
    NotOnNpm(&'static str),
    #[error("npm's registry has no release {wanted} of {package}. {instead}")]
    NoSuchVersion { package: String, wanted: String, instead: String },
    #[error("{from} is not older than {to}. Write a range as OLD..NEW")]
    Backwards { from: Version, to: Version },
    #[error("the range holds {count} releases, and the limit is {MAX_RANGE}. Split it, as at {split_at}")]
    TooMany { count: usize, split_at: Version },
    #[error("`npm` is not on PATH, and releases are installed with it. Install Node.js, which includes npm")]
    NoNpm,
    #[error("npm cannot reach its registry: {0}. Check the network, and npm's `registry` and `proxy` settings")]
    NoNetwork(String),
    #[error("npm cannot {action}: {reason}")]
    Npm { action: String, reason: String },
    #[error("{release} has no program `{program}`, which the preset runs")]
    NoProgram { release: String, program: String },
    #[error("there is no home folder to keep releases in. Set XDG_CACHE_HOME")]
    NoHome,
    #[error("cannot keep releases in {}: {source}. Set XDG_CACHE_HOME to use another folder", path.display())]
    Cache { path: PathBuf, source: io::Error },
}

impl ReleaseError {
    /// Whether other releases of the package may still install.
    pub fn concerns_one_release(&self) -> bool {
        matches!(self, Self::Npm { .. } | Self::NoProgram { .. })
    }

    pub(super) fn cache(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Cache { path: path.into(), source }
    }
}
