//! Programs that run other programs, by name.

/// They run a command that their arguments spell out.
const WRAPPERS: [&str; 10] =
    ["env", "nice", "ionice", "nohup", "setsid", "stdbuf", "taskset", "time", "timeout", "bwrap"];

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "fish", "busybox"];

/// They run a package by name, which may carry an exact version.
const PACKAGE_RUNNERS: [&str; 4] = ["npx", "pnpx", "bunx", "uvx"];
const HARMLESS_RUNNER_FLAGS: [&str; 7] = ["-y", "--yes", "-q", "--quiet", "--silent", "--offline", "--prefer-offline"];

/// They choose what runs only as they start it, or run it where we see neither its files nor its processes.
const OPAQUE: [&str; 26] = [
    "npm",
    "pnpm",
    "yarn",
    "corepack",
    "uv",
    "pipx",
    "poetry",
    "conda",
    "cargo",
    "go",
    "nix",
    "nix-shell",
    "direnv",
    "asdf",
    "mise",
    "volta",
    "volta-shim",
    "fnm",
    "nodenv",
    "pyenv",
    "docker",
    "podman",
    "flatpak",
    "snap",
    "ssh",
    "sudo",
];

pub(crate) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// Whether a shell's option makes it read the user's profile, which may set any `PATH` and any key.
pub(crate) fn reads_profile(option: &str) -> bool {
    matches!(option, "--login" | "--interactive") || !option.starts_with("--") && option.contains(['l', 'i'])
}

pub(crate) fn is_wrapper(name: &str) -> bool {
    is_shell(name) || WRAPPERS.contains(&name)
}

pub(crate) fn is_package_runner(name: &str) -> bool {
    PACKAGE_RUNNERS.contains(&name)
}

pub(crate) fn is_opaque(name: &str, first_argument: Option<&str>) -> bool {
    let runs_by_name = matches!(name, "bun" | "deno") && matches!(first_argument, Some("x" | "run" | "task"));
    OPAQUE.contains(&name) || runs_by_name
}

/// The package in a runner's arguments, if it comes with an exact version.
pub(crate) fn pinned_package(arguments: &[String]) -> Option<&str> {
    let spec = arguments.iter().find(|argument| !HARMLESS_RUNNER_FLAGS.contains(&argument.as_str()))?;
    let (name, version) = spec.split_once("==").or_else(|| spec.rsplit_once('@'))?;
    let numbers: Vec<_> = version.split(['-', '+']).next()?.split('.').collect();
    let exact = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok());
    (exact && !version.contains(' ') && !name.is_empty() && !name.starts_with('-')).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_version_pins_a_package() {
        let pinned =
            |line: &str| pinned_package(&line.split(',').map(String::from).collect::<Vec<_>>()).map(String::from);
        assert_eq!(pinned("-y,@scope/agent@1.2.3,--acp").as_deref(), Some("@scope/agent"));
        assert_eq!(pinned("agent@1.2.3-beta.1").as_deref(), Some("agent"));
        assert_eq!(pinned("agent==0.4.0").as_deref(), Some("agent"));
        for loose in ["agent", "@scope/agent", "agent@latest", "agent@1.2", "agent@^1.2.3", "agent@1.2.x", "-y"] {
            assert_eq!(pinned(loose), None, "{loose}");
        }
        assert_eq!(pinned("agent@1.2.3 - 2.0.0"), None);
        assert_eq!(pinned("--package=other@1.2.3,agent"), None);
    }
}
