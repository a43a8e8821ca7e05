//! A folder to run firstout in, and the checks that hold after every run.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};
use testkit::{Log, Script, Step, route, wait_for};

pub(crate) const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");
pub(crate) const ANSWER: &str = "benchmark response complete";
pub(crate) const PROMPT: &str = "session/prompt";

static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/result.schema.json");
    jsonschema::validator_for(&read_json(Path::new(path))).unwrap()
});

pub(crate) struct Lab {
    pub(crate) log: Log,
    runs: Cell<usize>,
}

pub(crate) struct Running<'lab> {
    lab: &'lab Lab,
    number: usize,
    pub(crate) child: Child,
}

pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) out: PathBuf,
    /// Null if none was written.
    pub(crate) artifact: Value,
}

impl Lab {
    pub(crate) fn new() -> Self {
        let lab = Self { log: Log::new(), runs: Cell::new(0) };
        for folder in ["tmp", "home"] {
            fs::create_dir(lab.path(folder)).unwrap();
        }
        lab
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.log.folder().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes `NAME.toml` for a script.
    pub(crate) fn target(&self, name: &str, script: Script) {
        self.target_with(name, script, "");
    }

    /// `more` follows the keys of `[env]`.
    pub(crate) fn target_with(&self, name: &str, script: Script, more: &str) {
        let script = script.log(&self.log);
        let mut command = script.command();
        let mut keys = "transport = 'stdio'";
        if script.daemon_child.is_some() {
            command.extend(["--token".into(), "${token}".into()]);
            keys = "transport = 'http'\nacp_child = '--acp'";
        }
        self.write(&format!("{name}.toml"), format!("{keys}\n{}{more}", target_text(&command)));
    }

    /// Saves an executable that plays `script` and logs here.
    pub(crate) fn install(&self, name: &str, script: Script) {
        script.log(&self.log).install(&self.path(name));
    }

    pub(crate) fn write_executable(&self, name: &str, text: &str) {
        testkit::write_program(&self.path(name), text);
    }

    /// `program` with none of the test's environment but `PATH`.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command
    }

    /// firstout with these words as its arguments.
    pub(crate) fn firstout(&self, words: &str) -> Command {
        let mut command = self.command(FIRSTOUT);
        command.args(words.split_whitespace());
        command
    }

    /// Starts a measuring command with an `--out` of its own.
    pub(crate) fn start(&self, command: &mut Command) -> Running<'_> {
        self.start_as_is(command.arg(format!("--out=out-{}", self.runs.get() + 1)))
    }

    pub(crate) fn start_as_is(&self, command: &mut Command) -> Running<'_> {
        let number = self.runs.get() + 1;
        self.runs.set(number);
        let file = |name| File::create(self.path(&format!("{name}-{number}"))).unwrap();
        // A group of its own, as in a shell, so that a test can press Ctrl-C.
        command.process_group(0).stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        Running { lab: self, number, child: command.spawn().unwrap() }
    }

    #[track_caller]
    pub(crate) fn run(&self, words: &str) -> Run {
        self.start(&mut self.firstout(words)).finish()
    }

    #[track_caller]
    pub(crate) fn run_as_is(&self, words: &str) -> Run {
        self.start_as_is(&mut self.firstout(words)).finish()
    }

    /// One warm-up and one measured process of `script`.
    #[track_caller]
    pub(crate) fn measure(&self, script: Script) -> Run {
        self.target("agent", script);
        self.run("measure agent.toml --runs 1")
    }

    /// Runs with a short `--timeout` until `code` is the first failure. On a loaded machine an earlier
    /// stage can miss so short a deadline, and then a longer one is tried.
    #[track_caller]
    pub(crate) fn run_until_deadline(&self, words: &str, code: &str) -> Run {
        let attempt = |seconds| self.run(&format!("{words} --timeout {seconds}"));
        let quick = [1, 4].into_iter().map(attempt).find(|run| run.first_failure()["code"] == code);
        quick.unwrap_or_else(|| attempt(20)).failed_with(code)
    }

    pub(crate) fn leftovers(&self) -> (Vec<u32>, Vec<PathBuf>) {
        let folders = fs::read_dir(self.path("tmp")).unwrap().map(|entry| entry.unwrap().path());
        (self.log.live_processes(), folders.collect())
    }
}

/// A target file that ends inside `[env]`. JSON's strings and arrays are TOML's too.
pub(crate) fn target_text(command: &[String]) -> String {
    format!(
        "command = {}\n[env]\nOPENAI_BASE_URL = '${{provider_url}}/v1'\nOPENAI_MODEL = '${{model}}'\n",
        json!(command)
    )
}

