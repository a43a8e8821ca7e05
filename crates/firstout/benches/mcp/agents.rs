//! A launch and a new thread of each real agent, in a home as people have them.
//!
//! The home has three reference servers, one that takes 3 s to sign in, and for claude and qwen a start hook of 0.8 s.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use firstout_process::{Process, since_boot};
use serde_json::{Value, json};
use testkit::mcp::{self, Behavior};
use testkit::real;

use crate::desk::{Desk, open, ordinary};
use crate::user::{Agent, Servers, User, behind_the_shim};
use crate::{in_turn, median_ms};
use testkit::FakeProvider;

const SIGN_IN_MS: u64 = 3000;
const THREADS_EACH_ROUND: usize = 2;
const TARGET_MS: f64 = 100.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    NoServers,
    /// Servers that offer the same tools and start at once: what the agent's own handling of them costs.
    Instant,
    Shim,
    Direct,
}

const KINDS: [Kind; 4] = [Kind::NoServers, Kind::Instant, Kind::Shim, Kind::Direct];

type Tools = BTreeMap<&'static str, Vec<Value>>;

/// Returns the targets that were missed.
pub(crate) fn run(presets: &[&str], rounds: usize) -> Vec<String> {
    if presets.is_empty() {
        return Vec::new();
    }
    let desk = Desk::new();
    let list = |command: &[String]| open(desk.command(&command[0]).args(&command[1..]).env("PATH", real::path())).1;
    let tools: Tools = real_servers(&desk).iter().map(|(name, command)| (*name, list(command))).collect();
    println!("Medians of {rounds} launches and {} new threads, in ms to first output.", rounds * THREADS_EACH_ROUND);
    println!(
        "In brackets, the fewest of the servers' {} tools that a request named. Direct servers get one round.\n",
        tools.values().flatten().count()
    );
    println!(
        "| Agent | Wait | No servers | Instant servers | Behind `firstout mcp` | Direct | The shims start theirs, ms after |"
    );
    println!("| --- | --- | ---: | ---: | ---: | ---: | ---: |");
    presets.iter().flat_map(|preset| compare(preset, &tools, rounds)).collect()
}

fn real_servers(desk: &Desk) -> Servers {
    desk.behave(&Behavior { start_ms: SIGN_IN_MS, ..ordinary() });
    let program = |name| real::mcp_server(name).display().to_string();
    Servers::from([
        ("files", vec![program("filesystem"), desk.text_path("project")]),
        ("memory", vec![program("memory")]),
        ("git", vec![program("git")]),
        ("tickets", desk.server()),
    ])
}

#[derive(Default)]
struct Samples {
    times: Vec<Duration>,
    fewest_tools: Option<usize>,
    /// When the shims started their servers, in ms after the first output.
    server_starts: Vec<f64>,
}

struct Arm {
    kind: Kind,
    user: User,
    provider: FakeProvider,
}

impl Arm {
    fn new(preset: &str, kind: Kind, tools: &Tools) -> Self {
        let provider = FakeProvider::start();
        let user = User::of(preset, &provider.url);
        let desk = &user.desk;
        for index in 0..200 {
            desk.write(&format!("project/src/m{}/f{index}.ts", index / 20), &format!("export const v = {index};\n"));
        }
        let commit =
            "git init -q && git add -A && git -c user.name=me -c user.email=me@example.invalid commit -qm first";
        assert!(desk.command("sh").args(["-c", commit]).status().unwrap().success());
        let instant = |(name, tools): (&&'static str, &Vec<Value>)| {
            let file = format!("instant-{name}.json");
            desk.write(&file, &json!(Behavior { tools: tools.clone(), ..ordinary() }).to_string());
            (*name, vec![mcp::server().display().to_string(), desk.text_path(&file)])
        };
        let servers = match kind {
            Kind::NoServers => Servers::new(),
            Kind::Instant => tools.iter().map(instant).collect(),
            Kind::Shim => {
                real_servers(desk).into_iter().map(|(name, command)| (name, behind_the_shim(command))).collect()
            }
            Kind::Direct => real_servers(desk),
        };
        user.configure(&servers, Some("sleep 0.8"));
        Self { kind, user, provider }
    }

