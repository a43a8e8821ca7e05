//! The five real agents.

use testkit::real;

use crate::functions::first_20_lines;
use crate::lab::{Lab, Run, items, number};
use crate::own_profile::shows_every_duration;
use crate::{charged, process_named, processes};

fn profile(lab: &Lab, preset: &str) -> Run {
    let run = lab
        .start(lab.firstout("profile --timeout 120 --runs 1").arg(preset).env("PATH", real::path()))
        .finish()
        .valid();
    let unseen = items(&run.artifact["summary"]["costs"]).iter().filter(|cost| cost["holder"]["kind"] == "unseen");
    assert_eq!(unseen.count(), 0, "{}", run.said());
    run
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn qwen_shows_its_profile_and_the_launchers_in_front_of_it() {
    let lab = Lab::new();
    let run = profile(&lab, "qwen").says(&["answered initialize, and began only after"]);
    shows_every_duration(&run);
    assert!(
        first_20_lines(&run).contains("compileStrict (packages/core/src/utils/schemaValidator.ts"),
        "{}",
        run.said()
    );
    assert!(!run.file("result.json").contains("chunk-"));
    let parent = |index: usize| usize::try_from(processes(&run)[index]["parent"].as_u64().unwrap()).unwrap();
    let worker = usize::try_from(run.artifact["summary"]["answeringProcess"].as_u64().unwrap()).unwrap();
    assert_eq!(parent(parent(worker)), 0);
    let launchers: f64 = (0..worker).map(|process| charged(&run, "start", process, "ms")).sum();
    assert!(launchers > 0.95 * number(&processes(&run)[worker]["began"]), "{}", run.said());
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_other_agents_have_their_processes_named() {
    for (preset, name) in
        [("gemini", "gemini"), ("opencode", "opencode"), ("codex", "codex-acp"), ("claude", "claude-agent-acp")]
    {
        let run = profile(&Lab::new(), preset);
        assert!(charged(&run, "start", process_named(&run, name), "ms") > 0.0, "{}", run.said());
    }
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn the_function_and_the_packages_that_made_qwen_slower_are_named() {
    let lab = Lab::new();
    let mut command = lab.firstout("profile --timeout 120 --runs 5");
    command.args(["0.21.2", "0.24.4"].map(|version| format!("qwen={}", real::qwen(version).display())));
    let run = lab.start(command.env("PATH", real::path())).finish().valid();
    let top = first_20_lines(&run);
    assert!(top.contains("compileStrict") && top.contains("packages/cli/src/commands/review +"), "{}", run.said());
}
