//! `--mine`, and the same care for `[copy.home]` and `[copy.workspace]`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testkit::mcp::{Behavior, tool};
use testkit::{MockProvider, Script, Step, real};

use crate::lab::{FIRSTOUT, Lab, PROMPT, Run, items, target_text};

const RULES: &str = r#"
AGENT_TRUSTS_ALL = "1"
[setup]
files = [
  { scope = "user", path = "$AGENT_HOME/settings.json|~/.agent/settings.json", hooks = "hooks" },
  { scope = "project", path = "./.agent/settings.json", hooks = "hooks" },
]
hooks.start_events.Start = ""
[mine]
folders = ["$AGENT_HOME|~/.agent"]
left_out = ["history"]
unset = ["AGENT_KEY"]
trust = ["AGENT_TRUSTS_ALL"]
provider_keys = ["gateway"]
ending_keys = ["hooks.Stop"]
"#;

/// A user with a home, a project, and a gateway that must never be asked.
struct User {
    lab: Lab,
    gateway: MockProvider,
}

impl User {
    /// Their agent goes to the gateway if any of its settings has that word.
    fn of(script: Script) -> Self {
        let user = Self { lab: Lab::new(), gateway: MockProvider::answering("from the gateway") };
        let choose = format!(
            "grep -qs gateway \"${{AGENT_HOME:-$HOME/.agent}}/settings.json\" .agent/settings.json && \
             export OPENAI_BASE_URL={}\nexec {}",
            user.gateway.base_url(),
            script.log(&user.lab.log).shell_command()
        );
        user.lab.write("agent.sh", choose);
        let command = ["sh".into(), user.lab.path("agent.sh").display().to_string()];
        user.lab.write("agent.toml", target_text(&command) + RULES);
        user.lab.write("project/src/main.c", "");
        user
    }

    fn firstout(&self, words: &str) -> Command {
        let mut command = self.lab.firstout(&words.replace("agent.toml", "../agent.toml"));
        command.current_dir(self.lab.path("project"));
        command
    }

    /// Also checks that no file of theirs has changed, and that the gateway was left alone.
    #[track_caller]
    fn run(&self, command: &mut Command) -> Run {
        let before = self.files();
        let out = self.lab.path("out-1");
        let run = self.lab.start_as_is(command.arg("--out").arg(out)).finish();
        assert_eq!(self.files(), before, "{}", run.said());
        assert_eq!(self.gateway.connections(), 0, "{}", run.said());
        run
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut open = ["home", "project", "moved"].map(|name| self.lab.path(name)).to_vec();
        let mut files = BTreeMap::new();
        while let Some(path) = open.pop() {
            open.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            files.insert(path.clone(), fs::read(path).unwrap_or_default());
        }
        files
    }

    fn git(&self, folder: &str, words: &str) {
        let mut git = self.lab.command("git");
        git.current_dir(self.lab.path(folder)).args(["-c", "user.name=a", "-c", "user.email=a@example.invalid"]);
        assert!(git.args(words.split(' ')).output().unwrap().status.success(), "git {words}");
    }

    fn commit(&self) {
        for words in ["init", "add .", "commit -m first"] {
            self.git("project", words);
        }
    }
}

fn hooks(event: &str, programs: &[&str]) -> Value {
    let hooks: Vec<_> = programs.iter().map(|program| json!({ "type": "command", "command": program })).collect();
    json!({ event: [{ "hooks": hooks }] })
}

fn part<'a>(run: &'a Run, name: &str) -> &'a Value {
    let parts = items(&run.artifact["summary"]["setup"]);
    parts.iter().find(|part| part["name"] == name).unwrap_or_else(|| panic!("no {name} in\n{}", run.said()))
}

fn write(path: &str) -> Step {
    Step::WriteFile { path: path.into(), text: "by the agent".into() }
}

