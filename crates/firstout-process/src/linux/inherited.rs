//! What a child would inherit from this process, apart from its environment and descriptors.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const STATUS_FIELDS: [(&str, &[&str]); 4] = [
    ("umask", &["Umask:"]),
    ("user and groups", &["Uid:", "Gid:", "Groups:"]),
    ("privileges", &["Cap", "NoNewPrivs:", "Seccomp"]),
    ("CPU affinity", &["Cpus_allowed:"]),
];

const STANDARD_SIGNALS: u64 = (1 << 31) - 1;

const NAMESPACES: [&str; 8] = ["cgroup", "ipc", "mnt", "net", "pid_for_children", "time_for_children", "user", "uts"];

const GROUP_LIMITS: [&str; 8] =
    ["cpu.max", "cpu.weight", "cpuset.cpus", "io.max", "memory.high", "memory.max", "memory.swap.max", "pids.max"];

/// Each setting's name, and a text that is equal in two processes only if the setting is.
pub fn inherited_settings() -> io::Result<Vec<(&'static str, String)>> {
    let read =
        |name: &str| fs::read(format!("/proc/self/{name}")).map(|text| String::from_utf8_lossy(&text).into_owned());
    let identity = |path| fs::metadata(path).map(|found| format!("{} {}", found.dev(), found.ino()));

    let status = read("status")?;
    let lines = |fields: &[&str]| -> String {
        status.lines().filter(|line| fields.iter().any(|f| line.starts_with(f))).collect()
    };
    let mut settings: Vec<_> = STATUS_FIELDS.iter().map(|&(name, fields)| (name, lines(fields))).collect();
    // A kernel built without a kind of namespace, control groups or a security module has no such file.
    let namespaces = NAMESPACES.map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).ok());
    // SAFETY: the call only reads this process's scheduling policy.
    let policy = unsafe { libc::sched_getscheduler(0) };
    // Above the standard signals lie two of glibc's own, which its `posix_spawn` leaves ignored in the child.
    let ignored = u64::from_str_radix(lines(&["SigIgn:"]).trim_start_matches("SigIgn:").trim(), 16);
    settings.extend([
        ("ignored signals", (ignored.map_err(io::Error::other)? & STANDARD_SIGNALS).to_string()),
        ("limits", read("limits")?),
        ("namespaces", format!("{namespaces:?} {}", identity("/")?)),
        ("control group", control_group(&read("cgroup").unwrap_or_default(), Path::new("/sys/fs/cgroup"))),
        ("security label", read("attr/current").unwrap_or_default()),
        ("priority", format!("{policy} {} {}", rustix::process::getpriority_process(None)?, read("oom_score_adj")?)),
        ("directory", identity(".")?),
        ("build of firstout", fs::metadata("/proc/self/exe").map(|it| format!("{} {}", it.dev(), it.ino()))?),
    ]);
    Ok(settings)
}

/// A desktop's systemd makes a scope for each launch of a program or terminal. Such a scope counts by its slice and
/// its limits, and any other group by its name.
fn control_group(memberships: &str, mounted_at: &Path) -> String {
    let describe = |line: &str| match line.strip_prefix("0::/").and_then(|group| Some((group, group.rsplit_once('/')?)))
    {
        Some((group, (slice, name)))
            if slice.contains("/user@") && Path::new(name).extension() == Some("scope".as_ref()) =>
        {
            let limits = GROUP_LIMITS.map(|limit| fs::read_to_string(mounted_at.join(group).join(limit)).ok());
            format!("{slice} {limits:?}")
        }
        _ => line.to_owned(),
    };
    memberships.lines().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_desktops_scopes_differ_only_by_their_limits() {
        let root = tempfile::TempDir::new().unwrap();
        let group = |path: &str, memory: &str| {
            fs::create_dir_all(root.path().join(path)).unwrap();
            fs::write(root.path().join(path).join("memory.max"), memory).unwrap();
            control_group(&format!("0::/{path}\n"), root.path())
        };
        let app = |name: &str, memory| group(&format!("user.slice/user@1000.service/app.slice/{name}"), memory);
        assert_eq!(app("app-zed-1.scope", "max"), app("app-zed-2.scope", "max"));
        assert_ne!(app("app-zed-1.scope", "max"), app("run-3.scope", "1000000"));
        assert_ne!(app("a.service", "max"), app("b.service", "max"));
        assert_ne!(group("system.slice/docker-1.scope", "max"), group("system.slice/docker-2.scope", "max"));
    }
}
