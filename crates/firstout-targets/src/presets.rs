//! The target files that ship inside the binary.

#[derive(Debug, thiserror::Error)]
#[error(
    "there is no preset `{0}`. Use one of {names}, a preset with its executable (PRESET=./path), \
     a published release (PRESET@VERSION), or a target file that ends in .toml",
    names = PRESETS.map(|preset| preset.name).join(", ")
)]
pub struct UnknownPreset(String);

#[derive(Debug, Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    /// The target file itself.
    pub text: &'static str,
}

macro_rules! preset_file {
    ($name:literal) => {
        include_str!(concat!("../presets/", $name, ".toml"))
    };
}

macro_rules! presets {
    ($($name:literal $(+ $shared:literal)?),*) => {
        [$(Preset { name: $name, text: concat!(preset_file!($name) $(, preset_file!($shared))?) }),*]
    };
}

pub const PRESETS: [Preset; 10] = presets!(
    "qwen" + "qwen-marks",
    "qwen-serve" + "qwen-marks",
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

    pub fn named(name: &str) -> Result<Self, UnknownPreset> {
        PRESETS.into_iter().find(|preset| preset.name == name).ok_or_else(|| UnknownPreset(name.into()))
    }
}
