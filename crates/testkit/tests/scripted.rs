//! The abilities of the scripted agent on which other tests' conclusions rest.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use testkit::{Log, MockProvider, Script, Signal, Step, signal, wait_until};

fn command(script: &Script) -> Command {
    let words = script.command();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// Sends `frames`, and returns all that comes back.
fn converse(mut command: Command, frames: Vec<Value>) -> Vec<Value> {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::spawn(move || frames.iter().try_for_each(|frame| writeln!(stdin, "{frame}")));
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let received = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert!(child.wait().unwrap().success());
    received
}

fn open_and_prompt(session: usize) -> [Value; 2] {
    let params = json!({"sessionId": session.to_string(), "prompt": [{"type": "text", "text": "hello"}]});
    ["session/resume", "session/prompt"].map(|method| json!({"id": session, "method": method, "params": params}))
}

fn chunk_texts(frames: &[Value]) -> Vec<&str> {
    frames.iter().filter_map(|frame| frame["params"]["update"]["content"]["text"].as_str()).collect()
}

#[test]
fn a_thousand_turns_are_open_at_once() {
    let script = Script::new().instead("session/prompt", [Step::WaitForCancel]).at_eof([Step::Drain]);
    let cancel = |session: usize| json!({"method": "session/cancel", "params": {"sessionId": session.to_string()}});
    let frames = converse(command(&script), (0..1000).flat_map(open_and_prompt).chain((0..1000).map(cancel)).collect());
    assert_eq!(frames.iter().filter(|frame| frame["result"]["stopReason"] == "cancelled").count(), 1000);
}

#[test]
fn a_burst_is_whole_and_in_order() {
    let script = Script::new().instead("session/prompt", [Step::burst(2000)]).at_eof([Step::Drain]);
    let frames = converse(command(&script), open_and_prompt(0).into());
    assert_eq!(chunk_texts(&frames), (0..2000).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_prompt_makes_one_provider_request() {
    let provider = MockProvider::answering("hi there");
    let mut command = command(&Script::new().at_eof([Step::Drain]));
    command.env("OPENAI_BASE_URL", provider.base_url());
    assert_eq!(chunk_texts(&converse(command, open_and_prompt(0).into())), ["hi there"]);
    let [request] = &provider.requests()[..] else { panic!("{:?}", provider.requests()) };
    assert_eq!((&*request.path, &request.body["messages"][0]["content"]), ("/v1/chat/completions", &json!("hello")));
}

#[test]
fn a_detached_child_outlives_its_parent_and_is_found() {
    let log = Log::new();
    converse(command(&Script::new().log(&log).at_start([Step::Detach(Script::idle())])), Vec::new());
    let child = log.starts()[1].pid;
    assert_eq!(log.live_processes(), [child]);
    signal(child, Signal::KILL);
    wait_until("the child to end", || log.live_processes().is_empty());
}
