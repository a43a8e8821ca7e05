//! From spawn to the first model output, and the daemon's own memory afterwards.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testkit::{MockProvider, ProviderReply};

use crate::daemon::Daemon;
use crate::peers::{Front, Qwen};
use crate::{chunk_text, ms, pss_mib, spread};

const PAIRS: usize = 5;
const ANSWER: &str = "the answer";
const ROWS: [&str; 4] =
    ["Listening (ms)", "Session ready (ms)", "First output (ms)", "Idle PSS without the agent (MiB)"];

pub(crate) fn run() {
    let provider = MockProvider::start(|_| {
        sleep(Duration::from_millis(50));
        ProviderReply::Text(ANSWER.into())
    });
    let (qwen, fronts) = (Qwen::new(), [Front::Firstout, Front::QwenServe]);
    let mut samples = [Vec::new(), Vec::new()];
    // The first pair fills the compile cache, and is left out.
    for pair in 0..=PAIRS {
        for arm in [pair % 2, 1 - pair % 2] {
            samples[arm].push(sample(&qwen, fronts[arm], &provider.origin()));
        }
    }
    println!("\nWith the same `qwen --acp` behind each; medians of {PAIRS} alternating pairs.\n");
    println!("| | firstout serve | qwen serve | Ratio |\n| --- | --: | --: | --: |");
    for (row, name) in ROWS.into_iter().enumerate() {
        let [ours, theirs] =
            samples.each_ref().map(|samples| spread(samples[1..].iter().map(|sample| sample[row])).p50);
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} |", theirs / ours);
    }
}

fn sample(qwen: &Qwen, front: Front, provider_url: &str) -> [f64; 4] {
    let (_home, mut command) = qwen.behind(front, provider_url);
    let start = Instant::now();
    let daemon = Daemon::spawn(&mut command);
    let listening = start.elapsed();
    let session = daemon.create();
    let ready = start.elapsed();
    let mut stream = session.events();
    session.prompt("Say something.");
    assert_eq!(stream.find_map(|event| chunk_text(&event).map(String::from)).as_deref(), Some(ANSWER));
    let output = start.elapsed();
    stream.until("turn_complete");

    // The agent is the first process after the daemon's own to have `--acp`.
    let tree = firstout_process::descendants(daemon.pid()).unwrap();
    let own = tree.iter().take_while(|process| !process.arguments().iter().any(|argument| argument == "--acp"));
    [ms(listening), ms(ready), ms(output), pss_mib(own.map(|process| process.pid).chain([daemon.pid()]))]
}
