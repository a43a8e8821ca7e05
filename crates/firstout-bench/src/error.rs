//! What ends a run before it has samples to show.

use std::io;
use std::path::PathBuf;

use firstout_report::Audience;
use firstout_results::{Failure, FailureCode, OpenError, Text, Warning, text};
use firstout_targets::TargetError;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("{0}")]
    Plan(String),
    #[error("cannot write to {}: {source}. Choose another folder with --out", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("{} {why}. Choose another folder with --out", path.display())]
    Occupied { path: PathBuf, why: String },
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot open {}: {source}", path.display())]
    Artifact { path: PathBuf, source: OpenError },
    #[error("cannot {action}: {source}")]
    Harness { action: String, source: io::Error },
}

impl BenchError {
    pub(crate) fn harness(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Harness { action: action.into(), source }
    }

    pub(crate) fn into_warning(self) -> Warning {
        Warning::HarnessFailed { message: self.to_failure().message }
    }

    /// Why a file is invalid may quote any value in it, so a job's log gets only the place.
    pub fn told_to(&self, audience: Audience) -> String {
        match (self, audience) {
            (Self::Target(TargetError::Invalid { origin, .. }), Audience::Anyone) => {
                format!("{origin}: it is invalid. The reason may quote a secret: run this with `CI=` to see it")
            }
            _ => self.to_string(),
        }
    }

    pub fn to_failure(&self) -> Failure {
        match self {
            // The action names only what is firstout's own.
            Self::Harness { action, source } => {
                FailureCode::HarnessError.because(text!("cannot {}: {}", Text::harmless(action), source))
            }
            _ => FailureCode::InvalidConfiguration.because(Text::private(self)),
        }
    }
}
