//! Each command on a usual input, and on one of ten times its size. `profile` needs `scripts/install-agents`.

// The tests' clients: none of the code that is measured.
#![allow(dead_code)]

#[path = "../tests/agent/client.rs"]
mod agent;
#[path = "../tests/warm/client.rs"]
mod client;
#[path = "../tests/warm/scene.rs"]
mod scene;

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Instant;

use firstout_results::stats::median;
use serde_json::{Map, Value, json};
use testkit::mcp::{Behavior, server, tool};
use testkit::{ProviderCall, Script, Signal, Step, http, real, wait_until};

use crate::client::Client;
use crate::scene::{FIRSTOUT, Scene};

/// What is timed, with its milliseconds.
type Times = Vec<(&'static str, f64)>;
type Case = fn(&Scene, usize) -> Times;

const CASES: [(&str, usize, Case); 8] = [
    ("runs", 5, measure),
    ("pairs", 20, compare),
    ("modules", 300, profile),
    ("servers, and 100 kB of settings for each", 4, own_setup),
    ("tools", 40, mcp),
    ("traced files", 2000, warm),
    ("sessions", 32, serve),
    ("files", 2000, search),
];
const SETUP_TABLES: &str = r#"
files = { ".agent/settings.json" = '{"mcpServers": {}}' }
mine = { folders = ["~/.agent"], tool_prefix = "mcp_{}_" }
setup.files = [{ scope = "user", path = "~/.agent/settings.json", servers = "mcpServers" }]
"#;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Command | Usual input | ms | At ten times that |\n| --- | --- | ---: | ---: |");
    for (unit, usual, case) in CASES {
        if wanted.is_empty() || wanted.iter().any(|wanted| unit.starts_with(wanted)) {
            let [small, large] = [usual, 10 * usual].map(|size| case(&Scene::new(), size));
            for ((command, small), (_, large)) in small.into_iter().zip(large) {
                println!("| {command} | {usual} {unit} | {small:.1} | {large:.1} |");
            }
        }
    }
}