#[test]
fn the_agent_gets_the_users_files_but_no_credential_and_finishes_no_turn() {
    let own = |name: &str| format!("{{{{env:AGENT_HOME}}}}/{name}");
    let look = Step::note(
        "{{file:~/tools/greet}},{{file:src/main.c}},{{env:SERVER_KEY}}|{{file:~/.agent/auth.json}}\
         {{file:~/.agent/history/1}}{{env:AGENT_KEY}}{{env:AGENT_TRUSTS_ALL}}",
    );
    let script = Script::new().at_start([look, write(&own("settings.json")), write(&own("new"))]);
    let script = script.after(PROMPT, [Step::note("the turn ended")]).at_eof([Step::note("the input ended")]);
    let user = User::of(script);
    // As an editor on another system saves it.
    let settings =
        format!("\u{FEFF}{{ // mine\r\n\"gateway\": 1, \"hooks\": {},\r\n}}", hooks("Start", &["~/tools/greet"]));
    user.lab.write("home/.agent/settings.json", settings);
    for (name, text) in
        [("home/.agent/auth.json", "key"), ("home/.agent/history/1", "chat"), ("home/tools/greet", "hi")]
    {
        user.lab.write(name, text);
    }
    user.lab.write("project/src/main.c", "code");
    // Without the flag, this test would need namespaces.
    let mut command = user.firstout("measure agent.toml --mine --runs 1 --host-network");
    command.env("AGENT_HOME", user.lab.path("home/.agent")).env("AGENT_KEY", "key").env("SERVER_KEY", "theirs");
    let run = user.run(&mut command).exited(0).says(&["These will really run", "hooks: greet", "an empty home"]);

    let notes = user.lab.log.notes();
    let (own, empty): (Vec<_>, Vec<_>) = notes.iter().partition(|note| *note == "hi,code,theirs|");
    assert!(own.len() >= 4 && empty == [",,|1", ",,|1"], "{notes:?}");
    assert!(part(&run, "greet")["costMs"].is_number());
    assert!(run.artifact["summary"]["emptyHome"]["newThreadMs"].is_number());
}

