//! `result.json`: everything that a run found, and the only input of every report.

mod config;
mod credentials;
mod decision;
mod failure;
mod platform;
mod sample;
mod text;

pub use config::*;
pub use credentials::*;
pub use decision::*;
pub use failure::*;
pub use platform::*;
pub use sample::*;
pub use text::*;

use crate::modes::{
    Baseline, Fatal, Gate, Mine, Mode, Paired, PlannedPair, Profiled, Range, Rss, Survey, Tune, TuneMine,
};

pub const FORMAT_VERSION: u32 = 1;
const BENCHMARK: &str = "daemon-first-output";

stored! {
    pub struct Artifact {
        #[schemars(extend("const" = FORMAT_VERSION))]
        pub version: u32,
        #[schemars(extend("const" = BENCHMARK))]
        pub benchmark: String,
        /// When the run began, in RFC 3339.
        pub captured_at: String,
        pub harness_version: String,
        /// Known when the binary was built by the release script.
        pub harness_git_commit: Option<String>,
        pub status: Status,
        pub platform: Platform,
        pub warnings: Vec<Warning>,
        #[serde(flatten)]
        pub body: Body,
        #[serde(skip)]
        pub credentials: Credentials,
    }

    #[serde(tag = "mode")]
    pub enum Body {
        Survey(Survey),
        Range(Range),
        Single(Baseline),
        Paired(Paired),
        Rss(Rss),
        Gate(Gate),
        Profile(Profiled),
        Tune(Tune),
        TuneMine(TuneMine),
        Mine(Mine),
        Failed(Fatal),
    }
}

stored_words! {
    pub enum Status {
        /// Saved between two samples. In a file that nothing writes to any more, the run was killed.
        Running,
        Interrupted,
        Complete,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is not JSON, or it is cut short: {0}")]
    NotJson(serde_json::Error),
    #[error("it is not a firstout result: it lacks \"benchmark\": \"{BENCHMARK}\" or a whole number as its version")]
    Foreign,
    #[error("it has format version {0}, and this firstout reads version {FORMAT_VERSION}. Upgrade firstout")]
    Newer(u64),
    #[error("it is damaged: {0}")]
    Damaged(serde_json::Error),
}

/// Runs `$work` on the mode inside a [`Body`], whichever it is.
macro_rules! with_mode {
    ($body:expr, $mode:ident => $work:expr) => {
        match $body {
            Body::Survey($mode) => $work,
            Body::Range($mode) => $work,
            Body::Single($mode) => $work,
            Body::Paired($mode) => $work,
            Body::Rss($mode) => $work,
            Body::Gate($mode) => $work,
            Body::Profile($mode) => $work,
            Body::Tune($mode) => $work,
            Body::TuneMine($mode) => $work,
            Body::Mine($mode) => $work,
            Body::Failed($mode) => $work,
        }
    };
}

impl Body {
    pub fn decision(&self) -> &Decision {
        with_mode!(self, mode => mode.decision())
    }

    pub fn record(&mut self, sample: Sample) {
        with_mode!(self, mode => mode.record(sample));
    }

    pub fn next_pair(&self) -> Option<PlannedPair> {
        with_mode!(self, mode => mode.next_pair())
    }

    pub fn variants(&self) -> Vec<&Variant> {
        with_mode!(self, mode => mode.variants())
    }

    /// Every process that it holds, warm-ups too.
    pub fn processes(&self) -> Vec<&Sample> {
        with_mode!(self, mode => mode.processes())
    }
}

impl Artifact {
    pub fn new(captured_at: String, platform: Platform, body: Body) -> Self {
        Self {
            version: FORMAT_VERSION,
            benchmark: BENCHMARK.into(),
            captured_at,
            harness_version: env!("CARGO_PKG_VERSION").into(),
            harness_git_commit: option_env!("FIRSTOUT_GIT_COMMIT").map(String::from),
            status: Status::Running,
            warnings: platform.warnings(),
            platform,
            body,
            credentials: Credentials::default(),
        }
    }

    /// Computes the statistics and the decision. They are left out between samples, where they would take time.
    pub fn conclude(&mut self, status: Status) {
        self.status = status;
        with_mode!(&mut self.body, mode => mode.summarize());
    }

    pub fn decision(&self) -> &Decision {
        self.body.decision()
    }

    /// The exit code that the command which made this artifact gives.
    pub fn exit_code(&self) -> ExitCode {
        let verdict = self.decision().outcome.exit_code();
        match &self.body {
            _ if self.warnings.iter().any(Warning::is_harness_failure) && verdict != ExitCode::Failed => {
                ExitCode::Invalid
            }
            _ if self.status == Status::Interrupted => ExitCode::Interrupted,
            Body::Failed(fatal) if fatal.failure.code == FailureCode::InvalidConfiguration => ExitCode::Usage,
            _ => verdict,
        }
    }

    pub fn from_json(text: &str) -> Result<Self, OpenError> {
        let value: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{FEFF}')).map_err(OpenError::NotJson)?;
        match value["version"].as_u64().filter(|_| value["benchmark"] == BENCHMARK) {
            None | Some(0) => return Err(OpenError::Foreign),
            Some(version) if version > FORMAT_VERSION.into() => return Err(OpenError::Newer(version)),
            Some(_) => {}
        }
        let mut artifact: Self = serde_json::from_value(value).map_err(OpenError::Damaged)?;
        if artifact.status == Status::Running {
            artifact.conclude(Status::Running);
        }
        Ok(artifact)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an artifact is plain data") + "\n"
    }

    pub fn json_schema() -> String {
        serde_json::to_string_pretty(&schemars::schema_for!(Self)).expect("a schema is JSON") + "\n"
    }
}
