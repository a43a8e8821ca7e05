//! `--session`: the client gets the session that was made for it, or what a direct launch would give.

use std::process::Command;
use std::time::SystemTime;

use serde_json::{Value, json};
use testkit::{Script, Step, wait_until};

use crate::client::Client;
use crate::scene::Scene;

/// Says the project's `RULES` before each session's response, and something more after it.
fn agent(scene: &Scene) -> Script {
    scene.write("work/project/RULES", "old");
    let agent = scene.agent_that([Step::stdout("banner\n")]).before("session/new", [Step::say("{{file:RULES}}")]);
    agent.after("session/new", [Step::say("after")])
}

fn with_session(scene: &Scene, agent: &Script) -> Command {
    scene.warm(&["--session"], &agent.command())
}

/// A launch, then a wait for its spare's session. Returns that spare's pid.
fn prime(scene: &Scene, command: &mut Command) -> u32 {
    scene.launch(command);
    let spare = scene.settled_spare();
    assert_eq!(spare["session"]["state"], "ready");
    spare["pid"].as_u64().unwrap().try_into().unwrap()
}

/// Everything that the agent writes for these requests, with its pid left out, and that pid.
fn transcript(command: &mut Command, capabilities: &Value, session: &Value, meanwhile: impl FnOnce()) -> (String, u32) {
    let mut client = Client::initializing(command, &json!({"clientCapabilities": capabilities, "protocolVersion": 1}));
    client.result("initialize");
    meanwhile();
    let id = client.call("session/new", session)["sessionId"].take();
    client.line();
    client.call("session/prompt", &json!({"sessionId": id, "prompt": [{"type": "text", "text": "hello"}]}));
    let pid = id.as_str().unwrap().split('-').nth(1).unwrap();
    (String::from_utf8(client.finish().stdout).unwrap().replace(&format!("-{pid}-"), "-"), pid.parse().unwrap())
}

/// Checks that a launch writes what a direct one then does. True if a session made in advance served it.
#[track_caller]
fn is_served_early(capabilities: &Value, session: &Value, meanwhile: impl FnOnce(&Scene)) -> (bool, String) {
    let scene = Scene::new();
    let agent = agent(&scene);
    let spare = prime(&scene, &mut with_session(&scene, &agent));
    assert!(scene.log.received("session/prompt").is_empty());
    let (warm, pid) = transcript(&mut with_session(&scene, &agent), capabilities, session, || meanwhile(&scene));
    let mut direct = scene.command(&agent.command()[0]);
    assert_eq!(warm, transcript(direct.arg(agent.to_json()), capabilities, session, || ()).0);
    for method in ["initialize", "session/new"] {
        assert_eq!(scene.log.received(method).iter().filter(|(hearer, _)| *hearer == pid).count(), 1);
    }
    (pid == spare, scene.outcome())
}

#[test]
fn equal_requests_get_the_session_with_its_updates_in_order_and_under_their_own_ids() {
    assert_eq!(is_served_early(&json!({}), &json!({}), |_| ()), (true, "hit".into()));
}

#[test]
fn other_requests_get_a_new_agent() {
    let other = (false, "the client's requests differ from those that the spare's session was made for".into());
    assert_eq!(is_served_early(&json!({"terminal": true}), &json!({}), |_| ()), other);
    assert_eq!(is_served_early(&json!({}), &json!({"mcpServers": []}), |_| ()), other);
}

#[test]
fn a_change_between_initialize_and_the_session_counts() {
    assert!(!is_served_early(&json!({}), &json!({}), |scene| scene.write("work/project/RULES", "new")).0);
}

#[test]
fn a_spare_that_is_still_starting_serves_a_client_that_sends_everything_at_once() {
    for slow in ["initialize", "session/new"] {
        let scene = Scene::new();
        let gate = scene.path("home/gate").display().to_string();
        let wait = Step::InLaunches(2..=2, vec![Step::note("waits"), Step::WaitForFile(gate)]);
        let mut command =
            scene.warm(&["--session", "--ignore", "~/gate"], &scene.agent().before(slow, [wait]).command());
        scene.launch(&mut command);
        wait_until("the spare to wait", || scene.log.notes().contains(&"waits".into()));
        let spare = scene.spares()[0];
        let mut client = Client::initializing(&mut command, &json!({"protocolVersion": 1, "clientCapabilities": {}}));
        client.send("session/new", &json!({}));
        wait_until("the claim", || scene.outcome() == "hit");
        scene.write("home/gate", "");
        while ["\"id\":\"initialize\"", "\"id\":\"session/new\""]
            .iter()
            .any(|id| !String::from_utf8_lossy(&client.stdout).contains(id))
        {
            client.line().unwrap();
        }
        assert_eq!(scene.log.received("session/new").iter().filter(|(pid, _)| *pid == spare).count(), 1);
    }
}

#[test]
fn a_client_that_only_initializes_leaves_the_session_waiting() {
    let scene = Scene::new();
    let mut command = with_session(&scene, &agent(&scene));
    let spare = prime(&scene, &mut command);
    assert!(Client::initialized(&mut command).finish().status.success());
    assert_eq!(scene.launch(&mut command), spare);
}

