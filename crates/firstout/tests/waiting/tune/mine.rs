//! `tune --mine`, `--apply` and `--undo`, on a scripted agent that waits for the servers in its user's settings.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use testkit::mcp::{Behavior, server, tool};
use testkit::{Log, ProviderCall, Script, Signal, Step, signal, wait_until};

use super::{FIRSTOUT, User, text};

/// Far above what the shim takes on a loaded machine. Each launch waits for it twice.
const SLOW_MS: u64 = 400;
const SECRET: &str = "sk-0123456789abcdef";
const TABLES: &str = r#"
[mine]
folders = ["~/.agent"]
tool_prefix = "mcp_{}_"
[setup]
files = [{ scope = "user", path = "~/.agent/settings.json", servers = "mcpServers", hooks = "hooks" }]
hooks = { start_events = { Start = "" }, background = "async", background_events = ["Start"] }
"#;

/// It offers its servers' tools, and does `more` for each thread.
fn agent(more: Vec<Step>) -> Script {
    let body = json!({"tools": [{"type": "function", "function": {"name": "look", "description": "{{var:tools}}"}}]});
    Script::new()
        .before(
            "session/new",
            [Step::StartServersIn("{{env:HOME}}/.agent/settings.json".into())].into_iter().chain(more),
        )
        .instead("session/prompt", [Step::Provider(ProviderCall { body, ..ProviderCall::default() })])
}

fn if_settings_have(part: &str, steps: Vec<Step>) -> Step {
    Step::IfContains { text: "{{file:~/.agent/settings.json}}".into(), part: part.into(), steps }
}

impl User {
    /// With one slow server, and `more` at the top of their settings. Returns those settings too.
    fn with_settings(script: &Script, more: &str) -> (Self, String) {
        let user = Self::with(script, TABLES);
        let behavior =
            Behavior { tools: vec![tool("find", "Finds", "title")], start_ms: SLOW_MS, ..Behavior::default() };
        let file = user.path().join("home/tickets.json");
        fs::write(&file, json!(behavior).to_string()).unwrap();
        let entry = json!({"command": server(), "args": [file, "--token", SECRET]});
        let settings = format!("{{{more}\r\n\t\"mcpServers\": {{\"tickets\": {entry}}}\r\n}}");
        fs::create_dir(user.path().join("home/.agent")).unwrap();
        fs::write(user.settings_file(), &settings).unwrap();
        (user, settings)
    }

    fn settings_file(&self) -> PathBuf {
        self.path().join("home/.agent/settings.json")
    }

    fn settings(&self) -> String {
        fs::read_to_string(self.settings_file()).unwrap()
    }

