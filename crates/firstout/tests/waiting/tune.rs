//! `firstout tune`, on a scripted agent whose remedies have known effects.

mod mine;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Log, Script, Signal, Step, signal, wait_until};

const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");
/// Far above the noise of a loaded machine.
const SLOW_MS: u64 = 600;

struct User(TempDir);

impl User {
    /// With `agent.toml`, a target that runs `script` and has `tables`.
    fn with(script: &Script, tables: &str) -> Self {
        let user = Self(TempDir::new().unwrap());
        fs::create_dir(user.path().join("home")).unwrap();
        let command = json!(script.command());
        let target = format!("command = {command}\n[env]\nOPENAI_BASE_URL = '${{provider_url}}/v1'\n{tables}");
        fs::write(user.path().join("agent.toml"), target).unwrap();
        user
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/bin:/bin", Path::new(FIRSTOUT).parent().unwrap().display());
        command.current_dir(self.path()).env_clear().env("PATH", path).env("TMPDIR", self.path());
        command.env("HOME", self.path().join("home"));
        command
    }

    fn tune(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(FIRSTOUT);
        command.args(["tune", "--out", "out"]).args(arguments);
        command
    }

    fn artifact(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path().join("out/result.json")).unwrap_or_default()).unwrap_or_default()
    }
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

fn when(variable: &str, steps: impl IntoIterator<Item = Step>) -> Step {
    Step::IfContains { text: format!("{{{{env:{variable}}}}}"), part: "yes".into(), steps: steps.into_iter().collect() }
}

fn trial_names(artifact: &Value) -> Value {
    artifact["trials"].as_array().into_iter().flatten().map(|trial| trial["remedies"].clone()).collect()
}

fn initialize(command: &mut Command) -> String {
    let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}});
    writeln!(agent.stdin.as_mut().unwrap(), "{request}").unwrap();
    let answer = BufReader::new(agent.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(agent.wait().unwrap().success());
    answer
}

