//! The `[warm]` table: how `firstout warm` knows an agent, and what that agent reads at its start.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::PRESETS;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarmRules {
    /// Names of the agent's executable.
    pub programs: Vec<String>,
    /// Names of its npm packages.
    pub packages: Vec<String>,
    /// If there are any, it is a server only with one of these arguments.
    pub server_arguments: Vec<String>,
    /// Arguments with which a second, idle copy would act, or read what is not listed here.
    pub unsafe_arguments: Vec<String>,
    /// Variables that a spare gets a random value for, unless they are set: they lock a port that it opens.
    pub passwords: Vec<String>,
    /// Folders in which its start deletes files of other instances, by their last names, wherever they are.
    pub undeletable: Vec<String>,
    /// Folders, each with the names in it that matter. A name that ends in `/` includes all below it.
    ///
    /// A folder starts with `/`, `~`, `$VARIABLE`, `.` (the workspace) or `...` (the workspace and each folder
    /// above it). Of several joined by `|`, the first whose variable is set counts.
    pub watch: BTreeMap<String, Vec<String>>,
}

impl WarmRules {
    /// The rules of every preset that has some.
    pub fn of_presets() -> impl Iterator<Item = Self> {
        #[derive(Deserialize)]
        struct OnlyRules {
            warm: Option<WarmRules>,
        }
        PRESETS.iter().filter_map(|preset| toml::from_str::<OnlyRules>(preset.text).expect("a valid preset").warm)
    }

    /// Each watched path as one pattern, with its alternatives spelled out.
    pub fn patterns(&self) -> impl Iterator<Item = String> {
        self.watch.iter().flat_map(|(folders, names)| {
            names.iter().map(move |name| {
                let paths: Vec<_> = folders.split('|').map(|folder| join(folder, name)).collect();
                paths.join("|")
            })
        })
    }
}

/// The name `.` stands for the "folder" itself, for a variable that names a file.
fn join(folder: &str, name: &str) -> String {
    if name == "." { folder.into() } else { format!("{folder}/{name}") }
}
