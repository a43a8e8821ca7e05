//! The `[remedies]` table: changes to how an agent is started, which `tune` tries.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remedy {
    /// What the user gives up for it.
    pub price: String,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Gives Node a compile cache that outlives the process.
    #[serde(default)]
    pub compile_cache: bool,
    /// The file to run in place of the launcher: a path inside its package, or inside one that it depends on.
    /// `${arch}` stands for this machine's architecture.
    pub skip_to: Option<String>,
    /// The variable through which the agent is given that file, if the launcher is one that it starts itself.
    pub skip_variable: Option<String>,
    /// What to run that file with.
    #[serde(default)]
    pub interpreter: Vec<String>,
    /// Starts the agent through `firstout warm`.
    #[serde(skip)]
    pub uses_spare: bool,
    /// With `--session`.
    #[serde(skip)]
    pub makes_session: bool,
}

impl Remedy {
    /// The name of the remedy that every target with a `[warm]` table has.
    pub const WARM: &str = "warm";
    /// The same with a session made in advance, where the agent allows one.
    pub const SESSION: &str = "warm-session";
}
