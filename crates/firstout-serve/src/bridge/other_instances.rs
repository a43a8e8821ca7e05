//! Finds the daemon's agent running in the workspace under someone else, such as a terminal or an editor.

use std::collections::{HashMap, HashSet};
use std::iter::{once, successors};
use std::path::{Path, PathBuf};

use firstout_process::descendants;

use crate::Config;

/// The pid of a process in the workspace whose command names every file that the agent's command names.
///
/// For `gemini --acp` that is the script behind `gemini`, with any flags. For `node agent.js` it is both files.
pub(super) fn find_other_instance(config: &Config) -> Option<u32> {
    let workspace = Path::new(&config.workspace);
    let processes = descendants(0).ok()?;
    let parents: HashMap<_, _> = processes.iter().map(|process| (process.pid, process.parent)).collect();
    let lineage = |pid| successors(Some(pid), |pid| parents.get(pid).copied());
    // Whatever started the daemon may have the agent's command among its arguments.
    let daemon = std::process::id();
    let above_daemon: HashSet<_> = lineage(daemon).collect();

    let agent = files(workspace, once(config.agent.clone()).chain(config.agent_args.iter().map(PathBuf::from)));
    let other = processes.iter().find(|process| {
        let entry = PathBuf::from(format!("/proc/{}", process.pid));
        let command = || once(entry.join("exe")).chain(process.arguments().into_iter().map(PathBuf::from));
        entry.join("cwd").read_link().is_ok_and(|cwd| cwd == workspace)
            && !above_daemon.contains(&process.pid)
            && lineage(process.pid).all(|pid| pid != daemon)
            && agent.is_subset(&files(workspace, command()))
    });
    other.map(|process| process.pid).filter(|_| !agent.is_empty())
}

/// The real paths of those `words` that name a file.
fn files(cwd: &Path, words: impl Iterator<Item = PathBuf>) -> HashSet<PathBuf> {
    words.filter_map(|word| cwd.join(word).canonicalize().ok()).filter(|path| path.is_file()).collect()
}