    fn take_sample(&self, agent: &mut Agent<'_>, since: Instant, tools: &Tools, samples: &mut Samples) {
        self.provider.requests.lock().unwrap().clear();
        let first_output = agent.new_thread().prompt();
        samples.times.push(first_output - since);
        let request = self.provider.requests.lock().unwrap().remove(0);
        let named = tools.values().flatten().filter(|tool| request.contains(tool["name"].as_str().unwrap())).count();
        samples.fewest_tools = Some(samples.fewest_tools.map_or(named, |fewest| fewest.min(named)));
        self.wait_until_idle();

        let [since, first_output] = [since, first_output].map(|at| since_boot().saturating_sub(at.elapsed()));
        let all = self.user.desk.processes();
        let is_keeper = |pid| all.iter().any(|it| it.pid == pid && is_ours(it));
        let servers = all.iter().filter(|it| !is_ours(it) && is_keeper(it.parent) && it.started >= since);
        samples
            .server_starts
            .extend(servers.map(|it| (it.started.as_secs_f64() - first_output.as_secs_f64()) * 1000.0));
    }

    /// Until every shim has started its server, and this user's processes have stopped computing.
    fn wait_until_idle(&self) {
        let look = || {
            let all = self.user.desk.processes();
            let is_waiting = all.iter().filter(|it| is_ours(it)).any(|ours| all.iter().all(|it| it.parent != ours.pid));
            (all.iter().map(|it| it.cpu_time).sum::<Duration>(), is_waiting)
        };
        testkit::wait_until("the agent to be idle", || {
            let (before, was_waiting) = look();
            std::thread::sleep(Duration::from_millis(250));
            !was_waiting && look().0.abs_diff(before) <= Duration::from_millis(20)
        });
    }
}

fn is_ours(process: &Process) -> bool {
    process.name.starts_with("firstout")
}

fn compare(preset: &str, tools: &Tools, rounds: usize) -> Vec<String> {
    let arms = KINDS.map(|kind| Arm::new(preset, kind, tools));
    // An agent's first run sets up its home, and the shim's first run fills its store. Neither is counted.
    std::thread::scope(|scope| {
        for arm in &arms {
            scope.spawn(|| {
                let mut agent = arm.user.launch();
                arm.take_sample(&mut agent, Instant::now(), tools, &mut Samples::default());
                if arm.kind == Kind::Shim {
                    let is_stored = |server: &&Value| !server["startMs"].is_null();
                    testkit::wait_until("the store", || arm.user.desk.servers().iter().filter(is_stored).count() == 4);
                    std::thread::sleep(Duration::from_secs(1));
                }
            });
        }
    });
    let [mut launches, mut threads] = [(); 2].map(|()| KINDS.map(|_| Samples::default()));
    for round in 0..rounds {
        // Direct servers come last. They take most of the time, and their figure needs no precision.
        let count = arms.len() - usize::from(round > 0);
        let mut agents = BTreeMap::new();
        for index in in_turn(count, round) {
            let since = Instant::now();
            let agent = agents.entry(index).or_insert(arms[index].user.launch());
            arms[index].take_sample(agent, since, tools, &mut launches[index]);
        }
        for index in (0..THREADS_EACH_ROUND).flat_map(|thread| in_turn(count, round + thread)) {
            arms[index].take_sample(agents.get_mut(&index).unwrap(), Instant::now(), tools, &mut threads[index]);
        }
    }
    for (wait, samples) in [("launch", &launches), ("new thread", &threads)] {
        let cells = samples.each_ref().map(|it| format!("{:.0} ({})", median_ms(&it.times), it.fewest_tools.unwrap()));
        let [_, _, Samples { server_starts, .. }, _] = samples;
        let range = [f64::min, f64::max].map(|pick| server_starts.iter().copied().reduce(pick));
        let starts =
            if let [Some(first), Some(last)] = range { format!("{first:.0} to {last:.0}") } else { "none".into() };
        println!("| {preset} | {wait} | {} | {starts} |", cells.join(" | "));
    }
    let mut missed = Vec::new();
    let [none, instant, shim, _] = threads.each_ref().map(|samples| median_ms(&samples.times));
    let floor = if instant - none > TARGET_MS { instant } else { none };
    if shim - floor > TARGET_MS {
        missed.push(format!(
            "{preset}: a new thread within {TARGET_MS} ms of no servers, or of instant ones where those cost more"
        ));
    }
    if [&launches, &threads].iter().any(|[_, instant, shim, _]| shim.fewest_tools < instant.fewest_tools) {
        missed.push(format!("{preset}: every tool that instant servers would offer"));
    }
    missed
}
