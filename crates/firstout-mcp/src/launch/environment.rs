//! Tells the variables that can change a server's answers from those that only identify a launch.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

/// Names are listed in full, because a variable that ends in `_SESSION_ID` may well be a credential.
const PASSING: [&[&str]; 4] = [
    // Shells, desktops and systemd.
    &[
        "_",
        "OLDPWD",
        "SHLVL",
        "COLUMNS",
        "LINES",
        "ATUIN_SESSION",
        "ATUIN_HISTORY_ID",
        "STARSHIP_SESSION_KEY",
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
        "KITTY_PID",
        "KITTY_PUBLIC_KEY",
        "KITTY_WINDOW_ID",
        "KONSOLE_DBUS_SERVICE",
        "KONSOLE_DBUS_SESSION",
        "KONSOLE_DBUS_WINDOW",
        "SHELL_SESSION_ID",
        "SSH_CLIENT",
        "SSH_CONNECTION",
        "SSH_TTY",
        "STY",
        "TERM_SESSION_ID",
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

/// Codex and fnm put a folder of links on `PATH`, with a new name for each launch.
const PASSING_FOLDERS: [&str; 2] = ["/codex-arg0", "/fnm_multishells/"];

#[derive(Debug, Default)]
pub(super) struct Environment {
    pub(super) counted: BTreeMap<OsString, OsString>,
    pub(super) passing: Vec<OsString>,
}

impl Environment {
    pub(super) fn sort(variables: impl Iterator<Item = (OsString, OsString)>, ignored: &[OsString]) -> Self {
        let mut sorted = Self::default();
        for (name, value) in variables {
            if ignored.contains(&name) || PASSING.iter().copied().flatten().any(|passing| name == *passing) {
                sorted.passing.push(value);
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
