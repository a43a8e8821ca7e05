//! A secret that the user gives a target, and that the target echoes, reaches no file that is meant to be shared.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use firstout_results::stats::Random;
use serde_json::json;
use testkit::{ProviderCall, Script, Step, route};

use crate::lab::{Lab, PROMPT, Run, daemon_saying_first, say_first};

const LOG: &str = "diagnostics.log";

/// Keys, PINs and passphrases, none of which a pattern need know.
fn draw_secret(random: &mut Random) -> String {
    const ALPHABETS: [&str; 4] =
        ["abcdefghijklmnopqrstuvwxyz", "0123456789", "0123456789abcdef", "ABCDXYZabcdxyz0189-_"];
    let alphabet = ALPHABETS[random.below(ALPHABETS.len())].as_bytes();
    (0..12 + random.below(30)).map(|_| char::from(alphabet[random.below(alphabet.len())])).collect()
}

/// Plain, inside other text, as JSON, and escaped in JSON's and a URL's way.
fn forms(secret: &str) -> [String; 5] {
    let escaped = |escape: fn(u8) -> String| secret.bytes().map(escape).collect::<String>();
    [
        secret.into(),
        format!("Bearer {secret}\n"),
        json!({ "key": secret }).to_string(),
        escaped(|byte| format!("\\u{byte:04x}")),
        escaped(|byte| format!("%{byte:02X}")),
    ]
}

/// Writes `agent.toml` with `secret` in every kind of value, each in a form drawn at random.
fn plant(lab: &Lab, script: Script, secret: &str, random: &mut Random) {
    let mut value = || json!(forms(secret)[random.below(5)]);
    let is_daemon = script.daemon_child.is_some();
    let servers = format!("[mcp_servers.s]\ncommand = ['true', {}]\nenv.A = {}", value(), value());
    lab.write("copied/key", value().as_str().unwrap());
    let tables = format!(
        "PLAIN = '{secret}'\nIN_A_FORM = {}\nWITH_URL = '{secret}@${{provider_url}}'\n\
         [files]\nwritten = {}\n[copy.home]\ncopied = 'copied'\n[copy.workspace]\n'.' = 'copied'\n\
         [side_requests.title]\ntools = false\n[side_requests.other]\ncontains = '{secret}!'\n\
         [remedies.lean]\nprice = {}\nenv = {{ FAST = 'yes', OTHER = {} }}\n\
         [remedies.unfit]\nprice = ''\nskip_to = '{secret}'\ninterpreter = [{}]\n{}",
        value(),
        value(),
        value(),
        value(),
        value(),
        if is_daemon { "" } else { &servers },
    );
    lab.target_with("agent", script, &tables);
    let arguments = format!(", {}, '--{secret}', '--name={secret}']\n[env]", value());
    let target = fs::read_to_string(lab.path("agent.toml")).unwrap().replacen("]\n[env]", &arguments, 1);
    lab.write("agent.toml", format!("model = '{secret}'\ndescription = '{secret}'\n{target}"));
}

