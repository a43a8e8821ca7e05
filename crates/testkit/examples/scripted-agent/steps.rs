//! Carries out each kind of step.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};
use testkit::{Seen, Step};

use crate::call::{Call, Peer};
use crate::process::{PROCESS, hang, write_stdout};
use crate::{acp, bridge, children, daemon, provider};

impl Call {
    pub(crate) fn take_all(&mut self, steps: &'static [Step]) {
        for step in steps {
            self.take(step);
        }
    }

    fn take(&mut self, step: &'static Step) {
        match step {
            Step::Sleep(ms) => sleep(*ms),
            Step::Jitter { seed, max_ms } => jitter(*seed, *max_ms),
            Step::Burn(ms) => burn(Duration::from_millis(*ms)),
            Step::Allocate(bytes) => std::mem::forget(std::hint::black_box(vec![1_u8; *bytes])),
            Step::Hang => hang(),
            Step::Exit(code) => std::process::exit(*code),
            Step::Crash => kill_process(getpid(), Signal::KILL).expect("a signal to itself"),

            Step::Stdout(bytes) => write_stdout(&self.bytes(bytes)),
            Step::StdoutInPieces { bytes, size } => {
                let _whole = io::stdout().lock();
                for piece in self.bytes(bytes).chunks(*size) {
                    write_stdout(piece);
                    sleep(1);
                }
            }
            Step::Stderr(bytes) => drop(io::stderr().write_all(&self.bytes(bytes))),
            Step::CloseStdout => rustix::stdio::dup2_stdout(fs::File::create("/dev/null").unwrap()).unwrap(),
            Step::CopyStdin => {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
                    write_stdout(&buffer[..length]);
                }
            }

            Step::Connect(path) => drop(std::os::unix::net::UnixStream::connect(path)),
            Step::Note(text) => PROCESS.log(|| Seen::Note(self.expand(text))),
            Step::Remember { name, text } => {
                let text = self.expand(text);
                PROCESS.variables.lock().unwrap().insert(name.clone(), text);
            }
            Step::WriteFile { path, text } => {
                let path = self.expand(path);
                fs::create_dir_all(Path::new(&path).parent().expect("a file")).expect("a folder");
                fs::write(path, self.expand(text)).expect("a writable file");
            }
            Step::WaitForFile(path) => {
                while !Path::new(&self.expand(path)).exists() {
                    sleep(5);
                }
            }

            Step::Repeat(times, steps) => self.repeat(*times, steps),
            Step::Forever(steps) => self.repeat(u64::MAX, steps),
            Step::Background(steps) => {
                let mut call = self.clone();
                thread::spawn(move || call.take_all(steps));
            }
            Step::IfContains { text, part, steps } => {
                if self.expand(text).contains(part) {
                    self.take_all(steps);
                }
            }
            Step::InLaunches(launches, steps) => {
                if launches.contains(&PROCESS.launch.expect("launches are counted in a log")) {
                    self.take_all(steps);
                }
            }
            Step::Drain => acp::drain(),

            Step::Spawn(script) => children::spawn(script, children::ATTACHED),
            Step::Detach(script) => children::spawn(script, children::DETACHED),
            Step::Launch(script) => children::launch(script),
            Step::Run(script) => children::run(script),
            Step::StartMcpServers => children::start_mcp_servers(&self.params),
            Step::StartServersIn(path) => {
                let text = children::start_servers_in(&self.expand(path));
                PROCESS.variables.lock().unwrap().insert("tools".into(), text);
            }

            Step::Update(update) => self.send(self.update_frame(self.expand_json(update))),
            Step::Say(text) => self.send(self.chunk_frame(&self.text(text))),
            Step::Burst { count, width } => self.burst(*count, *width),
            Step::Send(frame) => self.send(self.expand_json(frame)),
            Step::Ask { id, method, params } => {
                self.answer = acp::ask(self, self.expand_json(id), method, &self.expand_json(params)).to_string();
            }
            Step::Provider(request) => provider::call(self, request),
            Step::WaitForCancel => acp::wait_for_cancel(self),
            Step::Reply(result) => self.reply(Ok(self.expand_json(result))),
            Step::Fail(error) => self.reply(Err(self.expand_json(error))),
            Step::NoReply => self.replied = true,

            Step::Http(status, body) => self.reply_http(*status, &self.text(body)),
            Step::RunTurn => daemon::run_turn(self),
            Step::EndStreams => daemon::end_streams(&self.session),
            Step::ReplaceChild => bridge::replace(),
        }
    }

    fn repeat(&mut self, times: u64, steps: &'static [Step]) {
        for round in 0..times {
            self.round = round;
            self.take_all(steps);
        }
    }

    fn burst(&self, count: u64, width: usize) {
        const SLOT: &str = "<number>";
        if let Peer::Http(_) = self.peer {
            return (0..count).for_each(|number| self.send(self.chunk_frame(&format!("{number:<width$}"))));
        }
        let template = self.chunk_frame(SLOT).to_string();
        let (head, tail) = template.rsplit_once(SLOT).unwrap();
        let mut batch = Vec::new();
        for number in 0..count {
            writeln!(batch, "{head}{number:<width$}{tail}").unwrap();
            if batch.len() >= 1 << 16 || number + 1 == count {
                write_stdout(&batch);
                batch.clear();
            }
        }
    }
}

fn sleep(ms: u64) {
    thread::sleep(Duration::from_millis(ms));
}

fn jitter(seed: u64, max_ms: u64) {
    let mut hasher = DefaultHasher::new();
    (seed, PROCESS.launch.unwrap_or(std::process::id().into()), PROCESS.count("jitter")).hash(&mut hasher);
    thread::sleep(Duration::from_micros(hasher.finish() % (max_ms * 1000 + 1)));
}

fn burn(amount: Duration) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let end = used() + amount;
    while used() < end {
        std::hint::black_box((0..std::hint::black_box(5000_u64)).fold(0, |sum, next| std::hint::black_box(sum ^ next)));
    }
}
