//! A user with a home, a project and a state folder of their own.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Log, Script, Step, wait_until};

use crate::client::Client;

pub(crate) const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");

pub(crate) struct Scene {
    root: TempDir,
    pub(crate) log: Log,
}

impl Scene {
    pub(crate) fn new() -> Self {
        let scene = Self { root: TempDir::new().unwrap(), log: Log::new() };
        for folder in ["home", "work/project", "bin", "tmp"] {
            fs::create_dir_all(scene.path(folder)).unwrap();
        }
        scene.write("home/config", "first");
        scene
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn write_executable(&self, name: &str, text: &str) {
        testkit::write_program(&self.path(name), text);
    }

    /// An agent that reads `~/config` at its start, notes it in the log, and says it at each prompt.
    pub(crate) fn agent(&self) -> Script {
        self.agent_that([])
    }

    /// The same, which also reads `files`.
    pub(crate) fn agent_reading(&self, files: &[&str]) -> Script {
        self.agent_that(files.iter().map(|file| Step::note(&format!("{{{{file:{file}}}}}"))))
    }

    /// The same, with more steps at its start, before the note.
    pub(crate) fn agent_that(&self, steps: impl IntoIterator<Item = Step>) -> Script {
        let read = Step::Remember { name: "config".into(), text: "{{file:~/config}}".into() };
        let start = [read].into_iter().chain(steps).chain([Step::note("{{pid}} read {{var:config}}")]);
        Script::new().log(&self.log).at_start(start)
    }

    /// Any program, in the project and with this user's environment.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("work/project")).env_clear();
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command.env("FIRSTOUT_WARM_DIR", self.path("state"));
        command
    }

    pub(crate) fn warm(&self, options: &[&str], agent: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(FIRSTOUT);
        command.arg("warm").args(options).arg("--").args(agent);
        command
    }

    /// `script` behind the shim, with `~/config` watched.
    pub(crate) fn watching(&self, script: &Script) -> Command {
        self.warm(&["--watch", "~/config"], &script.command())
    }

    /// One whole launch, which leaves a spare. Returns the pid of the agent that served it.
    pub(crate) fn launch(&self, command: &mut Command) -> u32 {
        let mut client = Client::initialized(command);
        let pid = client.agent_pid();
        let ended = client.finish();
        assert!(ended.status.success(), "{}", ended.stderr);
        assert!(self.path("state").is_dir(), "{}", ended.stderr);
        pid
    }

    /// A launch, then a wait until its spare has read its configuration. Returns the spare's pid.
    pub(crate) fn prime(&self, command: &mut Command) -> u32 {
        self.launch(command);
        let spare = *self.spares().last().unwrap_or_else(|| panic!("no spare: {}", self.status()));
        wait_until("the spare to start", || self.config_of(spare).is_some());
        spare
    }

    /// Primes a spare, changes `what`, and checks that the next launch does not get it and the one after that hits.
    /// Returns the pid of the agent that served the first of them.
    #[track_caller]
    pub(crate) fn assert_miss(&self, command: &mut Command, what: &str, change: impl FnOnce(&mut Command)) -> u32 {
        let spare = self.prime(command);
        change(command);
        let pid = self.launch(command);
        assert_ne!(pid, spare);
        // On a slow machine, the stale spare may have been replaced by now.
        if self.outcome() != "hit" {
            assert_eq!(self.outcome(), format!("changed since the spare started: {what}"));
        }
        self.launch(command);
        assert_eq!(self.outcome(), "hit");
        pid
    }

    /// Waits until the latest spare has its session or is known to get none, and returns its report.
    pub(crate) fn settled_spare(&self) -> Value {
        let latest = || self.status()["spares"].as_array()?.last().cloned();
        testkit::wait_for("the spare's session", || latest().filter(|spare| spare["session"]["state"] != "starting"))
    }

    pub(crate) fn config_of(&self, pid: u32) -> Option<String> {
        self.log.notes().iter().find_map(|note| note.strip_prefix(&format!("{pid} read ")).map(String::from))
    }

    pub(crate) fn control(&self, arguments: &[&str]) -> String {
        let output = self.command(FIRSTOUT).arg("warm").args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.control(&["status", "--json"])).unwrap()
    }

    /// The pids of the waiting agents, oldest first.
    pub(crate) fn spares(&self) -> Vec<u32> {
        let pid = |spare: &Value| u32::try_from(spare["pid"].as_u64().unwrap()).unwrap();
        self.status()["spares"].as_array().unwrap().iter().map(pid).collect()
    }

    /// The latest launch's reason for its miss, or "hit".
    pub(crate) fn outcome(&self) -> String {
        self.status()["launches"].as_array().unwrap().last().unwrap()["reason"].as_str().unwrap_or("hit").into()
    }

    /// Every process that has this user's environment: shims, helpers and agents.
    pub(crate) fn processes(&self) -> Vec<u32> {
        let mark = format!("HOME={}\0", self.path("home").display());
        let is_ours = |pid: &u32| {
            fs::read(format!("/proc/{pid}/environ")).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&mark))
        };
        firstout_process::descendants(0).unwrap().iter().map(|process| process.pid).filter(is_ours).collect()
    }

    pub(crate) fn is_alive(&self, pid: u32) -> bool {
        self.processes().contains(&pid)
    }

    /// The agent's parent.
    pub(crate) fn keeper_of(&self, agent: u32) -> u32 {
        let keeper = testkit::parent_of(agent);
        assert!(self.is_alive(keeper));
        keeper
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let _ = self.command(FIRSTOUT).args(["warm", "stop"]).output();
    }
}