/// Agents that say all they were given wherever they can, and the exit code of a run of each.
fn echoing_agents() -> Vec<(Script, i32)> {
    const PLAIN: &str = "{{env:PLAIN}}";
    const ALL: &str =
        "{{env:PLAIN}} {{env:IN_A_FORM}} {{env:WITH_URL}} {{file:~/written}} {{file:~/copied/key}} {{file:key}}";
    let request = |path: &str, body| Step::Provider(ProviderCall { path: Some(path.into()), body, silent: true });
    let info = json!({"protocolVersion": 1, "agentInfo": {"name": ALL, "version": format!("1.0.0-{PLAIN}")}, "authMethods": [{"id": PLAIN}]});
    let title = request("/{{env:PLAIN}}/chat/completions", json!({"tools": null, "model": ALL}));
    let introduced = Script::new().instead("initialize", [Step::Reply(info)]);
    let talkative = introduced.clone().before(PROMPT, say_first(ALL)).before(PROMPT, [title.clone()]);
    let child = introduced.before(PROMPT, [title]);
    let refusal = [Step::say(ALL), Step::Fail(json!({"code": PLAIN, "message": ALL}))];
    let in_turn = |steps: &[Step]| talkative.clone().instead(PROMPT, steps.to_vec());
    let asked = Step::side_request(json!({}));
    let tool = Step::Update(json!({"sessionUpdate": "tool_call", "toolCallId": PLAIN, "title": ALL}));
    let named_session =
        talkative.clone().instead("session/new", [Step::Reply(json!({"sessionId": "{{env:PLAIN}}{{now}}"}))]);
    let agents = [
        (named_session, 0),
        (in_turn(&[Step::call_provider(), Step::Reply(json!({"stopReason": PLAIN}))]), 0),
        (daemon_saying_first(ALL, child.clone()), 0),
        (Script::new().at_start([Step::stderr(ALL), Step::Exit(1)]), 3),
        (
            talkative
                .clone()
                .instead("session/new", [Step::Fail(json!({"code": -32000, "message": ALL, "data": {"key": ALL}}))]),
            3,
        ),
        (talkative.clone().instead("session/new", [Step::Reply(json!({"other": ALL}))]), 3),
        (talkative.clone().instead("session/close", [Step::fail(-1, ALL)]).instead(PROMPT, [Step::fail(-1, ALL)]), 3),
        (in_turn(&[asked.clone(), Step::say(ALL)]), 3),
        (in_turn(&[asked.clone(), Step::think(ALL)]), 3),
        (in_turn(&[asked, tool]), 3),
        (in_turn(&[Step::Reply(json!({"other": ALL}))]), 3),
        (in_turn(&[Step::side_request(json!({"model": ALL}))]), 3),
        (in_turn(&[request("/{{env:PLAIN}}", json!({}))]), 3),
        (Script::daemon(child.instead(PROMPT, refusal)), 3),
        (Script::daemon(Script::new()).instead(route::CREATE, [Step::Http(400, ALL.into())]), 3),
        (Script::daemon(Script::new()).instead(route::PROMPT, [Step::Http(400, ALL.into())]), 3),
        (Script::daemon(Script::new()).at_start([Step::stdout("listening on http://x{{env:PLAIN}}:1\n")]), 3),
    ];
    let noise = [Step::stderr(ALL), Step::stdout(&format!("{ALL}\n"))];
    agents.into_iter().map(|(script, code)| (script.at_start(noise.clone()), code)).collect()
}

/// Also finds a part of the secret, as a cut would leave.
#[track_caller]
fn assert_absent(text: &str, secret: &str, place: &str) {
    let text = text.replace('\\', "");
    for form in forms(&secret[..10]).into_iter().chain(forms(&secret[secret.len() - 10..])) {
        let form = form.replace('\\', "");
        assert!(!text.contains(&form), "{form} is in {place}:\n{text}");
    }
}

#[track_caller]
fn assert_shareable(folder: &Path, secret: &str) {
    assert!(folder.join("report.html").exists());
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.ends_with(LOG) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        } else {
            assert_absent(&fs::read_to_string(&path).unwrap(), secret, &path.to_string_lossy());
        }
    }
}

fn run_in_ci(lab: &Lab, words: &str) -> Run {
    lab.start(lab.firstout(words).env("CI", "true")).finish()
}

#[test]
fn a_planted_secret_is_in_no_shared_file_and_no_job_log() {
    const COMMANDS: [&str; 4] = [
        "measure agent.toml --runs 1",
        "measure agent.toml --runs 1 --json",
        "compare agent.toml agent.toml --explore --pairs 1",
        "profile agent.toml",
    ];
    let mut random = Random::new(11);
    for (script, code) in echoing_agents() {
        let (lab, secret) = (Lab::new(), draw_secret(&mut random));
        plant(&lab, script, &secret, &mut random);
        let words = COMMANDS[random.below(COMMANDS.len())];
        let (at_home, in_ci) = (lab.run(words).exited(code), run_in_ci(&lab, words).exited(code));
        assert_shareable(&at_home.out, &secret);
        assert_shareable(&in_ci.out, &secret);
        assert_absent(&in_ci.said(), &secret, "the job's log");
        assert!(at_home.out.join(LOG).exists() && !in_ci.out.join(LOG).exists());
    }
}