fn time(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn typical(mut time: impl FnMut() -> f64) -> f64 {
    median((0..7).map(|_| time())).expect("a time")
}

fn run(scene: &Scene, words: &str) -> f64 {
    time(|| {
        let output = scene.command(FIRSTOUT).args(words.split(' ')).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    })
}

fn write_target(scene: &Scene, command: &[String], more: &str) {
    scene.write("work/project/agent.toml", &format!("extends = 'builtin'\ncommand = {}\n{more}", json!(command)));
}

fn write_files(scene: &Scene, count: usize) {
    for number in 0..count {
        let code = format!("exports.f{number} = function f{number}(x) {{ return x + {number}; }};\n");
        scene.write(&format!("work/project/src/m{}/f{number}.js", number / 20), &code.repeat(40));
    }
}

fn measure(scene: &Scene, runs: usize) -> Times {
    vec![("`measure builtin`", run(scene, &format!("measure builtin --runs {runs}")))]
}

/// The agent is too noisy for a verdict, so every pair is taken.
fn compare(scene: &Scene, pairs: usize) -> Times {
    write_target(scene, &Script::new().at_start([Step::Jitter { seed: 1, max_ms: 40 }]).command(), "");
    let compared = run(scene, &format!("compare agent.toml agent.toml --pairs {pairs} --no-profile --out out"));
    vec![("`compare`", compared), ("`report` of that", typical(|| run(scene, "report out --format html")))]
}

fn profile(scene: &Scene, modules: usize) -> Times {
    write_files(scene, modules);
    let load = format!("for (let n = 0; n < {modules}; n++) require(`./src/m${{Math.floor(n / 20)}}/f${{n}}.js`);");
    scene.write("work/project/load.js", &load);
    let start = format!("{} ${{here}}/load.js && exec {FIRSTOUT} agent", real::node().display());
    write_target(scene, &["sh".into(), "-c".into(), start], "");
    vec![("`profile` of Node", run(scene, "profile agent.toml"))]
}

/// One of the servers is slow.
fn own_setup(scene: &Scene, servers: usize) -> Times {
    let body = json!({"tools": [{"type": "function", "function": {"name": "look", "description": "{{var:tools}}"}}]});
    let agent = Script::new()
        .before("session/new", [Step::StartServersIn("{{env:HOME}}/.agent/settings.json".into())])
        .instead("session/prompt", [Step::Provider(ProviderCall { body, ..ProviderCall::default() })]);
    write_target(scene, &agent.command(), SETUP_TABLES);
    let entry = |number: usize| {
        let (name, start_ms) = (format!("home/s{number}.json"), if number == 0 { 400 } else { 0 });
        let behavior = Behavior { tools: vec![tool("find", "Finds", "title")], start_ms, ..Behavior::default() };
        scene.write(&name, &json!(behavior).to_string());
        (format!("s{number}"), json!({"command": server(), "args": [scene.path(&name)]}))
    };
    let project =
        |number| (format!("/src/project-{number}"), json!({"allowedTools": [], "lastCost": 0.25, "seen": true}));
    let projects: Map<_, _> = (0..servers * 1000).map(project).collect();
    let settings = json!({"projects": projects, "mcpServers": (0..servers).map(entry).collect::<Map<_, _>>()});
    scene.write("home/.agent/settings.json", &format!("{settings:#}"));
    vec![
        ("`profile --mine`", run(scene, "profile agent.toml --mine --runs 1")),
        ("`tune --mine --apply`", run(scene, "tune agent.toml --mine --apply")),
        ("`tune --undo`", run(scene, "tune agent.toml --undo")),
    ]
}

fn mcp(scene: &Scene, tools: usize) -> Times {
    let tools =
        (0..tools).map(|number| tool(&format!("tool{number}"), &"Does a thing. ".repeat(40), "title")).collect();
    scene.write("home/server.json", &json!(Behavior { tools, ..Behavior::default() }).to_string());
    let launch = || {
        let mut command = scene.command(FIRSTOUT);
        command.args(["mcp", "--"]).arg(server()).arg(scene.path("home/server.json"));
        let started = Instant::now();
        let mut client = Client::start(&mut command);
        client.call("initialize", &json!({"protocolVersion": "2025-06-18"}));
        client.call("tools/list", &json!({}));
        let ms = started.elapsed().as_secs_f64() * 1e3;
        client.finish();
        ms
    };
    launch();
    vec![("`mcp`, to the tool list", typical(launch)), ("`mcp status`", typical(|| run(scene, "mcp status")))]
}

fn warm(scene: &Scene, files: usize) -> Times {
    write_files(scene, files);
    let start = format!("grep -r absent .; exec {}", scene.agent().shell_command());
    let mut command = scene.warm(&[], &["sh", "-c", &start]);
    scene.prime(&mut command);
    let hit = || {
        let started = Instant::now();
        let mut client = Client::start(&mut command);
        client.initialize();
        let ms = started.elapsed().as_secs_f64() * 1e3;
        client.finish();
        assert_eq!(scene.outcome(), "hit");
        let spare = scene.spares()[0];
        wait_until("the spare to start", || scene.config_of(spare).is_some());
        ms
    };
    vec![("`warm`, to a hit's `initialize`", typical(hit)), ("`warm status`", typical(|| run(scene, "warm status")))]
}

fn serve(scene: &Scene, sessions: usize) -> Times {
    const TOKEN: &str = "a-token-for-this-run";
    let mut command = scene.command(FIRSTOUT);
    command.args(["serve", "--port", "0", "--max-sessions", "0", "--token", TOKEN, "--"]).args(Script::new().command());
    let mut daemon = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let listening = BufReader::new(daemon.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = listening.split_once("http://").unwrap().1.split(' ').next().unwrap();
    let post = |path: &str, body: Value| {
        let (status, mut answer) = http::post(address, path, TOKEN, &body.to_string()).unwrap();
        let mut text = String::new();
        answer.read_to_string(&mut text).unwrap();
        assert!(status < 300, "{text}");
        serde_json::from_str::<Value>(&text).unwrap()
    };
    let open = || {
        let session = post("/session", json!({"sessionScope": "thread"}));
        let prompt = json!({"prompt": [{"type": "text", "text": "Hello."}]});
        post(&format!("/session/{}/prompt", session["sessionId"].as_str().unwrap()), prompt);
    };
    open();
    let ms = time(|| (0..sessions).for_each(|_| open()));
    testkit::signal(daemon.id(), Signal::TERM);
    daemon.wait().unwrap();
    vec![("`serve`, to open and prompt each", ms)]
}

fn search(scene: &Scene, files: usize) -> Times {
    write_files(scene, files);
    let model = agent::model();
    let mut client = agent::Client::start(agent::command(&model.base_url()).env("PATH", "/usr/bin"));
    let session = client.new_session(&scene.path("work/project"));
    let search = || time(|| drop(client.prompt(&session, r#"call search {"pattern": "function f77\\("}"#)));
    vec![("`agent`, a turn with a search", typical(search))]
}