#[test]
fn winners_are_combined_and_the_printed_setup_works_as_pasted() {
    let log = Log::new();
    let script =
        Script::new().log(&log).at_start([when("SLOW", [Step::Sleep(SLOW_MS)]), when("BREAK", [Step::Exit(9)])]);
    let user = User::with(
        &script,
        r#"SLOW = "yes"
        [remedies]
        fast = { env = { SLOW = "it's off" }, price = "A <b>small</b> heap." }
        harmful = { env = { BREAK = "yes" }, price = "None." }
        unfit = { skip_to = "inner.js", price = "None." }
        [warm.watch]
        "~" = ["settings.json"]"#,
    );
    let output = user.tune(&["agent.toml"]).output().unwrap();
    let (printed, artifact) = (text(&output), user.artifact());
    assert!(output.status.success(), "{printed}");
    assert_eq!(trial_names(&artifact), json!([["fast"], ["harmful"], ["warm"], ["fast", "warm"]]), "{printed}");
    for trial in [0, 2] {
        let total =
            &artifact["trials"][trial]["comparison"]["summary"]["metrics"]["processToFirstModelOutputMs"]["all"];
        assert!(total["sequenceCi95"]["highMs"].as_f64().unwrap() < 0.0);
    }
    assert!(artifact["trials"][0]["comparison"]["pairs"].as_array().unwrap().len() < 20);
    for part in
        ["A <b>small</b> heap.", "unfit: not tried", "Trying harmful: candidate", "exit code 9", "MiB with warm"]
    {
        assert!(printed.split_whitespace().collect::<Vec<_>>().join(" ").contains(part), "{part}: {printed}");
    }
    let page = fs::read_to_string(user.path().join("out/report.html")).unwrap();
    assert!(!page.contains("small") && page.contains("agent_servers"));
    assert!(fs::read_to_string(user.path().join("out/report.md")).unwrap().contains("\"custom\""));
    let schema = serde_json::from_str(include_str!("../../../../docs/result.schema.json")).unwrap();
    jsonschema::validate(&schema, &artifact).unwrap();
    assert_eq!((log.live_processes(), fs::read_dir(user.path().join("home")).unwrap().count()), (Vec::new(), 0));

    let advice = &artifact["summary"]["advice"];
    assert!(!printed.contains("put your own value"));
    let line = printed.lines().skip_while(|line| !line.starts_with("The command for other clients")).nth(2).unwrap();
    assert!(initialize(user.command("sh").args(["-c", line])).contains("scripted-agent"));
    let block =
        serde_json::Deserializer::from_str(&printed[printed.find("\n{\n").unwrap()..]).into_iter::<Value>().next();
    let server = block.unwrap().unwrap();
    assert!(server["type"] == "custom" && printed.contains("the key that the agent already has"));
    let mut zed = user.command(server["command"].as_str().unwrap());
    zed.args(server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    zed.envs(server["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
    assert!(initialize(&mut zed).contains("scripted-agent"));
    user.command(FIRSTOUT).args(["warm", "stop"]).output().unwrap();
    if advice["remedies"] != json!(["warm"]) {
        assert_eq!(log.starts().last().unwrap().env()["SLOW"], "it's off");
    }
}

#[test]
fn zed_s_block_has_zed_s_own_key_and_a_preset_s_advice_is_stored_whole() {
    let user = User::with(&Script::new(), "");
    let unless_cached = "[ -n \"$NODE_COMPILE_CACHE\" ] || sleep 0.6; export OPENAI_BASE_URL=$ANTHROPIC_BASE_URL/v1";
    let program = user.path().join("agent");
    Script::new().install(&program);
    let script = fs::read_to_string(&program).unwrap().replace("exec", &format!("{unless_cached}\nexec"));
    testkit::write_program(&program, &script);
    let printed = text(&user.tune(&["claude=./agent", "--only", "compile-cache"]).output().unwrap());
    assert!(printed.contains("\"agent_servers\": {\n    \"claude-acp\": {"), "{printed}");
    let line = user.artifact()["summary"]["advice"]["shellCommand"].as_str().unwrap().to_owned();
    assert!(printed.lines().any(|printed| printed == line) && !user.path().join("out/diagnostics.log").exists());
}

#[test]
fn a_setup_with_a_masked_argument_says_what_to_fill_in() {
    let script = Script::new().at_start([when("SLOW", [Step::Sleep(SLOW_MS)])]);
    let user = User::with(&script, "SLOW = 'yes'\n[remedies.fast]\nenv = { SLOW = 'no' }\nprice = 'None.'");
    let path = user.path().join("agent.toml");
    let target = fs::read_to_string(&path).unwrap().replacen("]\n", ", '--api-key', 'sk-private']\n", 1);
    fs::write(path, target).unwrap();
    let printed = text(&user.tune(&["agent.toml"]).output().unwrap());
    assert!(printed.contains("put your own value") && !printed.contains("sk-private"), "{printed}");
}

#[test]
fn a_remedy_that_does_not_help_is_not_advised() {
    let script = Script::new().at_start([when("SLOW", [Step::Sleep(100)])]);
    let user = User::with(&script, "[remedies.worse]\nenv = { SLOW = 'yes' }\nprice = 'None.'");
    let output = user.tune(&["agent.toml", "--pairs", "8"]).output().unwrap();
    assert!(output.status.success() && !text(&output).contains("agent_servers"), "{}", text(&output));
    let summary = &user.artifact()["summary"];
    assert_eq!((&summary["decision"]["outcome"], &summary["advice"]), (&json!("inconclusive"), &Value::Null));
}

#[test]
fn a_launch_through_the_shim_that_misses_is_no_measurement_of_a_hit() {
    let folder = tempfile::TempDir::new().unwrap();
    let socket = folder.path().join("service");
    let _service = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let user = User::with(&Script::new().at_start([Step::Connect(socket.display().to_string())]), "[warm]");
    let output = user.tune(&["agent.toml"]).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(text(&output).contains("started cold: the spare used the socket"), "{}", text(&output));
}

#[test]
fn an_agent_that_fails_as_installed_makes_the_run_invalid() {
    let user = User::with(&Script::new().at_start([Step::Exit(1)]), "[remedies]\na.price = ''\nb.price = ''");
    assert_eq!(user.tune(&["agent.toml"]).output().unwrap().status.code(), Some(3));
    assert_eq!(trial_names(&user.artifact()), json!([["a"]]));
}

#[test]
fn an_interrupted_run_resumes_after_its_finished_trials() {
    let log = Log::new();
    let gate = log.folder().join("gate");
    let script = Script::new()
        .log(&log)
        .at_start([when("WAIT", [Step::note("waiting"), Step::WaitForFile(gate.display().to_string())])]);
    let user = User::with(&script, "[remedies]\na.price = ''\nb = { price = '', env = { WAIT = 'yes' } }");
    let mut tune = user.tune(&["agent.toml", "--pairs", "8"]);
    let running = tune.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the second trial", || !log.notes().is_empty());
    signal(running.id(), Signal::INT);
    assert_eq!(running.wait_with_output().unwrap().status.code(), Some(130));
    let first = user.artifact()["trials"][0].take();

    fs::write(gate, "").unwrap();
    assert_eq!(user.tune(&["agent.toml", "--pairs", "9"]).output().unwrap().status.code(), Some(2));
    assert!(tune.output().unwrap().status.success());
    assert_eq!((&user.artifact()["trials"][0], &user.artifact()["trials"][1]["remedies"]), (&first, &json!(["b"])));
}

#[test]
fn a_failure_of_the_harness_keeps_the_samples_and_says_why() {
    let log = Log::new();
    let gate = log.folder().join("gate");
    let hold = vec![Step::note("waiting"), Step::WaitForFile(gate.display().to_string())];
    let script = Script::new().log(&log).at_start([Step::InLaunches(3..=3, hold)]);
    let user = User::with(&script, "[remedies]\na.price = ''\nb.price = ''");
    let mut tune = user.tune(&["agent.toml", "--pairs", "8"]);
    let running = tune.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the first trial", || !log.notes().is_empty());
    // The journal cannot be written now.
    fs::create_dir(user.path().join("out/samples.jsonl")).unwrap();
    fs::write(gate, "").unwrap();

    assert_eq!(running.wait_with_output().unwrap().status.code(), Some(3));
    let artifact = user.artifact();
    assert_eq!((&artifact["status"], trial_names(&artifact)), (&json!("interrupted"), json!([["a"]])));
    let report = fs::read_to_string(user.path().join("out/report.md")).unwrap();
    assert!(report.contains("firstout itself failed: cannot write"), "{report}");
}

#[test]
fn a_plan_with_nothing_to_try_starts_no_process() {
    let log = Log::new();
    let user = User::with(&Script::new().log(&log), "");
    let refused: [(&[&str], &str); 3] = [
        (&["agent.toml"], "declares no remedy"),
        (&["builtin", "--only", "magic"], "no remedy \"magic\". It has: warm"),
        (&["builtin-serve"], "is a daemon"),
    ];
    for (arguments, why) in refused {
        let output = user.tune(arguments).output().unwrap();
        assert!(output.status.code() == Some(2) && text(&output).contains(why), "{}", text(&output));
    }
    assert!(log.starts().is_empty());
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn each_launcher_that_a_preset_skips_is_there_to_skip() {
    for (preset, entry) in [("qwen", "/cli.js"), ("codex", "/bin/codex")] {
        let target =
            firstout_targets::Target::load(&format!("{preset}={}", testkit::real::agent(preset).display())).unwrap();
        let (_, mut remedy) = target.settings.remedies().into_iter().find(|(name, _)| name == "no-launcher").unwrap();
        remedy.interpreter.clear();
        let skipped = target.with_remedies(&[&remedy]).unwrap().settings;
        let given = remedy.skip_variable.map_or(&skipped.command[0], |name| &skipped.env[&name]);
        assert!(given.to_string().ends_with(entry));
    }
}
