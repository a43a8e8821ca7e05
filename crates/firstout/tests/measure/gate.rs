//! Scripted agents drive `gate` down each branch of its tree.

use std::path::Path;

use serde_json::json;
use testkit::{MockProvider, ProviderReply, Script, Signal, Step, signal};

use crate::lab::{ANSWER, Lab, PROMPT, Run, items};

const GATE: &str = "gate control.toml candidate.toml --settle 50";
const NEW_SESSION: &str = "session/new";
const KEY: &str = "sk-never-on-disk";
const WITH_KEY: &str = "OPENAI_API_KEY = '${api_key}'\n[side_requests.hello]\ntools = false";

/// Slow to start and slow in its first prompt, by margins that a loaded machine does not blur.
fn control() -> Script {
    Script::new().named("control").at_start([Step::Sleep(100)]).before(PROMPT, [Step::Sleep(150)]).only(1)
}

fn lab_with(control: Script, candidate: Script) -> Lab {
    let lab = Lab::new();
    lab.target_with("control", control, WITH_KEY);
    lab.target_with("candidate", candidate, WITH_KEY);
    lab
}

/// The step at which the tree stopped, and its status.
#[track_caller]
fn assert_stopped(run: Run, code: i32, step: &str, status: &str) -> Run {
    let halted = items(&run.artifact["steps"]).iter().find(|step| step["status"] != "passed").unwrap();
    assert_eq!([&halted["step"], &halted["status"]], [step, status], "{}", run.said());
    assert!(run.reports().iter().all(|report| !report.contains("may be published")));
    run.exited(code)
}

fn with_provider(lab: &Lab, provider: &MockProvider) -> Run {
    lab.write(
        "provider.toml",
        format!("base_url = '{}'\nmodel = 'real'\nkey_variable = 'MY_KEY'", provider.base_url()),
    );
    let mut command = lab.firstout(&format!("{GATE} --provider provider.toml --out out-1"));
    let run = lab.start_as_is(command.env("MY_KEY", KEY)).finish();
    let out = lab.path("out-1");
    let run = Run { artifact: crate::lab::read_artifact(&out), out, ..run };
    assert!(!run.said().contains(KEY));
    assert_holds_no_key(&run.out);
    run
}

fn assert_holds_no_key(path: &Path) {
    match path.read_dir() {
        Ok(entries) => entries.for_each(|entry| assert_holds_no_key(&entry.unwrap().path())),
        Err(_) => assert!(!std::fs::read_to_string(path).unwrap().contains(KEY), "{}", path.display()),
    }
}

#[test]
fn an_interrupted_gate_resumes_unless_a_target_has_changed() {
    let broken = || {
        Script::new().named("candidate").at_start([
            Step::note("reached"),
            Step::WaitForFile("{{env:GO}}".into()),
            Step::Exit(7),
        ])
    };
    let lab = lab_with(Script::new().named("control").before(PROMPT, [Step::Sleep(100)]).only(1), broken());
    let go = format!("GO = '{}'", lab.path("go").display());
    lab.target_with("candidate", broken(), &go);
    let running = lab.start(&mut lab.firstout(GATE)).until_noted("reached");
    signal(running.child.id(), Signal::INT);
    let interrupted = running.finish().exited(130);
    assert_eq!(
        (interrupted.outcome(), &interrupted.artifact["experiments"]),
        ("invalid", &json!({ "baseline": "baseline" }))
    );

    let again = format!("{GATE} --out {}", interrupted.out.display());
    lab.target("candidate", Script::new());
    lab.run_as_is(&again).exited(2).says(&["a target has changed"]);

    lab.target_with("candidate", broken(), &go);
    lab.write("go", "");
    let before = lab.log.starts().len();
    lab.run_as_is(&again).exited(3).says(&["one-time cost? passed", "no slower? invalid", "exit code 7"]);
    assert_eq!(lab.log.starts().len() - before, 2, "only the first warm-up pair runs");
    assert!(
        ["baseline", "dwell0", "dwell0-2"].iter().all(|name| interrupted.out.join(name).join("report.md").exists())
    );
    lab.run_as_is(&again).exited(2).says(&["never overwrites"]);
}

