//! The real agents and clients that `scripts/install-agents` installs.
//!
//! Real agents dial outside hosts, so every function here panics unless loopback is the whole network.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// The presets that have a real agent, with its folder and program.
const AGENTS: [(&str, &str, &str); 5] = [
    ("qwen", "qwen-0.24.4", "qwen"),
    ("gemini", "gemini", "gemini"),
    ("opencode", "opencode", "opencode"),
    ("codex", "codex", "codex-acp"),
    ("claude", "claude", "claude-agent-acp"),
];

pub const PRESETS: [&str; 5] = [AGENTS[0].0, AGENTS[1].0, AGENTS[2].0, AGENTS[3].0, AGENTS[4].0];

/// An installed folder, such as `clients`, which holds a `node_modules`.
pub fn folder(name: &str) -> PathBuf {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        let links = Command::new("ip").args(["-brief", "link", "show", "up"]).output().expect("iproute2 is installed");
        let links = String::from_utf8_lossy(&links.stdout);
        let names: Vec<_> = links.lines().filter_map(|line| line.split_whitespace().next()).collect();
        assert_eq!(names, ["lo"], "real agents need a loopback-only network: use scripts/test-real");
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        variable("FIRSTOUT_AGENTS").unwrap_or_else(|| {
            let cache = variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").expect("a home").join(".cache"));
            cache.join("firstout-agents")
        })
    });
    let folder = ROOT.join(name);
    assert!(folder.is_dir(), "{} is missing: run scripts/install-agents", folder.display());
    folder
}

fn programs(name: &str) -> PathBuf {
    folder(name).join("node_modules/.bin")
}

/// The executable of one of [`PRESETS`].
pub fn agent(preset: &str) -> PathBuf {
    let (_, folder, program) = AGENTS.iter().find(|agent| agent.0 == preset).expect("a preset with a real agent");
    programs(folder).join(program)
}

/// qwen `0.24.4`, `0.21.2`, `0.20.1` or `0.21.2-control`.
pub fn qwen(version: &str) -> PathBuf {
    programs(&format!("qwen-{version}")).join("qwen")
}

/// A client's executable, such as `acpx`.
pub fn client(program: &str) -> PathBuf {
    programs("clients").join(program)
}

/// A reference MCP server: `everything`, `filesystem`, `memory` or `git`.
pub fn mcp_server(name: &str) -> PathBuf {
    let programs = if name == "git" { folder("mcp-python").join("bin") } else { programs("mcp") };
    programs.join(format!("mcp-server-{name}"))
}

pub fn node() -> PathBuf {
    folder("node").join("bin/node")
}

/// The Python agent. Its folder is not on [`path`], where its `python` would hide the system's.
pub fn fast_agent() -> PathBuf {
    folder("fast-agent").join("bin/fast-agent-acp")
}

pub fn copilot() -> PathBuf {
    programs("copilot").join("copilot")
}

/// A `PATH` with Node, the five agents and the system's programs.
pub fn path() -> OsString {
    let agents = AGENTS.iter().map(|(_, folder, _)| programs(folder));
    let all = [folder("node").join("bin")].into_iter().chain(agents).chain(["/usr/bin".into(), "/bin".into()]);
    env::join_paths(all).expect("folders without a colon")
}