#[test]
fn nor_is_it_in_the_advice_of_tune() {
    let (lab, mut random) = (Lab::new(), Random::new(12));
    let secret = draw_secret(&mut random);
    let slow = Step::IfContains { text: "<{{env:FAST}}>".into(), part: "<>".into(), steps: vec![Step::Sleep(400)] };
    plant(&lab, echoing_agents().remove(0).0.at_start([slow]), &secret, &mut random);
    let run = run_in_ci(&lab, "tune agent.toml").exited(0);
    assert_eq!(run.artifact["summary"]["advice"]["remedies"], json!(["lean"]));
    assert_shareable(&run.out, &secret);
    assert_absent(&run.said(), &secret, "the job's log");
}

#[test]
fn nor_in_the_record_of_a_mistake() {
    let secret = draw_secret(&mut Random::new(13));
    for target in ["command = 'SECRET'", "command = ['agent SECRET']", "command = ['true', '${SECRET}']", "SECRET = 1"]
    {
        let lab = Lab::new();
        lab.write("agent.toml", target.replace("SECRET", &secret));
        assert_shareable(&lab.run("measure agent.toml").exited(2).out, &secret);
        assert_absent(
            &run_in_ci(&lab, "measure agent.toml").exited(2).says(&["agent"]).said(),
            &secret,
            "the job's log",
        );
    }
}

#[test]
fn nor_in_the_name_of_a_file_that_the_target_makes_and_runs() {
    let (lab, secret) = (Lab::new(), draw_secret(&mut Random::new(14)));
    lab.install("agent", Script::new());
    // It outlasts a stall of the sampler.
    let script = format!("cp /bin/sleep $KEY; ./$KEY 0.6; exec {}", lab.path("agent").display());
    lab.write(
        "agent.toml",
        crate::lab::target_text(&["sh".into(), "-c".into(), script]) + &format!("KEY = '{secret}'"),
    );
    let run = lab.run("profile agent.toml --runs 1").valid();
    assert!(run.file("trace.json").contains("[redacted]") && run.file("trace.json").contains("scripted-agent"));
    assert_shareable(&run.out, &secret);
}

#[test]
fn the_owner_sees_the_cause_and_not_the_credentials() {
    let lab = Lab::new();
    let words = "no access to {{env:MODEL}} with {{env:MY_PAT}}\n";
    let script = Script::new().at_start([Step::stderr(&"earlier\n".repeat(20)), Step::stderr(words), Step::Exit(1)]);
    lab.target_with("agent", script, "MODEL = 'gemini-2.5-flash'\nMY_PAT = 'written-in-the-file'");
    let run = lab.run("measure agent.toml").exited(3);
    for shown in [&run.stdout, &run.file(LOG)] {
        assert!(shown.contains("no access to gemini-2.5-flash with [redacted]"), "{shown}");
    }
    assert_eq!(run.file(LOG).matches("earlier").count(), 20);
    assert!(run.file("report.md").contains(LOG) && !run.file("report.md").contains("no access"));
}

#[test]
fn the_name_of_a_model_is_stored() {
    let lab = Lab::new();
    lab.write("agent.toml", "extends = 'builtin'\nmodel = 'gemini-2.5-flash'\nenv.OPENAI_MODEL = 'gemini-2.5-flash'");
    let run = lab.run("measure agent.toml --runs 1").valid();
    assert_eq!(run.sample()["providerRequests"][0]["model"], "gemini-2.5-flash");
    assert!(!run.out.join(LOG).exists(), "nothing was left out");
}

#[test]
fn git_sees_neither_the_results_folder_nor_a_log() {
    let lab = Lab::new();
    lab.target("agent", Script::new().at_start([Step::stderr("words"), Step::Exit(1)]));
    lab.run_as_is("measure agent.toml").exited(3);
    lab.run_as_is("measure agent.toml --out kept").exited(3);
    let git =
        |words: &str| String::from_utf8(lab.command("git").args(words.split(' ')).output().unwrap().stdout).unwrap();
    git("init --quiet");
    let untracked = git("ls-files --others --exclude-standard firstout-results kept");
    assert_eq!(untracked, "kept/report.html\nkept/report.md\nkept/result.json\n");
}