#[test]
fn an_unused_session_is_closed_and_its_transcript_removed_and_it_is_stale_without_one() {
    let scene = Scene::new();
    let chat = |pid: &dyn std::fmt::Display| scene.path(&format!("home/.gemini/tmp/project/chats/{pid}"));
    scene.write("home/.gemini/tmp/project/chats/other", "");
    let write = Step::WriteFile { path: chat(&"{{pid}}").display().to_string(), text: "header".into() };
    let mut command =
        with_session(&scene, &scene.agent().before("session/new", [write]).linked_at(&scene.path("bin/gemini")));
    let spare = prime(&scene, command.arg("--acp"));
    std::fs::remove_file(chat(&spare)).unwrap();
    let used = scene.launch(&mut command);
    assert_ne!(used, spare);

    let unused = scene.settled_spare()["pid"].take();
    scene.control(&["stop"]);
    assert_eq!([chat(&unused), chat(&used), chat(&"other")].map(|chat| chat.exists()), [false, true, true]);
    assert!(scene.log.received("session/close").iter().any(|(pid, _)| unused == *pid));
}

#[test]
fn where_a_session_could_do_harm_or_fails_only_a_process_waits_and_status_says_why() {
    let refuse = Step::InLaunches(2..=2, vec![Step::fail(-32000, "busy")]);
    let cases = [
        (
            "qwen",
            "--acp",
            Step::note("{{file:~/scheduled_tasks.json}}"),
            "it could run the scheduled tasks in ~/scheduled_tasks.json",
        ),
        ("opencode", "acp", Step::note(""), "this agent would show an unused one in your history"),
        ("own", "", refuse, "the agent refused session/new"),
    ];
    for (name, argument, step, reason) in cases {
        let scene = Scene::new();
        scene.write("home/scheduled_tasks.json", "due");
        let agent = scene.agent().before("session/new", [step]).linked_at(&scene.path("bin").join(name));
        let mut command = with_session(&scene, &agent);
        scene.launch(command.arg(argument));
        wait_until("a plain spare", || scene.control(&["status"]).contains(&format!(", no session: {reason}\n")));
        assert!(scene.log.notes().iter().filter(|note| *note == "due").count() <= 1);
        let spare = scene.spares()[0];
        assert!(scene.log.frames().iter().all(|(pid, _)| *pid != spare));
        assert_eq!(scene.launch(&mut command), spare);
    }
}

/// A launch with one thread, once its agent has made the session for the next. Also returns that agent's pid.
fn with_next_session(scene: &Scene) -> (Client, u32) {
    // A line that names no session reaches the client, once the shim has taken in all that came before it.
    let agent = agent(scene).after("session/new", [Step::stdout("made\n")]).only(2);
    let mut command = with_session(scene, &agent.linked_at(&scene.path("bin/claude-agent-acp")));
    let written = SystemTime::now();
    wait_until("the scene's files to be older than a launch", || firstout_process::file_time_now() > written);
    let mut client = Client::initialized(&mut command);
    let pid = client.agent_pid();
    client.line();
    assert_eq!(client.line().unwrap(), b"made\n");
    client.stdout.clear();
    (client, pid)
}

fn requests_to(scene: &Scene, agent: u32, method: &str) -> usize {
    scene.log.received(method).iter().filter(|(hearer, _)| *hearer == agent).count()
}

/// The three lines that a new thread brings: the rules, the response, and the update after it.
fn new_thread(client: &mut Client) -> [String; 3] {
    client.send("session/new", &json!({}));
    [(); 3].map(|()| String::from_utf8(client.line().unwrap()).unwrap())
}

#[test]
fn an_agent_in_use_has_the_next_threads_session_ready() {
    let scene = Scene::new();
    let (mut client, pid) = with_next_session(&scene);
    let [rules, response, after] = new_thread(&mut client);
    assert!(rules.contains("old") && response.contains("\"id\":\"session/new\"") && after.contains("after"));
    assert_eq!((requests_to(&scene, pid, "session/new"), requests_to(&scene, pid, "session/prompt")), (2, 0));
}

#[test]
fn the_next_threads_session_is_not_used_after_a_change_and_is_closed() {
    let scene = Scene::new();
    let (mut client, pid) = with_next_session(&scene);
    scene.write("work/project/RULES", "new");
    assert!(new_thread(&mut client)[0].contains("new"));
    wait_until("the stale session's end", || requests_to(&scene, pid, "session/close") == 1);
    assert_eq!(client.finish().stdout.split_inclusive(|&byte| byte == b'\n').count(), 3);
}

#[test]
fn the_next_threads_session_is_closed_when_the_client_leaves() {
    let scene = Scene::new();
    let (client, pid) = with_next_session(&scene);
    assert!(client.finish().stdout.is_empty());
    assert_eq!(requests_to(&scene, pid, "session/close"), 1);
}

#[test]
fn no_next_session_is_made_without_a_presets_word_or_after_a_change_to_what_the_agent_read_at_its_start() {
    for (name, config) in [("bin/codex-acp", None), ("bin/claude-agent-acp", Some("second"))] {
        let scene = Scene::new();
        let mut client = Client::start(&mut with_session(&scene, &agent(&scene).linked_at(&scene.path(name))));
        client.initialize();
        let pid = client.agent_pid();
        config.inspect(|config| scene.write("home/config", config));
        assert_eq!(scene.settled_spare()["session"]["state"], "ready");
        std::thread::sleep(std::time::Duration::from_secs(3));
        assert_eq!(requests_to(&scene, pid, "session/new"), 1, "{name}");
    }
}