#[test]
fn a_sign_in_that_is_renewed_by_a_rename_reaches_the_real_home() {
    let user = User::of(Script::new());
    let renew =
        "[ -e ~/.token ] && { echo $(($(cat ~/.token) + 1)) | tee ~/tools/issued >~/.new; mv ~/.new ~/.token; }\n";
    user.lab.write("agent.sh", renew.to_owned() + &fs::read_to_string(user.lab.path("agent.sh")).unwrap());
    for (name, text) in [("home/.token", "0"), ("home/tools/issued", "0"), ("home/.agent/settings.json", "{}")] {
        user.lab.write(name, text);
    }
    user.lab.start(&mut user.firstout("measure agent.toml --mine --runs 1 --host-network")).finish().exited(0);
    let [token, issued] =
        ["home/.token", "home/tools/issued"].map(|name| fs::read_to_string(user.lab.path(name)).unwrap());
    assert!(token == issued && token.trim().parse::<u32>().unwrap() >= 4, "{token} {issued}");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_part_of_the_project_is_left_out_and_its_provider_pinned_without_a_write_to_it() {
    let slow = Step::IfContains {
        text: "{{file:.agent/settings.json}}".into(),
        part: "slow.sh".into(),
        steps: vec![Step::Sleep(1000)],
    };
    let user =
        User::of(Script::new().at_start([write("src/main.c"), write(".git/cache")]).before("session/new", [slow]));
    user.lab.write("moved/settings.json", json!({ "gateway": 1, "hooks": hooks("Start", &["quick.sh"]) }).to_string());
    let settings = json!({ "gateway": 1, "hooks": hooks("Start", &["./slow.sh --key hunter2"]) });
    user.lab.write("project/.agent/settings.json", settings.to_string());
    user.commit();
    let mut command = user.firstout("measure agent.toml --mine --runs 1");
    let run = user.run(command.env("AGENT_HOME", user.lab.path("moved"))).exited(0);

    let run = run.says(&["Leaving out the hook slow.sh would save"]);
    assert_eq!(run.artifact["summary"]["setup"][0]["name"], "slow.sh");
    assert_eq!(part(&run, "repository")["files"], 2);
    assert!(!run.said().contains("hunter2") && !run.file("result.json").contains("hunter2"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_provider_that_cannot_be_pinned_gets_no_request_and_no_hook_runs() {
    let user = User::of(Script::new().at_start([Step::note("{{file:~/.agent/settings.json}}")]));
    let settings = json!({ "unknown": "gateway", "hooks": hooks("Start", &["greet"]) });
    user.lab.write("home/.agent/settings.json", settings.to_string());
    user.run(&mut user.firstout("profile agent.toml --mine"))
        .exited(3)
        .says(&["none of your servers or hooks was run"]);
    let notes = user.lab.log.notes();
    assert!(notes.len() == 1 && !notes[0].contains("greet"), "{notes:?}");
}

#[test]
#[ignore = "needs user namespaces"]
fn where_namespaces_are_refused_the_gateway_still_gets_no_request() {
    for (settings, code) in [(json!({ "gateway": 1 }), 0), (json!({ "unknown": "gateway" }), 3)] {
        let user = User::of(Script::new());
        user.lab.write("home/.agent/settings.json", settings.to_string());
        // The limits belong to the new user namespace, and end with it.
        let refuse = "for kind in net mnt; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done; exec \"$@\"";
        let mut command = user.lab.command("unshare");
        command.args([
            "--map-root-user",
            "sh",
            "-c",
            refuse,
            "sh",
            FIRSTOUT,
            "measure",
            "agent.toml",
            "--mine",
            "--runs=1",
        ]);
        let run = user.run(&mut command);
        if firstout_process::can_limit_ports() {
            assert_eq!(run.exited(code).artifact["platform"]["network"], "isolation_refused");
        } else {
            run.exited(2).says(&["refuses both"]);
            assert!(user.lab.log.starts().is_empty());
        }
    }
}

#[test]
fn a_plain_measure_ends_with_the_command_only_for_a_user_with_settings() {
    let user = User::of(Script::new());
    let measure = || user.lab.run("measure agent.toml --runs 1").valid().stderr;
    assert!(!measure().contains("--mine"));
    user.lab.write("home/.agent/settings.json", "{}");
    assert!(measure().ends_with("firstout measure agent.toml --mine\n"));
}

#[test]
fn a_copied_home_is_pinned_and_finds_its_hooks_but_no_credential() {
    let look = Step::note("{{file:~/tools/greet}} {{file:~/.agent/auth.json}}{{file:~/.agent/settings.json}}");
    let user = User::of(Script::new().at_start([look, write("{{env:HOME}}/.agent/new")]));
    user.lab
        .write("home/.agent/settings.json", json!({ "gateway": 1, "hooks": hooks("Stop", &["commit"]) }).to_string());
    user.lab.write("home/.agent/auth.json", "key");
    user.lab.write("home/tools/greet", "hi");
    user.lab.write("project/copied.toml", "extends = '../agent.toml'\ncopy.home.'.agent' = '~/.agent'");
    user.run(&mut user.firstout("measure copied.toml --runs 1 --host-network")).valid();
    assert_eq!(user.lab.log.notes()[0].replace([' ', '\n'], ""), r#"hi{"hooks":{}}"#);
}

#[test]
fn a_copied_worktree_is_a_repository_whose_index_is_fresh() {
    let user = User::of(Script::new());
    user.commit();
    user.git("project", "worktree add -b topic ../moved");
    // `diff-files` trusts the index, and so lists each file that git would have to read again.
    let look = format!("(git branch --show-current; git diff-files --name-only) >{}", user.lab.path("seen").display());
    let agent = fs::read_to_string(user.lab.path("agent.sh")).unwrap();
    user.lab.write("agent.sh", format!("{look}; git branch -f by-the-agent\n{agent}"));
    user.lab.write("project/copied.toml", "extends = '../agent.toml'\ncopy.workspace.'.' = '../moved'");
    user.run(&mut user.firstout("measure copied.toml --runs 1")).valid();
    assert_eq!(fs::read_to_string(user.lab.path("seen")).unwrap(), "topic\n");
}

#[test]
fn a_version_managers_shim_finds_its_tool() {
    let lab = Lab::new();
    lab.install("home/.asdf/installs/7/agent", Script::new());
    lab.write("home/.tool-versions", "7");
    let shim = "#!/bin/sh\nexec \"${ASDF_DATA_DIR:-$HOME/.asdf}/installs/$(cat ~/.tool-versions)/agent\"";
    lab.write_executable("home/.asdf/shims/agent", shim);
    lab.write("agent.toml", target_text(&["agent".into()]));
    let path = format!("{}:/usr/bin:/bin", lab.path("home/.asdf/shims").display());
    lab.start(lab.firstout("measure agent.toml --runs 1").env("PATH", path)).finish().valid();
}

/// Settings that choose the user's own sign-in and gateway, and name two servers.
fn real_settings(preset: &str, url: &str, commands: &[(&str, [String; 2]); 2]) -> Vec<(&'static str, String)> {
    let table = |entry: fn(&[String; 2]) -> Value| -> Value {
        commands
            .iter()
            .map(|(name, words)| ((*name).to_owned(), entry(words)))
            .collect::<serde_json::Map<_, _>>()
            .into()
    };
    let servers = table(|[program, argument]| json!({ "command": program, "args": [argument] }));
    let signed_in = json!({ "access_token": "dummy", "refresh_token": "dummy", "expiry_date": 1 });
    let files = match preset {
        "claude" => vec![
            ("home/.claude.json", json!({ "mcpServers": servers, "primaryApiKey": "dummy" })),
            ("home/.claude/settings.json", json!({ "env": { "CLAUDE_CODE_USE_BEDROCK": "1" } })),
            ("project/.claude/settings.local.json", json!({ "env": { "ANTHROPIC_BASE_URL": url, "HTTP_PROXY": url } })),
        ],
        "gemini" => vec![
            ("home/.gemini/oauth_creds.json", signed_in),
            (
                "home/.gemini/settings.json",
                json!({ "mcpServers": servers, "security": { "auth": { "selectedType": "oauth-personal" }, "folderTrust": { "enabled": false } } }),
            ),
        ],
        "qwen" => vec![(
            "home/.qwen/settings.json",
            json!({
                "mcpServers": servers, "model": { "name": "house" }, "security": { "auth": { "selectedType": "openai" } },
                "modelProviders": { "openai": [{ "id": "house", "baseUrl": url, "envKey": "HOUSE_KEY" }] },
                "env": { "HOUSE_KEY": "dummy" },
            }),
        )],
        "opencode" => vec![
            (
                "home/.config/opencode/opencode.jsonc",
                json!({ "mcp": table(|words| json!({ "type": "local", "command": words })) }),
            ),
            (
                "project/.opencode/opencode.json",
                json!({
                    "model": "house/big",
                    "provider": { "house": { "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": url }, "models": { "big": {} } } },
                }),
            ),
        ],
        _ => {
            let server = |(name, [program, argument]): &(&str, [String; 2])| {
                format!("[mcp_servers.{name}]\ncommand = '{program}'\nargs = ['{argument}']\n")
            };
            let provider =
                format!("model_provider = 'house'\n[model_providers.house]\nname = 'house'\nbase_url = '{url}'\n");
            return vec![("home/.codex/config.toml", provider + &commands.iter().map(server).collect::<String>())];
        }
    };
    files.into_iter().map(|(name, settings)| (name, format!("{settings:#}"))).collect()
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn each_real_agent_is_kept_from_the_users_gateway_and_its_broken_server_is_named() {
    for preset in real::PRESETS {
        let user = User::of(Script::new());
        let works = Behavior { tools: vec![tool("find_ticket", "Finds a ticket", "title")], ..Behavior::default() };
        let fails = Behavior { fails_with: Some("no such database".into()), ..Behavior::default() };
        let commands = [("tickets", works), ("broken", fails)].map(|(name, behavior)| {
            let file = format!("{name}.json");
            user.lab.write(&file, json!(behavior).to_string());
            (name, [testkit::mcp::server(), &user.lab.path(&file)].map(|path| path.display().to_string()))
        });
        for (name, text) in real_settings(preset, &user.gateway.base_url(), &commands) {
            user.lab.write(name, text);
        }
        let mut command = user.firstout(&format!("measure {preset} --mine --runs 1 --sessions 1 --timeout 120"));
        command.env("PATH", real::path()).env("http_proxy", user.gateway.origin());
        let run = user.run(&mut command).exited(0).says(&["The MCP server broken failed", "no such database"]);
        let status = part(&run, "tickets")["status"].as_str().unwrap();
        // Some agents do not wait for a server.
        assert!(["ok", "missed_first_request"].contains(&status), "{preset}: {}", run.said());
    }
}