#[test]
fn a_provider_file_is_checked_before_anything_runs() {
    let lab = lab_with(control(), Script::new());
    let refused = |file: &str, parts: &[&str]| {
        lab.write("provider.toml", file);
        let mut command = lab.firstout(&format!("{GATE} --provider provider.toml"));
        assert!(!lab.start(command.env("MY_KEY", KEY)).finish().exited(2).says(parts).said().contains(KEY));
    };
    let start = "base_url = 'http://127.0.0.1:1/v1'\nmodel = 'm'\n";
    refused(&format!("{start}key_variable = '{KEY}'"), &["is not set"]);
    refused(&format!("{start}api_key = '{KEY}'"), &["line 3", "unknown field `api_key`"]);
    refused("base_url = 'example.com'\nmodel = 'm'\nkey_variable = 'MY_KEY'", &["http or https"]);
    lab.target_with("candidate", Script::new(), "[files]\nkey = '${api_key}'");
    refused(&format!("{start}key_variable = 'MY_KEY'"), &["under [env] only"]);
    assert!(lab.log.starts().is_empty());
}

/// The agents mostly sleep, so the branches run side by side.
#[test]
#[ignore = "takes two minutes"]
fn every_branch_of_the_tree() {
    let stops = |control, candidate, code, step, status| {
        assert_stopped(lab_with(control, candidate).run(GATE), code, step, status)
    };
    let request = |changes| Script::new().before(NEW_SESSION, [Step::side_request(changes)]);
    // After 32 launches at 0 ms dwell, the candidate meets the 100 ms scenario.
    let slow_later = |steps| Script::new().at_start([Step::InLaunches(33..=64, steps)]);
    let branches: [&(dyn Fn() -> Run + Sync); 10] = [
        &|| stops(Script::new().before(PROMPT, [Step::Sleep(100)]).only(2), Script::new(), 1, "baseline", "failed"),
        &|| stops(control(), Script::new().before(NEW_SESSION, [Step::Sleep(250)]), 1, "non_inferiority", "failed"),
        &|| stops(control(), slow_later(vec![Step::Sleep(400)]), 1, "improvement", "failed"),
        &|| {
            let half_slow = Script::new().at_start([Step::InLaunches(3..=17, vec![Step::Sleep(400)])]);
            stops(control(), half_slow, 4, "non_inferiority", "undecided")
        },
        &|| {
            stops(control(), request(json!({})), 3, "non_inferiority", "invalid")
                .says(&["1 request in the preload window"])
        },
        &|| {
            stops(control(), request(json!({ "tools": null })), 1, "validity", "failed")
                .says(&["32 requests in the preload"])
        },
        &|| {
            let leaves_a_child = slow_later(vec![Step::Detach(Script::idle())]);
            stops(control(), leaves_a_child, 3, "improvement", "invalid").says(&["1 residual process"])
        },
        &|| stops(control(), Script::new().before(NEW_SESSION, [Step::Allocate(2 << 20)]), 1, "memory", "failed"),
        &|| {
            let refusing = MockProvider::start(|_| ProviderReply::Status(401, format!("bad key {KEY}")));
            let talkative = Script::new().at_start([Step::stderr("my key is {{env:OPENAI_API_KEY}}\n")]);
            let lab = lab_with(control(), talkative);
            assert_stopped(with_provider(&lab, &refusing), 3, "real_provider", "invalid")
                .says(&["my key is [redacted]"])
        },
        &|| {
            let provider = MockProvider::answering(&format!("Sure: {}!", ANSWER.to_uppercase()));
            let lab = lab_with(control(), Script::new());
            assert_stopped(lab.run(GATE), 4, "real_provider", "not_run").says(&["--provider"]);
            let before = lab.log.starts().len();
            let run = with_provider(&lab, &provider).exited(0).says(&["88 paid requests", "may be published"]);
            assert_eq!((provider.requests().len(), lab.log.starts().len() - before), (88, 88));
            let real = crate::lab::read_artifact(&run.out.join("real-dwell100"));
            let instants = &real["pairs"][0]["control"]["sessions"][0]["timestamps"];
            assert!(instants["providerReady"].is_null() && instants["firstModelOutput"].is_number());
            run
        },
    ];
    std::thread::scope(|scope| {
        for branch in branches {
            scope.spawn(branch);
        }
    });
}
