//! The target files that ship inside the binary.

use crate::TargetError;

#[derive(Debug, Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    /// The target file itself.
    pub text: &'static str,
}

macro_rules! presets {
    ($($name:literal),*) => {
        [$(Preset { name: $name, text: include_str!(concat!("../presets/", $name, ".toml")) }),*]
    };
}

pub const PRESETS: [Preset; 10] = presets!(
    "qwen",
    "qwen-serve",
    "gemini",
    "opencode",
    "codex",
    "claude",
    "copilot",
    "fast-agent",
    "builtin",
    "builtin-serve"
);

impl Preset {
    /// The target of the `BENCHMARK_*` variables, whose paths name builds of it.
    pub const FROM_ENV: &str = "qwen-serve";

    pub fn named(name: &str) -> Result<Self, TargetError> {
        PRESETS.into_iter().find(|preset| preset.name == name).ok_or_else(|| TargetError::UnknownPreset(name.into()))
    }
}
