//! Tells the variables that can change a server's answers from those that only identify a launch.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::SEPARATORS;

/// Names are listed in full, because a variable that ends in `_SESSION_ID` may well be a credential.
const PASSING: [&[&str]; 4] = [
    // Shells, desktops and systemd.
    &[
        "SHLVL",
        "COLUMNS",
        "LINES",
        "ATUIN_SESSION",
        "ATUIN_HISTORY_ID",
        "STARSHIP_SESSION_KEY",
        "POSH_SESSION_ID",
        "_P9K_TTY",
        "FNM_MULTISHELL_PATH",
        "__MISE_SESSION",
        "DESKTOP_STARTUP_ID",
        "GIO_LAUNCHED_DESKTOP_FILE_PID",
        "XDG_ACTIVATION_TOKEN",
        "XDG_SESSION_ID",
        "INVOCATION_ID",
        "JOURNAL_STREAM",
        "MEMORY_PRESSURE_WATCH",
        "SYSTEMD_EXEC_PID",
    ],
    // Terminals.
    &[
        "ALACRITTY_LOG",
        "ALACRITTY_SOCKET",
        "ALACRITTY_WINDOW_ID",
        "GNOME_TERMINAL_SCREEN",
        "GNOME_TERMINAL_SERVICE",
        "GPG_TTY",
        "KITTY_LISTEN_ON",
        "KITTY_PID",
        "KITTY_PUBLIC_KEY",
        "KITTY_WINDOW_ID",
        "KONSOLE_DBUS_SERVICE",
        "KONSOLE_DBUS_SESSION",
        "KONSOLE_DBUS_WINDOW",
        "SHELL_SESSION_ID",
        "SSH_AUTH_SOCK",
        "SSH_CLIENT",
        "SSH_CONNECTION",
        "SSH_TTY",
        "STY",
        "TERM_SESSION_ID",
        "TERMINATOR_UUID",
        "TILIX_ID",
        "TMUX",
        "TMUX_PANE",
        "WEZTERM_PANE",
        "WEZTERM_UNIX_SOCKET",
        "WINDOW",
        "WINDOWID",
        "WSL_INTEROP",
        "WT_SESSION",
        "ZELLIJ_PANE_ID",
        "ZELLIJ_SESSION_NAME",
    ],
    // Editors.
    &["NVIM", "VSCODE_GIT_IPC_HANDLE", "VSCODE_IPC_HOOK_CLI", "VSCODE_PID"],
    // Agents, for each process or thread.
    &[
        "CLAUDE_CODE_CHILD_NOTES_DIR",
        "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "OPENCODE_PID",
        // opencode sets it while it installs its plugins, beside the start of its servers.
        "npm_config_user_agent",
        "QWEN_CODE_LAUNCHER_PID",
        "QWEN_CODE_SESSION_ID",
    ],
];

/// The shell's last folder and command. They are no secret, and a server may list such a path by chance.
const DISREGARDED: [&str; 2] = ["_", "OLDPWD"];

/// An answer that holds a passing value is not stored, so a short one, which it may hold by chance, is not looked for.
const MIN_KNOWN_BYTES: usize = 12;
const MIN_PART_BYTES: usize = 8;

/// `firstout warm` draws one for each spare. A short one is the user's, and counts like any other secret.
const SPARES_PASSWORD: &str = "OPENCODE_SERVER_PASSWORD";

/// Codex and fnm put a folder of links on `PATH`, with a new name for each launch.
const PASSING_FOLDERS: [&str; 2] = ["/codex-arg0", "/fnm_multishells/"];

#[derive(Debug, Default)]
pub(super) struct Environment {
    pub(super) counted: BTreeMap<OsString, OsString>,
    /// What no stored answer may repeat.
    pub(super) passing: Vec<String>,
}

impl Environment {
    pub(super) fn sort(variables: impl Iterator<Item = (OsString, OsString)>, ignored: &[OsString]) -> Self {
        let mut sorted = Self::default();
        for (name, value) in variables {
            if DISREGARDED.iter().any(|disregarded| name == *disregarded) {
                continue;
            }
            let text = value.to_string_lossy();
            if ignored.contains(&name) {
                // The user's own variable may be a key, or hold one.
                let parts = text.split(|letter| SEPARATORS.contains(letter)).filter(|it| it.len() >= MIN_PART_BYTES);
                sorted.passing.extend(parts.chain([&*text]).map(String::from));
            } else if PASSING.iter().copied().flatten().any(|passing| name == *passing) {
                sorted.passing.extend((text.len() >= MIN_KNOWN_BYTES).then(|| text.into_owned()));
            } else if name == SPARES_PASSWORD && text.len() >= MIN_KNOWN_BYTES {
                sorted.passing.push(text.into_owned());
            } else if name == "PATH" {
                sorted.counted.insert(name, lasting_folders(&value));
            } else {
                sorted.counted.insert(name, value);
            }
        }
        sorted
    }
}

fn lasting_folders(path: &OsStr) -> OsString {
    let folders = std::env::split_paths(path)
        .filter(|folder| !PASSING_FOLDERS.iter().any(|passing| folder.to_string_lossy().contains(passing)));
    std::env::join_paths(folders).unwrap_or_else(|_| path.into())
}

#[test]
fn a_spares_random_password_neither_counts_nor_may_be_stored() {
    let sort = |value: &str| Environment::sort([(SPARES_PASSWORD.into(), value.into())].into_iter(), &[]);
    let random = "5f".repeat(24);
    assert!(sort(&random).counted.is_empty() && sort(&random).passing == [random]);
    assert_eq!(sort("hunter2").counted.len(), 1);
}
