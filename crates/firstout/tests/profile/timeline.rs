//! Who is named for which part of the wait. How exact the times are is for the `builtin` benchmark.

use serde_json::json;
use testkit::{Script, Step};

use crate::lab::{Lab, items, number, over_both_transports, read_json, target_text};
use crate::{charged, process_named, processes};

#[test]
fn a_sleeping_launcher_and_a_burning_child_are_each_named() {
    let lab = Lab::new();
    let burner = Script::new().linked_at(&lab.path("burner")).at_start([Step::Burn(200)]);
    lab.target(
        "agent",
        Script::new().linked_at(&lab.path("launcher")).at_start([Step::Sleep(300), Step::Launch(burner)]),
    );
    // With no perf on PATH, the answer is by process.
    let run = lab.start(lab.firstout("profile agent.toml --runs 1").env("PATH", lab.path("home"))).finish().valid();
    let run = run.says(&["during start-up: launcher", "burner, started by launcher"]);

    let (launcher, burner) = (process_named(&run, "launcher"), process_named(&run, "burner"));
    assert_eq!(processes(&run)[burner]["parent"], launcher);
    assert!(
        charged(&run, "start", launcher, "ms") - charged(&run, "start", launcher, "computingMs") > 255.0,
        "{}",
        run.said()
    );
    assert!(charged(&run, "start", burner, "ms") > 170.0, "{}", run.said());
    assert!(number(&items(&processes(&run)[burner]["readings"]).last().unwrap()[1]) >= 200.0);
    let total: f64 = items(&run.artifact["summary"]["costs"]).iter().map(|cost| number(&cost["ms"])).sum();
    assert!((total - number(&run.sample()["sessions"][0]["timings"]["processToFirstModelOutputMs"])).abs() < 0.1);
    assert!(run.stdout.lines().nth(2).unwrap().starts_with("1. "), "{}", run.said());
}

#[test]
fn a_shell_script_is_named_apart_from_what_it_becomes_and_no_argument_is_kept() {
    let lab = Lab::new();
    let agent = Script::new().linked_at(&lab.path("worker")).log(&lab.log).at_start([Step::Sleep(300)]);
    lab.write("<b>start\u{1b}.sh", format!("/bin/sh -c 'sleep 0.4321; :' hunter2\nexec {}", agent.shell_command()));
    lab.write("agent.toml", target_text(&["/bin/sh".into(), lab.path("<b>start\u{1b}.sh").display().to_string()]));
    let run = lab.run("profile agent.toml --runs 1").valid();

    let [script, sleep, worker] = ["<b>start\u{1b}.sh", "sleep", "worker"].map(|name| process_named(&run, name));
    assert_eq!(
        (&processes(&run)[worker]["pid"], &processes(&run)[worker]["parent"]),
        (&processes(&run)[script]["pid"], &json!(script))
    );
    // Its end is known only to within the gap between two looks.
    let gap_ms = number(&run.artifact["timeline"]["sampling"]["longestGapMs"]);
    assert!(charged(&run, "start", sleep, "ms") > 300.0 - (gap_ms / 2.0).min(150.0), "{}", run.said());
    for text in run.reports().into_iter().chain(["result.json", "trace.json"].map(|name| run.file(name))) {
        assert!(!text.contains("hunter2") && !text.contains(" 0.4321") && !text.contains('\u{1b}'), "{text}");
    }
    assert!(!run.file("report.html").contains("<b>"));
}

#[test]
fn a_slow_session_is_put_on_that_stage_cold_and_warm() {
    for agent in over_both_transports(Script::new().before("session/new", [Step::Sleep(600)])) {
        let lab = Lab::new();
        lab.target("agent", agent);
        let run =
            lab.run("profile agent.toml --runs 1").valid().says(&["while the session was created", "A second session"]);
        let session_ms: f64 = (0..processes(&run).len()).map(|process| charged(&run, "session", process, "ms")).sum();
        assert!(session_ms >= 600.0, "{}", run.said());
        let (_, warm) = run.stdout.split_once("took: new session ").unwrap();
        assert!(warm.split(' ').next().unwrap().parse::<f64>().unwrap() >= 600.0);
    }
}

#[test]
fn a_silent_mcp_server_is_named_and_then_ended() {
    let lab = Lab::new();
    let server = Script::idle().linked_at(&lab.path("silent-mcp")).log(&lab.log);
    let table = format!("[mcp_servers.silent]\ncommand = {}", json!(server.command()));
    // The pause puts the start of the server inside the stage, however late the sampler looks.
    let agent = Script::new().before("session/new", [Step::Sleep(200), Step::StartMcpServers]);
    lab.target_with("agent", agent, &table);
    let run = lab.run_until_deadline("profile agent.toml", "session_create_failed");
    assert!(charged(&run, "session", process_named(&run, "silent-mcp"), "ms") > 0.0);
    run.says(&["while the session was created: silent-mcp, started by"]);
}

#[test]
fn a_crash_is_shown_up_to_the_exit() {
    let lab = Lab::new();
    lab.target("agent", Script::new().at_start([Step::Sleep(300), Step::stderr("no network"), Step::Exit(1)]));
    let run = lab.run("profile agent.toml").failed_with("daemon_exited_before_listen").says(&["no network"]);
    assert_eq!(run.artifact["summary"]["waitMs"], processes(&run)[0]["ended"]);
}

#[test]
fn the_trace_has_every_row_and_the_report_can_be_made_again() {
    let lab = Lab::new();
    let run = lab.run("profile builtin").valid();
    let trace = read_json(&run.out.join("trace.json"));
    let slices: Vec<_> = items(&trace["traceEvents"]).iter().filter(|event| event["ph"] == "X").collect();
    for name in ["start-up", "measured request", "firstout", "argument parsing"] {
        assert!(slices.iter().any(|slice| slice["name"] == name), "{name}");
    }
    let provider = slices.iter().find(|slice| slice["name"] == "model delay").unwrap();
    assert!(number(&provider["dur"]) >= 50_000.0);
    assert_eq!(lab.run_as_is("report out-1 --format html").stdout, run.file("report.html"));
}
