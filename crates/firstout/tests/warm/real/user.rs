//! A user of one real agent, set up as its preset says.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, Instant};

use firstout_targets::{Placeholders, Settings};
use serde_json::json;
use testkit::{Signal, real, signal, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};
use testkit::{ANSWER, FakeProvider};

/// A start takes a whole core. The timers of two idle qwens, one of them traced, take up to an eighth of one.
const IDLE_CPU_PER_SECOND: Duration = Duration::from_millis(350);

pub(crate) struct User {
    pub(crate) scene: Scene,
    pub(crate) provider: FakeProvider,
    pub(crate) agent: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// Of `firstout warm`.
    pub(crate) options: Vec<&'static str>,
    settings: Settings,
}

/// Since the launch.
#[allow(dead_code, reason = "the benchmark reads it")]
pub(crate) struct Turn {
    pub(crate) initialized: Duration,
    pub(crate) first_output: Duration,
}

impl User {
    pub(crate) fn of(preset: &str) -> Self {
        let settings = Settings::read(preset).unwrap();
        let agent = settings.command.iter().map(ToString::to_string).collect();
        let mut user = Self {
            scene: Scene::new(),
            provider: FakeProvider::start(),
            agent,
            env: BTreeMap::new(),
            options: Vec::new(),
            settings,
        };
        let model = user.settings.model().to_owned();
        user.env = user.settings.env.iter().map(|(name, value)| (name.clone(), user.fill(value, &model))).collect();
        user.env.extend([("PATH".into(), real::path().into_string().unwrap()), ("LANG".into(), "C.UTF-8".into())]);
        user.write_preset_files(&model);
        user
    }

    fn fill(&self, template: &firstout_targets::Template, model: &str) -> String {
        let (home, workspace) = (&self.scene.path("home"), &self.scene.path("work/project"));
        template.fill(&Placeholders {
            provider_url: &self.provider.url,
            model,
            api_key: "dummy",
            home,
            workspace,
            token: "",
        })
    }

    pub(crate) fn write_preset_files(&self, model: &str) {
        for (name, template) in &self.settings.files {
            self.scene.write(&format!("home/{name}"), &self.fill(template, model));
        }
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.scene.command(program);
        command.envs(&self.env);
        command
    }

    pub(crate) fn warm(&self) -> Command {
        let mut command = self.command(FIRSTOUT);
        command.arg("warm").args(&self.options).arg("--").args(&self.agent);
        command
    }

    /// Launches `command` and holds one turn. The agent lives on.
    pub(crate) fn converse(&self, command: &mut Command) -> (Client, Turn) {
        let launched = Instant::now();
        let mut client = Client::initialized(command);
        let initialized = launched.elapsed();
        let session = client.call("session/new", &json!({"cwd": self.scene.path("work/project"), "mcpServers": []}));
        let prompt = json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": "Reply briefly."}]});
        client.send("session/prompt", &prompt);
        while !String::from_utf8_lossy(&client.line().expect("an answer")).contains(ANSWER) {}
        let first_output = launched.elapsed();
        client.result("session/prompt");
        (client, Turn { initialized, first_output })
    }

    /// One turn through the shim, ended as an editor ends it. Returns once the next spare has finished starting.
    pub(crate) fn warm_turn(&self) -> Turn {
        let (client, turn) = self.converse(&mut self.warm());
        signal(client.child.id(), Signal::TERM);
        client.finish();
        self.scene.settled_spare();
        self.wait_until_idle();
        turn
    }

    /// Another agent's cleanup can make a ready spare stale, and its replacement starts only after a quiet pause.
    pub(crate) fn wait_for_lasting_spare(&self) {
        self.wait_until_idle();
        wait_until("a spare that lasts", || {
            let spare = self.scene.settled_spare();
            self.wait_until_idle();
            self.scene.status()["spares"].as_array().unwrap().iter().any(|it| it["pid"] == spare["pid"])
        });
    }

    /// Until this user's processes have used no more CPU for a second than their timers do.
    pub(crate) fn wait_until_idle(&self) {
        let look = || {
            let ours = self.scene.processes();
            let all = firstout_process::descendants(0).unwrap();
            let cpu: Duration = all.iter().filter(|it| ours.contains(&it.pid)).map(|it| it.cpu_time).sum();
            (ours, cpu)
        };
        wait_until("the agent to be idle", || {
            let before = look();
            std::thread::sleep(Duration::from_secs(1));
            let after = look();
            before.0 == after.0 && after.1.abs_diff(before.1) < IDLE_CPU_PER_SECOND
        });
    }

    /// Ends an agent that was started without the shim, in a process group of its own.
    pub(crate) fn end_group(&self, client: Client) {
        let group = rustix::process::Pid::from_child(&client.child);
        rustix::process::kill_process_group(group, Signal::TERM).unwrap();
        client.finish();
        self.wait_until_idle();
    }
}
