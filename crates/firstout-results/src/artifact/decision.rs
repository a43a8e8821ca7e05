//! What a run concluded, and the exit code that says so.

stored! {
    pub struct Decision {
        pub outcome: Outcome,
        pub reasons: Vec<String>,
    }
}

stored_words! {
    pub enum Outcome {
        /// A sample failed, or the run did not finish.
        Invalid,
        Measured,
        PrototypeAllowed,
        Stop,
        Improved,
        Regressed,
        Inconclusive,
        /// Both memory gates passed.
        Passed,
        /// A gate failed.
        Failed,
        /// A gate neither passed nor failed.
        Undecided,
        /// Every gate ran and passed.
        MayBePublished,
    }
}

/// Scripts rely on these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitCode {
    Valid = 0,
    Failed = 1,
    Usage = 2,
    Invalid = 3,
    Undecided = 4,
    Interrupted = 130,
}

impl Decision {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reasons: vec![reason.into()] }
    }
}

impl Default for Decision {
    fn default() -> Self {
        Self::new(Outcome::Invalid, "The run did not finish.")
    }
}

impl Outcome {
    pub fn exit_code(self) -> ExitCode {
        match self {
            Self::Invalid => ExitCode::Invalid,
            Self::Regressed | Self::Failed => ExitCode::Failed,
            Self::Undecided => ExitCode::Undecided,
            _ => ExitCode::Valid,
        }
    }
}

impl From<ExitCode> for std::process::ExitCode {
    fn from(code: ExitCode) -> Self {
        Self::from(code as u8)
    }
}