    /// Returns the exit code, and what it printed with single spaces.
    fn tune_mine(&self, arguments: &[&str]) -> (Option<i32>, String) {
        let _ = fs::remove_dir_all(self.path().join("out"));
        let output = self.tune(&["agent.toml", "--mine"]).args(arguments).output().unwrap();
        (output.status.code(), text(&output).split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn findings(&self) -> Value {
        let artifact = self.artifact();
        artifact["trials"].as_array().unwrap().iter().map(|trial| json!([trial["remedy"], trial["finding"]])).collect()
    }
}

#[test]
fn apply_makes_the_measured_edit_once_and_undo_restores_the_bytes() {
    let (user, before) = User::with_settings(&agent(Vec::new()), "");
    let (code, printed) = user.tune_mine(&["--apply"]);
    assert_eq!((code, user.findings()), (Some(0), json!([["mcp", "faster"]])), "{printed}");
    let (program, artifact) = (json!(server()).to_string(), user.artifact());
    let tuned = before.replace(&program, &json!(FIRSTOUT).to_string());
    let tuned = tuned.replace("\"args\":[", &format!("\"args\":[\"mcp\", \"--\", {program}, "));
    assert_eq!(user.settings(), tuned);
    assert!(
        printed.contains("Edited: ") && printed.contains("+ \"mcpServers\"") && !printed.contains(SECRET),
        "{printed}"
    );
    assert!(
        artifact["summary"]["tuned"]["newThreadMs"].as_f64() < artifact["summary"]["yours"]["newThreadMs"].as_f64()
    );
    let schema = serde_json::from_str(include_str!("../../../../../docs/result.schema.json")).unwrap();
    jsonschema::validate(&schema, &artifact).unwrap();
    for name in ["out/result.json", "out/report.md", "out/report.html", "home/.local/state/firstout/tune/agent.json"] {
        let stored = fs::read_to_string(user.path().join(name)).unwrap();
        assert!(stored.contains("tickets") && !stored.contains(SECRET) && !stored.contains("--token"), "{name}");
    }
    assert!(!user.path().join("home/.cache").exists());
    assert!(printed.contains("To take them out: firstout tune agent.toml --undo"), "{printed}");

    let (code, printed) = user.tune_mine(&["--apply"]);
    assert!(code == Some(0) && printed.contains("behind `firstout mcp` already"), "{printed}");
    assert_eq!(user.settings(), tuned);

    for said in ["Took firstout's edits out of", "no edit"] {
        let output = user.command(FIRSTOUT).args(["tune", "agent.toml", "--undo"]).output().unwrap();
        let printed = text(&output);
        assert!(output.status.success() && printed.contains(said) && !printed.contains(SECRET), "{printed}");
        assert_eq!(user.settings(), before);
    }
}

#[test]
fn a_hook_goes_to_the_background_only_when_the_user_names_that_remedy() {
    let waits = if_settings_have("\"async\": false", vec![Step::Sleep(SLOW_MS)]);
    let hooks = r#""hooks": {"Start": [{"hooks": [{"command": "greet.sh", "async": false}]}]}"#;
    let (user, _) = User::with_settings(&agent(vec![waits]), "");
    let before = format!("{{{hooks}}}");
    fs::write(user.settings_file(), &before).unwrap();
    let (_, printed) = user.tune_mine(&["--apply"]);
    assert!(printed.contains("--apply --only background-hooks") && printed.contains("greet.sh"), "{printed}");
    assert_eq!((user.settings(), &user.artifact()["summary"]["remedies"]), (before.clone(), &json!([])));
    user.tune_mine(&["--apply", "--only", "background-hooks"]);
    assert_eq!(user.settings(), before.replace("false", "true"));
}

#[test]
fn a_remedy_that_costs_tools_or_breaks_the_agent_is_not_applied() {
    let forget = Step::Remember { name: "tools".into(), text: String::new() };
    for (step, finding) in [(forget, "fewer_tools"), (Step::Exit(9), "failed")] {
        let (user, before) = User::with_settings(&agent(vec![if_settings_have("\"mcp\"", vec![step])]), "");
        let (code, printed) = user.tune_mine(&["--apply"]);
        assert_eq!((code, user.findings(), user.settings()), (Some(0), json!([["mcp", finding]]), before), "{printed}");
    }
}

#[test]
fn without_apply_or_for_a_tracked_file_the_edit_is_only_printed() {
    let (user, before) = User::with_settings(&agent(Vec::new()), "");
    let (code, printed) = user.tune_mine(&[]);
    assert!(code == Some(0) && printed.contains("To be edited by --apply"), "{printed}");
    for line in ["init", "add home/.agent"] {
        assert!(user.command("git").args(line.split(' ')).output().unwrap().status.success());
    }
    let (code, printed) = user.tune_mine(&["--apply"]);
    assert!(code == Some(0) && printed.contains("git tracks it") && printed.contains("\"mcp\", \"--\""), "{printed}");
    assert_eq!(user.settings(), before);
    assert!(!user.path().join("home/.local").exists());
}

#[test]
fn nothing_is_written_after_a_change_meanwhile_or_an_interrupt() {
    for (is_interrupted, code) in [(false, 1), (true, 130)] {
        let log = Log::new();
        let (user, mut settings) = User::with_settings(&agent(Vec::new()).log(&log), "");
        let mut tune = user.tune(&["agent.toml", "--mine", "--apply"]);
        let running = tune.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the trial", || log.starts().len() > 3);
        if is_interrupted {
            signal(running.id(), Signal::INT);
        } else {
            settings.push('\n');
            fs::write(user.settings_file(), &settings).unwrap();
        }
        let output = running.wait_with_output().unwrap();
        assert_eq!((output.status.code(), user.settings()), (Some(code), settings), "{}", text(&output));
    }
}
