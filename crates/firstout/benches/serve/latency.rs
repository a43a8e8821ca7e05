//! What a daemon adds to a chunk. Each chunk's text is the time at which it was made.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use testkit::http::{EVENT_STREAM_HEAD, Request};
use testkit::{Script, Step};

use crate::daemon::{Daemon, prompt_body};
use crate::peers::{Front, Qwen};
use crate::{Distribution, chunk_text, ms, spread};

const CHUNKS: u64 = 1000;
const GAP_MS: u64 = 5;

pub(crate) fn run() {
    println!("\nFrom the making of a chunk to the client, over {CHUNKS} chunks {GAP_MS} ms apart.\n");
    println!("| Source | Through | Median (ms) | Added (ms) | 99th percentile (ms) |\n| --- | --- | --: | --: | --: |");
    let steps = vec![Step::Sleep(GAP_MS), Step::say("{{now}} ")];
    let script = Script::new().instead("session/prompt", [Step::Repeat(CHUNKS, steps)]);
    let words = script.command();
    let direct = over_stdio(Command::new(&words[0]).args(&words[1..]));
    print_rows("Scripted agent", &[("stdio", direct), ("firstout serve", over_http(&Daemon::start(&script)))]);

    let (qwen, provider) = (Qwen::new(), paced_provider());
    let fronts = [("stdio", Front::Stdio), ("firstout serve", Front::Firstout), ("qwen serve", Front::QwenServe)];
    let rows = fronts.map(|(name, front)| {
        let (_home, mut command) = qwen.behind(front, &provider);
        (name, if front == Front::Stdio { over_stdio(&mut command) } else { over_http(&Daemon::spawn(&mut command)) })
    });
    print_rows("Provider, via `qwen --acp`", &rows);
}

fn print_rows(source: &str, rows: &[(&str, Vec<f64>)]) {
    let floor = spread(rows[0].1.clone()).p50;
    for (name, delays) in rows {
        assert_eq!(delays.len() as u64, CHUNKS, "{name}");
        let Distribution { p50: middle, p99: tail, .. } = spread(delays.clone());
        println!("| {source} | {name} | {middle:.3} | {:.3} | {tail:.3} |", middle - floor);
    }
}

fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap()
}

/// The age of each time in a chunk. An agent may join several.
fn delays(frame: &Value) -> Vec<f64> {
    let (now, stamps) = (now(), chunk_text(frame).unwrap_or_default().split_whitespace());
    stamps.map(|micros| ms(now.saturating_sub(Duration::from_micros(micros.parse().unwrap())))).collect()
}

fn over_http(daemon: &Daemon) -> Vec<f64> {
    let session = daemon.create();
    let stream = session.events();
    session.prompt("Go.");
    stream.take_while(|event| event["type"] != "turn_complete").flat_map(|event| delays(&event)).collect()
}

fn over_stdio(command: &mut Command) -> Vec<f64> {
    let cwd = command.get_current_dir().map(ToOwned::to_owned);
    let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdin, mut lines) = (agent.stdin.take().unwrap(), BufReader::new(agent.stdout.take().unwrap()).lines());
    let mut all = Vec::new();
    let mut call = |method: &str, params: Value| {
        writeln!(stdin, "{}", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).unwrap();
        loop {
            let frame: Value = lines.next().unwrap().unwrap().parse().unwrap();
            all.extend(delays(&frame));
            if frame["id"] == method {
                return frame;
            }
        }
    };
    call("initialize", json!({"protocolVersion": 1}));
    let mut prompt = prompt_body("Go.");
    prompt["sessionId"] = call("session/new", json!({"cwd": cwd, "mcpServers": []}))["result"]["sessionId"].take();
    call("session/prompt", prompt);
    drop(stdin);
    agent.wait().unwrap();
    all
}

/// Returns its origin.
fn paced_provider() -> String {
    fn answer(mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        Request::read(&mut BufReader::new(stream))?;
        write!(stream, "{EVENT_STREAM_HEAD}\r\n")?;
        for sent in 1..=CHUNKS {
            std::thread::sleep(Duration::from_millis(GAP_MS));
            let (delta, finish) =
                (json!({"content": format!("{} ", now().as_micros())}), (sent == CHUNKS).then_some("stop"));
            let chunk = json!({"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
            stream.write_all(format!("data: {chunk}\n\n").as_bytes())?;
        }
        Ok(())
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(&stream).unwrap()));
    origin
}
