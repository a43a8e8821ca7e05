//! What a child would inherit from this process, apart from its environment and descriptors.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;

const STATUS_FIELDS: [(&str, &[&str]); 4] = [
    ("umask", &["Umask:"]),
    ("user and groups", &["Uid:", "Gid:", "Groups:"]),
    ("privileges", &["Cap", "NoNewPrivs:", "Seccomp"]),
    ("CPU affinity", &["Cpus_allowed:"]),
];

const STANDARD_SIGNALS: u64 = (1 << 31) - 1;

const NAMESPACES: [&str; 8] = ["cgroup", "ipc", "mnt", "net", "pid_for_children", "time_for_children", "user", "uts"];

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
        ("control group", read("cgroup").unwrap_or_default()),
        ("security label", read("attr/current").unwrap_or_default()),
        ("priority", format!("{policy} {} {}", rustix::process::getpriority_process(None)?, read("oom_score_adj")?)),
        ("directory", identity(".")?),
        ("build of firstout", fs::metadata("/proc/self/exe").map(|it| format!("{} {}", it.dev(), it.ino()))?),
    ]);
    Ok(settings)
}
