//! Which variables a spare must share with its launch, and which it gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// Shells, desktops and systemd give these a new value at each launch, and no agent acts on them.
const VOLATILE: [&str; 9] = [
    "_",
    "OLDPWD",
    "SHLVL",
    "DESKTOP_STARTUP_ID",
    "GIO_LAUNCHED_DESKTOP_FILE_PID",
    "XDG_ACTIVATION_TOKEN",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
];

/// These only name one shell or terminal window, and programs do well without them. A spare gets none of them.
const TERMINAL_IDS: [&str; 20] = [
    "ALACRITTY_WINDOW_ID",
    "ATUIN_HISTORY_ID",
    "ATUIN_SESSION",
    FNM_FOLDER,
    "GNOME_TERMINAL_SCREEN",
    "GNOME_TERMINAL_SERVICE",
    "KONSOLE_DBUS_SERVICE",
    "KONSOLE_DBUS_SESSION",
    "KONSOLE_DBUS_WINDOW",
    "MCFLY_HISTORY",
    "MCFLY_SESSION_ID",
    "P9K_TTY",
    "POSH_SESSION_ID",
    "SHELL_SESSION_ID",
    "STARSHIP_SESSION_KEY",
    "TERMINATOR_UUID",
    "TERM_SESSION_ID",
    "TILIX_ID",
    "WINDOWID",
    "WT_SESSION",
];

/// A link that fnm makes for each shell, and points elsewhere at that shell's next `fnm use`.
const FNM_FOLDER: &str = "FNM_MULTISHELL_PATH";

/// The variables for a spare of a launch that has `environment`: none that would be another launch's.
pub(crate) fn for_spare(mut environment: Environment, ignored: &[OsString]) -> Environment {
    if let Some(link) = environment.get(OsStr::new(FNM_FOLDER)).map(PathBuf::from) {
        edit_path(&mut environment, |folders| {
            folders.into_iter().map(|folder| if folder.starts_with(&link) { real(folder) } else { folder }).collect()
        });
    }
    environment.retain(|name, _| !ignored.contains(name) && !TERMINAL_IDS.iter().any(|id| name == id));
    environment
}

/// The variables that count, with `PATH` as the folders that it leads to.
pub(crate) fn to_compare(environment: Environment, ignored: &[OsString]) -> Environment {
    let mut environment = for_spare(environment, ignored);
    environment.retain(|name, _| !VOLATILE.iter().any(|volatile| name == volatile));
    edit_path(&mut environment, |folders| {
        let mut seen = std::collections::HashSet::new();
        folders.into_iter().map(real).filter(|folder| seen.insert(folder.clone())).collect()
    });
    environment
}

fn edit_path(environment: &mut Environment, edit: impl FnOnce(Vec<PathBuf>) -> Vec<PathBuf>) {
    if let Some(path) = environment.get_mut(OsStr::new("PATH"))
        && let Ok(edited) = std::env::join_paths(edit(std::env::split_paths(path).collect()))
    {
        *path = edited;
    }
}

/// A relative folder leads elsewhere as soon as a tool changes its directory.
fn real(folder: PathBuf) -> PathBuf {
    folder.is_absolute().then(|| folder.canonicalize().ok()).flatten().unwrap_or(folder)
}
