//! Costs below the process, in real Node and Python and under `perf`.

use std::path::Path;

use serde_json::Value;
use testkit::{Script, Step, real};

use crate::lab::{Lab, Run, items, number, read_json, target_text};

/// Writes `NAME.toml`, for the agent of `agents/` that `interpreter` runs. `env` has a variable on each line.
fn target(lab: &Lab, name: &str, interpreter: &Path, script: &str, env: &str) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/profile/agents").join(script);
    let command = [interpreter, &script].map(|path| path.display().to_string());
    lab.write(&format!("{name}.toml"), target_text(&command) + env);
}

fn node_target(lab: &Lab, name: &str, env: &str) {
    target(lab, name, &real::node(), "agent.mjs", env);
}

/// Each as "STAGE NAME", in the report's order.
fn costs(run: &Run) -> Vec<String> {
    let functions = &run.artifact["functions"];
    let name = |id: &Value| id.as_u64().map(|id| &functions["frames"][usize::try_from(id).unwrap()]["name"]);
    let line = |cost: &Value| {
        let words = [Some(&cost["stage"]), name(&cost["frame"]).or(Some(&cost["kind"])), name(&cost["part"])];
        words.into_iter().flatten().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    items(&functions["costs"]).iter().map(line).collect()
}

/// On one line.
pub(crate) fn first_20_lines(run: &Run) -> String {
    run.stdout.lines().take(20).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn each_node_process_is_sampled_and_only_what_was_waited_for_is_named() {
    let lab = Lab::new();
    lab.write("own.cjs", "globalThis.hasOwnPreload = true;");
    let own = format!("NODE_OPTIONS = '--require {}'", lab.path("own.cjs").display());
    let env = "CHECK_MS = '400'\nLAUNCHER_MS = '150'\nSLEEP = '0.4'\nINDEX = '300'\nLINGER = '1'\n";
    node_target(&lab, "agent", &(env.to_owned() + &own));
    let run = lab.run("profile agent.toml --runs 1").valid();
    let run = run.says(&["checkSchemas (agent.mjs)", "Called by convertTools", "mostly waiting for sleep"]);

    for cost in
        ["request checkSchemas", "start burn", "session findRepository", "session node agent.mjs (2) waiting idle"]
    {
        assert!(costs(&run).iter().any(|named| named == cost), "{cost}: {:?}\n{}", costs(&run), run.said());
    }
    assert!(!costs(&run).iter().any(|named| named == "session burn"), "{}", run.said());
    assert!(first_20_lines(&run).contains("checkSchemas"));
    assert_eq!(run.stdout.lines().filter(|line| line.starts_with("1. ")).count(), 1, "{}", run.said());

    let page = run.file("report.html");
    assert!(page.contains("Flame graph: prompt to request") && page.contains(">checkSchemas</span>"));
    assert_eq!(lab.run_as_is("report out-1 --format html").stdout, page);
    let exported = read_json(&run.out.join("profile.speedscope.json"));
    let request = items(&exported["profiles"]).iter().find(|profile| profile["name"] == "prompt to request").unwrap();
    let check = items(&exported["shared"]["frames"]).iter().position(|frame| frame["name"] == "checkSchemas").unwrap();
    let samples = items(&request["samples"]).iter().zip(items(&request["weights"]));
    let under_check = samples.filter(|(stack, _)| items(stack).contains(&check.into()));
    assert!(under_check.map(|(_, ms)| number(ms)).sum::<f64>() > 80.0);
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn a_name_is_text_and_one_made_at_run_time_is_in_no_shared_file() {
    const KEY: &str = "skQz7hunter2Kx";
    let lab = Lab::new();
    let spin = "const before = process.cpuUsage(); while (process.cpuUsage(before).user < 4e5) Math.hypot(...Array(999).keys());";
    lab.write("<i>.mjs", format!("const all = {{ '<img src=x>\u{1b}[2J'() {{ {spin} }} }};\nObject.values(all)[0]();"));
    node_target(&lab, "agent", &format!("KEY = '{KEY}'\nIMPORT = '{}'", lab.path("<i>.mjs").display()));
    let run = lab.start(lab.firstout("profile agent.toml --runs 1").env("CI", "true")).finish().valid();
    let run = run.says(&[r"<img src=x>\u{1b}[2J (<i>.mjs)"]);
    assert!(run.file("result.json").contains("generated code"));
    for file in run.out.read_dir().unwrap().map(|entry| run.file(entry.unwrap().file_name().to_str().unwrap())) {
        assert!(!file.contains(KEY) && !file.contains('\u{1b}'), "{file}");
    }
    assert!(!run.said().contains(KEY) && !run.said().contains('\u{1b}'));
    assert!(!run.file("report.html").contains("<img") && !run.file("report.md").contains("<img"));
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn a_regression_ends_with_the_function_and_the_package_that_are_new() {
    let lab = Lab::new();
    lab.write("node_modules/bulky/index.mjs", format!("export default '{}';", "x".repeat(400_000)));
    node_target(&lab, "old", "");
    node_target(
        &lab,
        "new",
        &format!("CHECK_MS = '150'\nIMPORT = '{}'", lab.path("node_modules/bulky/index.mjs").display()),
    );
    let run = lab.run("compare old.toml new.toml --wait-only --pairs 20").exited(1);
    assert_eq!((run.outcome(), &*costs(&run)[0]), ("regressed", "request checkSchemas"), "{}", run.said());
    for report in run.reports() {
        let (_, ending) = report.split_once("What is new or slower").unwrap();
        assert!(ending.contains("checkSchemas") && ending.contains("+400"), "{ending}");
    }
    assert!(run.file("report.html").contains("Differential flame graph: prompt to request"));
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn python_has_its_functions_and_imports_named_and_keeps_its_own_customization() {
    let (lab, python) = (Lab::new(), real::folder("mcp-python").join("bin/python"));
    lab.write("own/sitecustomize.py", "import builtins\nbuiltins.has_own_customization = True\n");
    let own = format!("PYTHONPATH = '{}'\n", lab.path("own").display());
    target(&lab, "old", &python, "agent.py", &own);
    target(&lab, "new", &python, "agent.py", &(own + "CHECK_MS = '100'\nIMPORT = 'pydantic.main'"));
    let run = lab.run("profile old.toml new.toml --runs 5").valid();
    for words in ["check_schemas (agent.py), up from nothing", "Called by answer", "more code", "pydantic +"] {
        assert!(first_20_lines(&run).contains(words), "{words}\n{}", run.said());
    }
}

fn native_agent(lab: &Lab) {
    lab.target("agent", Script::new().linked_at(&lab.path("burner")).at_start([Step::Burn(150)]));
}

#[test]
#[ignore = "needs perf"]
fn a_native_process_is_named_by_library_where_perf_is_allowed() {
    let lab = Lab::new();
    native_agent(&lab);
    let trial =
        lab.command("perf").args(["record", "-N", "-e", "cpu-clock", "-o", "/dev/null", "true"]).output().unwrap();
    let run = lab.run("profile agent.toml --runs 1").valid();
    if trial.status.success() {
        let is_library = |frame: &Value| frame["kind"] == "library";
        assert!(items(&run.artifact["functions"]["frames"]).iter().any(is_library), "{}", run.said());
        run.says(&["during start-up: burner, in "]);
    } else {
        run.says(&["burner, since perf is not allowed here"]);
    }
}

#[test]
fn without_perf_a_native_process_is_named_whole_and_a_line_says_why() {
    let lab = Lab::new();
    native_agent(&lab);
    let run = lab.start(lab.firstout("profile agent.toml --runs 1").env("PATH", lab.path("home"))).finish().valid();
    let top = first_20_lines(&run);
    assert!(
        top.contains("start-up: burner, ") && top.contains("burner, since perf is not installed"),
        "{}",
        run.said()
    );
}

#[test]
fn the_difference_names_a_new_process_and_gives_unprofiled_totals() {
    let lab = Lab::new();
    lab.install("agent", Script::new());
    // It outlasts a stall of the sampler, which must see it in every start.
    for (name, first) in [("old", ":"), ("new", "sleep 0.5")] {
        let script = format!("{first}; exec {}", lab.path("agent").display());
        lab.write(&format!("{name}.toml"), target_text(&["sh".into(), "-c".into(), script]));
    }
    lab.run_as_is("profile old.toml new.toml --runs 2").exited(2).says(&["--runs 3 or more"]);
    let run = lab.run("profile old.toml new.toml --runs 4").valid().says(&["Medians of 2 unprofiled starts"]);
    assert_eq!(costs(&run)[0], "start sleep waiting idle", "{}", run.said());
    let arms: Vec<_> = items(&run.artifact["runs"]).iter().map(|run| &run["variant"]).collect();
    assert_eq!(arms, ["candidate", "control", "control", "candidate"]);
}

#[test]
fn a_target_that_fails_under_the_profilers_keeps_its_verdict() {
    let lab = Lab::new();
    let refuse =
        Step::IfContains { text: "{{env:NODE_OPTIONS}}".into(), part: "--require".into(), steps: vec![Step::Exit(1)] };
    lab.target("old", Script::new());
    lab.target("new", Script::new().at_start([refuse, Step::Sleep(150)]));
    let ended = "The profiled starts ended after 0 rounds, with daemon_exited_before_listen";
    lab.run("profile new.toml").valid().says(&[ended, "during start-up"]);
    let run = lab.run("compare old.toml new.toml --wait-only --pairs 30").exited(1).says(&[ended]);
    assert_eq!((run.outcome(), &run.artifact["status"]), ("regressed", &"complete".into()));
}
