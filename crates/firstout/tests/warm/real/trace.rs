//! Traces an agent that waits for its first message, and checks each path that it touched against its preset.
//!
//! When a new version fails here, add the path to the preset's `[warm.watch]`, or below with the reason why a
//! change to it cannot make a spare stale.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use regex::{Regex, RegexSet};

use super::user::User;
use crate::client::Client;
use crate::scene::FIRSTOUT;

const HARMLESS: &[&str] = &[
    // The system's own programs, libraries and certificate stores. `ld.so.cache` and the main bundle are watched.
    r"^/(proc|sys|dev|run|bin|sbin|lib|lib64|usr|var/ssl|System|\$bunfs|locales)(/|$)",
    r"^/etc/(ld\.so\.preload|ssl|pki|openssl|host\.conf|netsvc\.conf|svc\.conf|passwd|gitconfig)(/|$)",
    // Searches for optional modules and for a repository, in each folder on the way up.
    r"(^|/)(node_modules|\.node_modules|\.node_libraries|package\.json|HEAD|\.git)$",
    // Git's own look at a repository, whose presence and settings are watched.
    r"/\.git/(commondir|objects|refs|master|branches|remotes)(/|$)",
    // Locks, the temporary files of a rewrite, and a random id that is written once.
    r"(\.|/)(lock|tmp|orig)$|/installation_id$",
];

fn harmless(preset: &str) -> &'static [&'static str] {
    match preset {
        "qwen" => &[
            // Journals of unfinished installs. The result, `state.json`, is watched.
            r"/extension-store/(rollback|staging|transactions|state\.previous\.json)$",
            // Read again at `session/new`.
            r"/projects/[^/]+/memory/MEMORY\.md$",
            // Swept for leftovers.
            r"/(checkpoints|\.qwen/worktrees)$",
        ],
        // Its own chats and logs, and the index of those folders, which `session/new` reads again.
        "gemini" => &[r"/\.gemini/(history|tmp|projects\.json)(/|$)"],
        "opencode" => &[
            // Logs, locks, and a database that all its processes share while they run.
            r"/opencode/(log/|locks/|opencode\.db)",
            // A background install of plugins' dependencies. What to install, `package.json`, is watched.
            r"opencode/(\.gitignore|node_modules/.*|npm-shrinkwrap\.json|package-lock\.json|yarn\.lock)$|/\.npm/",
            // A search for a program.
            r"/opencode/bin/az$",
        ],
        "codex" => &[
            // Databases that all its processes share while they run, its own transcripts, and links to itself.
            r"\.sqlite(-\w+)?$|/(archived_)?sessions$|/tmp/arg0(-linux)?(/|$)",
            // A background download of the catalogue of plugins, with what git reads for it. Nothing waits for it.
            r"/\.tmp/(marketplaces/)?\.staging(/|$)|^/etc/gnutls/config$|/(\.netrc|\.gitconfig|git/config)$",
            // Which system this is, and which package manager installed it.
            r"^/etc/(os-release|rpi-issue)$|^/(Applications|Library|nix|opt(/homebrew|/local)?)$|/\.modules\.yaml$",
            // Its allocator's tuning, and that the temporary folder exists.
            r"^/etc/_rjem_malloc\.conf$|^tmp$",
        ],
        _ => &[],
    }
}

/// Variables that move an agent's files out of the home folder.
const MOVERS: [&str; 8] = [
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
    "QWEN_HOME",
    "GEMINI_CLI_HOME",
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
];

pub(super) fn check(preset: &str) {
    let mut unwatched = unwatched_reads(&User::of(preset), preset);

    // Once more with every folder moved, and present: an agent looks deeper into what exists.
    let mut user = User::of(preset);
    for name in MOVERS {
        let folder = user.scene.path(&format!("moved/{name}"));
        fs::create_dir_all(&folder).unwrap();
        user.env.insert(name.into(), folder.display().to_string());
    }
    for folder in
        watched(&user).lines().filter(|path| path.ends_with('/') && Path::new(path).starts_with(user.scene.path("")))
    {
        fs::create_dir_all(folder).unwrap();
    }
    assert!(user.command("git").args(["init", "--quiet"]).status().unwrap().success());
    unwatched.extend(unwatched_reads(&user, preset));
    assert!(unwatched.is_empty(), "{preset} reads what nothing watches: {unwatched:#?}");
}

fn watched(user: &User) -> String {
    let output = user.command(FIRSTOUT).args(["warm", "files", "--"]).args(&user.agent).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn unwatched_reads(user: &User, preset: &str) -> BTreeSet<String> {
    let touched = trace(user);
    assert!(touched.len() > 10, "the trace is all but empty");
    let listing = watched(user);
    let is_watched = |path: &PathBuf| {
        listing.lines().any(|line| Path::new(line).starts_with(path) || line.ends_with('/') && path.starts_with(line))
    };
    let installed = testkit::real::folder("node").with_file_name("");
    let harmless = RegexSet::new(HARMLESS.iter().chain(harmless(preset))).unwrap();
    let root = user.scene.path("").display().to_string();
    let unwatched = touched.iter().filter(|path| !is_watched(path) && !path.starts_with(&installed));
    unwatched
        .map(|path| path.display().to_string().replace(&root, ""))
        .filter(|path| !harmless.is_match(path))
        .collect()
}

fn trace(user: &User) -> BTreeSet<PathBuf> {
    let file = user.scene.path("trace");
    let mut command = user.command("strace");
    command.args(["--seccomp-bpf", "-f", "-y", "-qq", "-e", "trace=%file", "-o"]).arg(&file).args(&user.agent);
    let client = Client::start(command.process_group(0));
    user.wait_until_idle();
    let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    user.end_group(client);

    let call = Regex::new(r#"(?m)^\d+ +(\w+)\((?:\w+<([^>]*)>, )?"([^"]+)""#).unwrap();
    let project = user.scene.path("work/project");
    let path = |call: regex::Captures<'_>| {
        let folder = call.get(2).map_or(project.as_path(), |folder| Path::new(folder.as_str()));
        folder.join(&call[3]).components().collect()
    };
    call.captures_iter(&text).filter(|call| !call[1].starts_with("mkdir")).map(path).collect()
}
