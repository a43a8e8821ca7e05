//! What the whole process shares: its script, its log and its counters.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use testkit::{Entry, Log, Moment, Script, Seen};

pub(crate) static PROCESS: LazyLock<Process> = LazyLock::new(Process::load);

pub(crate) struct Process {
    pub(crate) script: Script,
    /// Counted from 1 among the scripts with this name and log.
    pub(crate) launch: Option<u64>,
    pub(crate) variables: Mutex<HashMap<String, String>>,
    occurrences: Mutex<HashMap<String, u64>>,
    log: Option<File>,
}

impl Process {
    fn load() -> Self {
        let json = std::env::args().nth(1).expect("a script");
        let script: Script = serde_json::from_str(&json).expect("a valid script");
        let append = |path: &Path| File::options().create(true).append(true).open(path).expect("the log's folder");
        // Appending is atomic, so where the byte lands numbers launches that race.
        let launch = script.log.as_ref().map(|folder| {
            let name = script.name.replace(|letter: char| !letter.is_alphanumeric(), "-");
            let mut counter = append(&folder.join(format!("{name}.launches")));
            counter.write_all(b".").and_then(|()| counter.stream_position()).expect("a launch number")
        });
        let log = script.log.as_ref().map(|folder| append(&folder.join(Log::FILE)));
        Self { script, launch, log, variables: Mutex::default(), occurrences: Mutex::default() }
    }

    pub(crate) fn has_hook(&self, moment: &Moment) -> bool {
        self.script.hooks.iter().any(|hook| hook.moment == *moment)
    }

    /// Counts one more call of `method`.
    pub(crate) fn count(&self, method: &str) -> u64 {
        *self.occurrences.lock().unwrap().entry(method.into()).and_modify(|count| *count += 1).or_insert(1)
    }

    pub(crate) fn log(&self, seen: impl FnOnce() -> Seen) {
        if let Some(mut file) = self.log.as_ref() {
            let entry = Entry { pid: std::process::id(), name: self.script.name.clone(), seen: seen() };
            file.write_all((serde_json::to_string(&entry).unwrap() + "\n").as_bytes()).expect("the log is written");
        }
    }

    pub(crate) fn log_start(&self) {
        let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
        self.log(|| Seen::Start {
            arguments: std::env::args().skip(2).collect(),
            cwd: std::env::current_dir().unwrap_or_default(),
            env: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
        });
    }
}

/// Writes at once. A reader that has gone away is no reason to stop: some scripts must outlive theirs.
pub(crate) fn write_stdout(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    if stdout.write_all(bytes).and_then(|()| stdout.flush()).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

pub(crate) fn hang() -> ! {
    loop {
        std::thread::park();
    }
}
