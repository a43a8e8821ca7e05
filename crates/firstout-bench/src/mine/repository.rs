//! The repository's size as a part of a set-up.

use std::fs;
use std::path::PathBuf;

use firstout_targets::Repository;

use super::UserSetup;

/// What to show as empty, so that the agent finds a small project with the same settings.
pub(super) struct Bulk {
    pub(super) folders: Vec<PathBuf>,
    pub(super) tracked_files: u32,
}

impl Bulk {
    /// Git's index and the project's folders, but for those from which the agent, a server or a hook may run.
    pub(super) fn of(user: &UserSetup) -> Option<Self> {
        let workspace = &user.at.workspace;
        let repository = Repository::around(workspace).filter(|it| user.project_folders().contains(&it.top))?;
        let mut words: Vec<_> = user.setup.parts.iter().flat_map(|part| &part.command).map(String::as_str).collect();
        words.extend(user.at.env.get("PATH").map(String::as_str));
        words.extend([user.resolved.variant.cli_path.as_str(), &user.resolved.variant.realpath]);
        let is_needed = |name: &str| {
            let is_named = |word: &&str| word.split(['/', ' ', '"', '\'', ':', '=']).any(|piece| piece == name);
            name.starts_with('.') || name == "node_modules" || words.iter().any(is_named)
        };
        let entries =
            fs::read_dir(workspace).ok()?.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        let mut folders: Vec<_> = entries
            .filter(|entry| !is_needed(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect();
        let tracked_files = repository.tracked_files()?;
        folders.push(repository.index());
        Some(Self { folders, tracked_files })
    }
}
