//! The `[warm]` table: how `firstout warm` knows an agent, and which of its files have no bearing on a spare.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;

use crate::PRESETS;

/// Folders, each with names or patterns in it.
///
/// A folder starts with `/`, `~`, `$VARIABLE`, `.` (the workspace) or `...` (the workspace and each folder above it).
/// Of several joined by `|`, the first whose variable is set counts.
type Paths = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarmRules {
    /// Names of the agent's executable.
    pub programs: Vec<String>,
    /// Names of its npm packages.
    pub packages: Vec<String>,
    /// If there are any, it is a server only with one of these arguments.
    pub server_arguments: Vec<String>,
    /// Arguments with which a second, idle copy would act.
    pub unsafe_arguments: Vec<String>,
    /// Variables that a spare gets a random value for, unless they are set: they lock a port that it opens.
    pub passwords: Vec<String>,
    /// Folders in which its start deletes files of other instances, by their last names, wherever they are.
    pub undeletable: Vec<String>,
    /// Folders, by their last names, from which the files that an unused spare has made are removed.
    pub leftovers: Vec<String>,
    /// Files, by their last names, that hold tasks which a waiting session would run.
    pub schedules: Vec<String>,
    /// A session shows in the user's history before its first prompt, so none is made in advance.
    pub lists_unused_sessions: bool,
    /// An agent in use may be asked for one more session: that reads everything anew, and touches no other thread's files.
    pub holds_next_session: bool,
    /// The method that ends an unused session. Without one, it is closed and deleted as far as the agent offers that.
    pub close_method: Option<String>,
    /// Busy folders that it lists, and in which only the names that it touches count.
    pub unlisted: Vec<String>,
    /// What counts even if a spare has not touched it.
    pub watch: Paths,
    /// What other instances change, and a spare does not depend on.
    pub ignore: Paths,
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

    /// Whether a process with these arguments is this agent as a server, or an interpreter that runs it.
    pub fn is_run_by(&self, arguments: &[OsString]) -> bool {
        let Some((program, rest)) = arguments.split_first() else { return false };
        let is_named = |path: &Path| {
            let real = path.canonicalize().unwrap_or_default();
            let holds =
                |package| real.ancestors().any(|folder| folder.ends_with(Path::new("node_modules").join(package)));
            self.programs.iter().any(|name| path.ends_with(name)) || self.packages.iter().any(holds)
        };
        let script = rest.iter().find(|word| !word.as_encoded_bytes().starts_with(b"-")).map(Path::new);
        self.serves(rest) && (is_named(Path::new(program)) || script.is_some_and(|it| it.is_file() && is_named(it)))
    }

    pub fn serves(&self, arguments: &[OsString]) -> bool {
        self.server_arguments.is_empty() || has_any(arguments, &self.server_arguments)
    }

    pub fn acts_alone(&self, arguments: &[OsString]) -> bool {
        has_any(arguments, &self.unsafe_arguments)
    }

    /// Each path as one pattern, with its alternatives joined by `|`.
    pub fn ignored(&self) -> impl Iterator<Item = String> {
        patterns(&self.ignore)
    }

    /// The options of `firstout warm` for what the shim does not know by itself: it has the presets, and no target file.
    pub fn options(&self) -> Vec<String> {
        let preset = Self::of_presets().find(|preset| preset.programs == self.programs).unwrap_or_default();
        let inherited: Vec<_> = preset.ignored().collect();
        let watched = patterns(&self.watch).flat_map(|paths| paths.split('|').map(String::from).collect::<Vec<_>>());
        let ignored = self.ignored().filter(|pattern| !inherited.contains(pattern));
        watched
            .flat_map(|path| ["--watch".into(), path])
            .chain(ignored.flat_map(|it| ["--ignore".into(), it]))
            .collect()
    }
}

fn has_any(arguments: &[OsString], names: &[String]) -> bool {
    let is_named = |argument: &str| names.iter().any(|name| argument.split('=').next() == Some(name));
    arguments.iter().any(|argument| is_named(&argument.to_string_lossy()))
}

fn patterns(paths: &Paths) -> impl Iterator<Item = String> {
    // The name `.` stands for the "folder" itself, for a variable that names a file.
    let join = |folder: &str, name: &str| if name == "." { folder.into() } else { format!("{folder}/{name}") };
    paths.iter().flat_map(move |(folders, names)| {
        names.iter().map(move |name| folders.split('|').map(|folder| join(folder, name)).collect::<Vec<_>>().join("|"))
    })
}
