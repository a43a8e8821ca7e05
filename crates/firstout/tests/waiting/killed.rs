//! No single SIGKILL leaves an orphan, whichever of firstout's processes or groups gets it.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use firstout_process::{Process, descendants};
use rustix::process::{Pid, getpgid, kill_process, kill_process_group};
use serde_json::json;
use testkit::{Log, Script, Signal, Step, wait_for, wait_until};

const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");

/// One run of a command, with an agent that never answers.
struct Run {
    log: Log,
    agent: Vec<String>,
    command: Option<Child>,
}

impl Run {
    /// The agent has a child in its group, and a child and a grandchild in sessions of their own.
    fn new() -> Self {
        let log = Log::new();
        let grandchild = Script::new().at_start([Step::note("started"), Step::Hang]);
        let child = Script::new().at_start([Step::Detach(grandchild), Step::Hang]);
        let agent = Script::new().at_start([Step::Spawn(Script::idle()), Step::Detach(child), Step::Hang]);
        Self { agent: agent.log(&log).command(), log, command: None }
    }

    fn firstout(&self, words: &str) -> Command {
        let mut command = Command::new(FIRSTOUT);
        command.args(words.split(' ')).current_dir(self.log.folder()).env_clear().process_group(0);
        command
            .envs(["HOME", "TMPDIR"].map(|name| (name, self.log.folder())))
            .env("FIRSTOUT_SERVER_TOKEN", "x".repeat(32));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn start(&mut self, words: &str) {
        self.command = Some(self.firstout(words).args(&self.agent).spawn().unwrap());
    }

    fn start_warm(&mut self) {
        self.start("warm --watch ~/config --");
        // While an answer is due, no spare starts.
        let mut stdin = self.command.as_ref().unwrap().stdin.as_ref().unwrap();
        stdin.write_all(b"{\"id\":1,\"method\":\"initialize\"}\n").unwrap();
    }

    fn wait_for_agents(&self, count: usize) {
        wait_until("the agent's grandchild", || self.log.notes().len() >= count);
    }

    fn end_command(&mut self) {
        if let Some(mut command) = self.command.take() {
            testkit::signal(command.id(), Signal::TERM);
            wait_for("firstout to end", || command.try_wait().unwrap());
        }
    }

    fn leave_spare(&mut self) {
        self.start_warm();
        self.wait_for_agents(1);
        self.settled_processes(4);
        // A shim that is ended before it relays may not have started its respawner.
        let threads = format!("/proc/{}/task", self.command.as_ref().unwrap().id());
        wait_until("the shim to relay", || fs::read_dir(&threads).unwrap().count() > 1);
        self.end_command();
        self.wait_for_agents(2);
        self.settled_processes(2);
    }

    /// Waits until there are `count`, and none is a fork that only starts a helper.
    fn settled_processes(&self, count: usize) -> Vec<Process> {
        let command = self.command.as_ref().map(Child::id);
        let lasts = |process: &Process| process.name == "firstout-helper" || Some(process.pid) == command;
        let are_settled = |all: &Vec<Process>| all.len() == count && all.iter().all(lasts);
        wait_for("the helpers to settle", || Some(self.own_processes()).filter(are_settled))
    }

    /// Every process of firstout's own in this run, oldest first.
    fn own_processes(&self) -> Vec<Process> {
        let is_ours = |process: &Process| {
            let link = |name| fs::read_link(format!("/proc/{}/{name}", process.pid)).unwrap_or_default();
            link("exe") == Path::new(FIRSTOUT).canonicalize().unwrap()
                && link("cwd") == self.log.folder().canonicalize().unwrap()
        };
        let mut found: Vec<_> = descendants(0).unwrap().into_iter().filter(is_ours).collect();
        found.sort_by_key(|process| (process.started, process.pid));
        found
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        for pid in self.log.live_processes() {
            let _ = kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL);
        }
    }
}

/// Runs `begin` anew for each of its `count` processes and each one's group, and kills that.
fn kill_each(count: usize, begin: fn(&mut Run)) {
    let kill_one = |victim: usize, whole_group: bool| {
        let mut run = Run::new();
        begin(&mut run);
        let pid = Pid::from_raw(run.settled_processes(count)[victim].pid.cast_signed()).unwrap();
        if whole_group {
            kill_process_group(getpgid(Some(pid)).unwrap(), Signal::KILL).unwrap();
        } else {
            kill_process(pid, Signal::KILL).unwrap();
        }
        // An agent may rightly outlive a helper that does not hold it, or be started again.
        assert!(run.firstout("warm stop").status().unwrap().success());
        run.end_command();
        wait_until(&format!("all to end after process {victim} was killed (its group too: {whole_group})"), || {
            run.log.live_processes().is_empty() && run.own_processes().is_empty()
        });
    };
    std::thread::scope(|scope| {
        for (victim, whole_group) in (0..count).flat_map(|victim| [(victim, false), (victim, true)]) {
            scope.spawn(move || kill_one(victim, whole_group));
        }
    });
}

#[test]
fn measure_with_its_janitor_guard_and_keeper() {
    kill_each(4, |run| {
        fs::write(run.log.folder().join("agent.toml"), format!("command = {}", json!(run.agent))).unwrap();
        run.command = Some(run.firstout("measure agent.toml --runs 1 --timeout 120").spawn().unwrap());
        run.wait_for_agents(1);
    });
}

#[test]
fn serve_with_its_guard_and_keeper() {
    kill_each(3, |run| {
        run.start("serve --port 0 --");
        run.wait_for_agents(1);
    });
}

#[test]
fn a_cold_launch_with_its_shim_guard_keeper_and_respawner() {
    kill_each(4, |run| {
        run.start_warm();
        run.wait_for_agents(1);
    });
}

#[test]
fn a_spare_with_its_guard_and_keeper() {
    kill_each(2, Run::leave_spare);
}

#[test]
fn a_claimed_spare_with_its_guard_keeper_shim_and_respawner() {
    kill_each(4, |run| {
        run.leave_spare();
        run.start_warm();
    });
}