impl Running<'_> {
    pub(crate) fn out(&self) -> PathBuf {
        self.lab.path(&format!("out-{}", self.number))
    }

    /// Waits for the end, and checks that nothing is left behind.
    #[track_caller]
    pub(crate) fn finish(self) -> Run {
        let lab = self.lab;
        let run = self.wait();
        assert_eq!(lab.leftovers(), (vec![], vec![]), "processes or folders were left\n{}", run.said());
        run
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Run {
        let code = self.child.wait().unwrap().code();
        let text = |name| fs::read_to_string(self.lab.path(&format!("{name}-{}", self.number))).unwrap();
        let out = self.out();
        let artifact = if out.join("result.json").exists() { read_artifact(&out) } else { Value::Null };
        Run { code, stdout: text("stdout"), stderr: text("stderr"), out, artifact }
    }

    /// Waits until the agent has logged a note.
    #[track_caller]
    pub(crate) fn until_noted(mut self, note: &str) -> Self {
        wait_for(note, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "firstout ended before {note}");
            self.lab.log.notes().into_iter().find(|noted| noted == note)
        });
        self
    }
}

impl Run {
    pub(crate) fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub(crate) fn file(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).unwrap()
    }

    /// The terminal summary, the Markdown and the HTML.
    pub(crate) fn reports(&self) -> [String; 3] {
        [self.stdout.clone(), self.file("report.md"), self.file("report.html")]
    }

    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.said());
        self
    }

    #[track_caller]
    pub(crate) fn valid(self) -> Self {
        let run = self.exited(0);
        assert_eq!(run.artifact["status"], "complete");
        assert_eq!(run.first_failure(), &Value::Null);
        run
    }

    #[track_caller]
    pub(crate) fn failed_with(self, code: &str) -> Self {
        assert_eq!(self.first_failure()["code"], code, "{}", self.said());
        assert_eq!(self.outcome(), "invalid");
        assert!(self.artifact["summary"]["failuresByCode"][code].as_u64() >= Some(1));
        for report in self.reports() {
            assert!(report.replace('\\', "").contains(code), "{code} is not in\n{report}");
        }
        self.exited(3)
    }

    #[track_caller]
    pub(crate) fn says(self, parts: &[&str]) -> Self {
        // Long lines are wrapped.
        let said = self.said().split_whitespace().collect::<Vec<_>>().join(" ");
        for part in parts {
            assert!(said.contains(part), "{part:?} is not in\n{}", self.said());
        }
        self
    }

    pub(crate) fn outcome(&self) -> &str {
        self.artifact["summary"]["decision"]["outcome"].as_str().unwrap()
    }

    /// Warm-ups first, and in a pair the control first.
    pub(crate) fn processes(&self) -> Vec<&Value> {
        let pairs = items(&self.artifact["warmups"])
            .iter()
            .chain(items(&self.artifact["pairs"]))
            .chain(items(&self.artifact["workPairs"]));
        let single = items(&self.artifact["warmupRuns"]).iter().chain(items(&self.artifact["runs"]));
        single.chain(pairs.flat_map(|pair| [&pair["control"], &pair["candidate"]])).collect()
    }

    pub(crate) fn first_failure(&self) -> &Value {
        let failures = self.processes().into_iter().flat_map(|process| {
            let closing = items(&process["sessions"]).iter().map(|session| &session["cleanupFailure"]);
            std::iter::once(&process["failure"]).chain(closing).chain([&process["cleanup"]["failure"]])
        });
        { failures }.find(|failure| !failure.is_null()).unwrap_or(&Value::Null)
    }

    /// The first measured process.
    pub(crate) fn sample(&self) -> &Value {
        &self.artifact["runs"][0]
    }
}

pub(crate) fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Also checks it against the committed schema.
#[track_caller]
pub(crate) fn read_artifact(folder: &Path) -> Value {
    let artifact = read_json(&folder.join("result.json"));
    if let Err(error) = SCHEMA.validate(&artifact) {
        panic!("the artifact breaks its schema at {}: {}", error.instance_path(), error.masked());
    }
    artifact
}

pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// Says `text` and waits until firstout has read it, since text read after the Provider's answer is the model's.
pub(crate) fn say_first(text: &str) -> [Step; 2] {
    [Step::say(text), Step::Ask { id: json!("read"), method: "_test/read".into(), params: json!({}) }]
}

/// The same for a daemon, which cannot ask. The thread that drains its stderr reads its events too, and turns to them
/// after 2 MiB at most.
pub(crate) fn daemon_saying_first(text: &str, child: Script) -> Script {
    let steps = [Step::say(text), Step::stderr_flood(8 << 20), Step::RunTurn];
    Script::daemon(child).instead(route::PROMPT, []).after(route::PROMPT, steps)
}

/// The agent by itself, and behind the scripted daemon.
pub(crate) fn over_both_transports(agent: Script) -> [Script; 2] {
    [agent.clone(), Script::daemon(agent)]
}
