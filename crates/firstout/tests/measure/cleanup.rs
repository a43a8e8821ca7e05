//! Nothing is left, however a run ends. Every finished run in these tests is checked for leftovers.

use std::process::Command;

use rustix::process::{Pid, kill_process_group};
use serde_json::json;
use testkit::{Script, Seen, Signal, Step, route, signal, wait_until};

use crate::lab::{Lab, PROMPT, Running, items, read_artifact, target_text};

/// It ignores EOF and SIGTERM, as do its detached child and that child's detached child.
fn stubborn_family() -> Script {
    let grandchild = Script::idle().named("grandchild").stubborn();
    let child = Script::new().named("child").stubborn().at_start([Step::Detach(grandchild), Step::note("detached")]);
    Script::new().stubborn().at_start([Step::Detach(child)])
}

/// A run whose fourth process, the third measured one, hangs in its turn with a detached family.
fn stuck_run<'lab>(lab: &'lab Lab, hanging: Script, options: &str) -> Running<'lab> {
    let family = Step::Launch(hanging.named("hanging").before(PROMPT, [Step::note("hanging"), Step::Hang]));
    lab.target("agent", Script::new().at_start([Step::InLaunches(4..=4, vec![family])]));
    lab.start(&mut lab.firstout(&format!("measure agent.toml {options}"))).until_noted("hanging")
}

fn press_ctrl_c(running: &Running) {
    kill_process_group(Pid::from_child(&running.child), Signal::INT).unwrap();
}

#[test]
fn an_agent_that_ignores_eof_is_ended_by_sigterm_with_its_group() {
    let lab = Lab::new();
    let worker = Script::new().at_eof([Step::Hang]).at_start([Step::Spawn(Script::idle())]);
    let run = lab.measure(Script::new().named("launcher").at_start([Step::Launch(worker)])).valid();
    let cleanup = &run.sample()["cleanup"];
    assert_eq!(items(&cleanup["capturedPids"]).len(), 3);
    assert_eq!((&cleanup["escalated"], &cleanup["residualProcessCount"]), (&json!(false), &json!(0)));
}

#[test]
fn a_stubborn_tree_under_a_shell_is_killed_and_its_twin_survives() {
    let lab = Lab::new();
    let script = stubborn_family().log(&lab.log);
    let shell = ["sh", "-c", &format!("{}; exit", script.shell_command())].map(String::from);
    lab.write("agent.toml", target_text(&shell));

    let twin_command = Script::idle().named("grandchild").stubborn().command();
    let mut twin = Command::new(&twin_command[0]).args(&twin_command[1..]).spawn().unwrap();
    let run = lab.run_until_deadline("measure agent.toml --runs 1", "residual_process");
    assert_eq!(twin.try_wait().unwrap(), None);
    twin.kill().unwrap();
    twin.wait().unwrap();

    let process = run.processes()[0];
    assert_eq!((&process["failure"], &process["cleanup"]["residualProcessCount"]), (&json!(null), &json!(3)));
}

#[test]
fn a_leader_that_ignores_sigterm_gets_sigkill() {
    let lab = Lab::new();
    lab.target("agent", Script::new().stubborn());
    let run = lab.run("measure agent.toml --runs 1 --sessions 1 --timeout 2");
    assert_eq!(run.processes()[0]["cleanup"]["escalated"], true);
    assert!(lab.log.entries().iter().any(|entry| entry.seen == Seen::Sigterm));
}

#[test]
fn cleanup_timeout_when_a_session_does_not_close() {
    let lab = Lab::new();
    lab.target("agent", Script::daemon(Script::new()).before(route::CLOSE, [Step::Hang]));
    let run = lab.run_until_deadline("measure agent.toml --runs 1 --sessions 1", "cleanup_timeout");
    assert_eq!(run.processes()[0]["failure"], json!(null));
}

#[test]
fn a_crash_while_closing_a_session_invalidates_the_sample() {
    let can_close = json!({"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"close": {}}}});
    let agent = Script::new().instead("initialize", [Step::Reply(can_close)]).before("session/close", [Step::Crash]);
    for script in [agent, Script::daemon(Script::new()).before(route::CLOSE, [Step::Crash])] {
        let run = Lab::new().measure(script).failed_with("sse_stream_ended");
        assert_eq!(run.processes()[0]["failure"], json!(null));
        run.says(&["went away before it had closed a session"]);
    }
}

#[test]
fn the_first_failure_stays_primary_and_cleanup_s_is_counted_too() {
    let lab = Lab::new();
    let script = Script::new().at_start([Step::Detach(Script::idle())]).instead(PROMPT, [Step::fail(-1, "no")]);
    lab.target("agent", script);
    let run = lab.run_until_deadline("measure agent.toml --runs 1", "turn_error");
    assert_eq!(run.processes()[0]["cleanup"]["failure"]["code"], "residual_process");
    assert_eq!(run.artifact["summary"]["failuresByCode"], json!({"turn_error": 1, "residual_process": 1}));
}

#[test]
fn a_read_only_folder_of_the_agent_s_is_removed() {
    let lab = Lab::new();
    let lock = "mkdir -p $HOME/a/b && touch $HOME/a/b/c && chmod 0 $HOME/a/b $HOME/a";
    let shell = format!("{lock} && exec {}", Script::new().shell_command());
    lab.write("agent.toml", target_text(&["sh", "-c", &shell].map(String::from)));
    lab.run("measure agent.toml --runs 1").valid();
}

#[test]
fn ctrl_c_keeps_what_was_measured() {
    let lab = Lab::new();
    let running = stuck_run(&lab, Script::new(), "");
    press_ctrl_c(&running);
    let run = running.finish().exited(130);
    assert_eq!((run.outcome(), &run.artifact["status"]), ("invalid", &json!("interrupted")));
    assert_eq!(items(&run.artifact["runs"]).len(), 2, "the sample that was cut short is no failure of the agent's");
    assert_eq!(run.first_failure(), &json!(null));
    for report in run.reports() {
        assert!(report.to_lowercase().contains("interrupted"), "{report}");
    }
}

#[test]
fn a_second_ctrl_c_also_leaves_nothing() {
    let lab = Lab::new();
    let running = stuck_run(&lab, stubborn_family(), "").until_noted("detached");
    press_ctrl_c(&running);
    wait_until("SIGTERM", || lab.log.entries().iter().any(|entry| entry.seen == Seen::Sigterm));
    press_ctrl_c(&running);
    assert_eq!(running.finish().exited(130).artifact["status"], "interrupted");
}

#[test]
fn sigterm_stops_a_run_like_ctrl_c() {
    let lab = Lab::new();
    let running = stuck_run(&lab, Script::new(), "");
    signal(running.child.id(), Signal::TERM);
    assert_eq!(running.finish().exited(130).artifact["status"], "interrupted");
}

#[test]
fn sigkill_of_the_harness_leaves_no_process_no_folder_and_an_unfinished_artifact() {
    let lab = Lab::new();
    let running = stuck_run(&lab, stubborn_family(), "--timeout 60").until_noted("detached");
    assert_eq!(read_artifact(&running.out())["status"], "running");
    kill_process_group(Pid::from_child(&running.child), Signal::KILL).unwrap();
    let run = running.wait();
    wait_until("the tree and its folder to go", || lab.leftovers() == (vec![], vec![]));

    assert_eq!((run.outcome(), &run.artifact["status"]), ("invalid", &json!("running")));
    assert_eq!(items(&run.artifact["runs"]).len(), 2);
    lab.run_as_is("report out-1/result.json").says(&["did not finish"]);
}
