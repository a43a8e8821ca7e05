//! What a target is given, what it is kept from, and what the results keep to themselves.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;
use testkit::{MockProvider, Script, Step};

use crate::lab::{FIRSTOUT, Lab, items, over_both_transports};

#[test]
fn a_first_launch_gets_fresh_folders_and_only_path_is_inherited() {
    let lab = Lab::new();
    let folders = ["{{env:HOME}}", "{{env:TMPDIR}}", "{{cwd}}"];
    let leave_traces = folders.map(|folder| Step::WriteFile { path: format!("{folder}/trace"), text: "old".into() });
    let script = Script::new().at_start([Step::note("{{file:~/trace}}{{file:trace}}")]).at_start(leave_traces);
    lab.target("agent", script);
    let mut command = lab.firstout("measure agent.toml --runs 2 --first-launch");
    for name in ["OPENAI_API_KEY", "NODE_OPTIONS", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "LANG", "TZ", "MY_OWN"] {
        command.env(name, "inherited");
    }
    lab.start(&mut command).finish().valid().says(&["a first launch"]);

    assert_eq!(lab.log.notes(), ["", "", ""]);
    let mut seen = BTreeSet::new();
    for start in lab.log.starts() {
        let env = start.env();
        assert!(env.values().all(|value| !value.contains("inherited")), "{env:?}");
        assert_eq!([&env["PATH"], &env["LANG"], &env["TZ"]], ["/usr/bin:/bin", "C.UTF-8", "UTC"]);
        assert!(!env.contains_key("NODE_COMPILE_CACHE"), "`measure` runs the agent as installed");
        for folder in [Path::new(&env["HOME"]), Path::new(&env["TMPDIR"]), start.cwd()] {
            assert!(folder.starts_with(lab.path("tmp")) && seen.insert(folder.to_owned()), "{folder:?}");
        }
    }
    assert_eq!(fs::read_dir(lab.path("home")).unwrap().count(), 0);
}

#[test]
fn a_returning_user_s_sample_finds_what_the_warm_up_left_and_nothing_of_another_sample() {
    let folders = ["{{env:HOME}}", "{{env:TMPDIR}}", "{{cwd}}"];
    // Each launch adds one letter to a history in each folder.
    let script = |name| {
        let look = Step::note("{{file:~/history}} {{file:../tmp/history}} {{file:history}} {{env:NODE_COMPILE_CACHE}}");
        let write = folders
            .map(|folder| Step::WriteFile { path: format!("{folder}/history"), text: "{{file:history}}x".into() });
        Script::new().named(name).at_start([look]).at_start(write)
    };
    for (words, launches) in
        [("measure a.toml --runs 3", 4), ("profile a.toml", 5), ("compare a.toml b.toml --pairs 2 --wait-only", 6)]
    {
        let lab = Lab::new();
        lab.target("a", script("a"));
        lab.target("b", script("b"));
        lab.run(words).valid().says(&["a returning user's"]);
        let homes: BTreeSet<_> =
            lab.log.starts().into_iter().map(|start| (start.env()["HOME"].clone(), start.name)).collect();
        assert_eq!(homes.len(), words.matches(".toml").count(), "one path for each target");
        // `profile` takes one start more if a native process computes for long enough to be worth `perf`.
        let launches = lab.log.notes().len().clamp(launches, launches + usize::from(words.starts_with("profile")));
        assert_eq!(lab.log.notes(), [vec!["   "; homes.len()], vec!["x x x "; launches - homes.len()]].concat());
    }
}

#[test]
fn a_proxy_is_neither_used_nor_passed_on() {
    let proxy = MockProvider::answering("from the proxy");
    for script in over_both_transports(Script::new()) {
        let lab = Lab::new();
        lab.target("agent", script);
        let mut command = lab.firstout("measure agent.toml --runs 1");
        command.envs(["http_proxy", "HTTP_PROXY", "https_proxy", "ALL_PROXY"].map(|name| (name, proxy.origin())));
        lab.start(&mut command).finish().valid();
        assert!(lab.log.starts().iter().all(|start| {
            start
                .env()
                .keys()
                .all(|name| !name.to_lowercase().ends_with("_proxy") || name.eq_ignore_ascii_case("no_proxy"))
        }));
    }
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_target_has_a_network_of_its_own_or_the_results_say_otherwise() {
    let lab = Lab::new();
    let outside = MockProvider::answering("from outside");
    let command = Script::new().log(&lab.log).at_start([Step::note("{{file:/proc/net/route}}")]).command();
    lab.write("agent.toml", format!("command = {}\nenv.OPENAI_BASE_URL = '{}'", json!(command), outside.base_url()));
    let run = lab.run("measure agent.toml --runs 1").exited(3);

    if run.artifact["platform"]["network"] == "loopback_only" {
        assert_eq!(outside.connections(), 0);
        assert_eq!(lab.log.notes()[0].lines().skip(1).filter(|route| !route.starts_with("lo")).count(), 0);
    } else {
        let unshared = lab.command("unshare").args(["--map-root-user", "--net", "true"]).status();
        assert!(!unshared.is_ok_and(|status| status.success()), "this kernel allows isolation");
        run.says(&["not isolated"]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn where_the_kernel_refuses_a_namespace_the_summary_and_the_artifact_say_so() {
    let lab = Lab::new();
    lab.target("agent", Script::new());
    // The limit belongs to the new user namespace, and ends with it.
    let refuse = "echo 0 >/proc/sys/user/max_net_namespaces && exec \"$@\"";
    let mut command = lab.command("unshare");
    command.args(["--map-root-user", "sh", "-c", refuse, "sh", FIRSTOUT, "measure", "agent.toml", "--runs=1"]);
    let run = lab.start(&mut command).finish().valid();
    assert_eq!(run.artifact["platform"]["network"], "isolation_refused");
    for report in run.reports() {
        assert!(report.contains("not isolated"), "{report}");
    }
}

#[test]
fn mcp_servers_are_named_in_each_new_session() {
    let lab = Lab::new();
    let server = Script::new().named("mcp").log(&lab.log).command();
    let table = format!("[mcp_servers.docs]\ncommand = {}\nenv.ROOT = '${{workspace}}'", json!(server));
    lab.target_with("agent", Script::new().before("session/new", [Step::StartMcpServers]), &table);
    lab.run("measure agent.toml --runs 1").valid();

    let servers: Vec<_> = lab.log.starts().into_iter().filter(|start| start.name == "mcp").collect();
    assert_eq!(servers.len(), 4);
    assert!(servers.iter().all(|start| Path::new(&start.env()["ROOT"]) == start.cwd()));
    assert_eq!(items(&lab.log.received("session/new")[0].1["params"]["mcpServers"])[0]["name"], "docs");
}

#[test]
fn an_mcp_server_that_never_answers_times_out_session_creation() {
    let lab = Lab::new();
    let table = format!("[mcp_servers.mute]\ncommand = {}", json!(Script::idle().log(&lab.log).command()));
    lab.target_with("agent", Script::new().before("session/new", [Step::StartMcpServers]), &table);
    lab.run_until_deadline("measure agent.toml", "session_create_failed").says(&["session creation", "MCP"]);
    assert!(lab.log.starts().iter().any(|start| start.name == "idle"));
}

#[test]
fn copied_folders_are_fresh_for_each_process_and_their_originals_unwritten() {
    let lab = Lab::new();
    let originals = ["mine/config/settings", "mine/project/deep/notes", "mine/elsewhere", "mine/config/replaced"];
    for name in originals {
        lab.write(name, "original");
    }
    symlink(lab.path("mine/elsewhere"), lab.path("mine/config/absolute")).unwrap();
    symlink(lab.path("mine/config"), lab.path("mine/project/folder")).unwrap();
    symlink("nowhere", lab.path("mine/project/dangling")).unwrap();
    let copies = ["~/.agent/settings", "deep/notes", "~/.agent/absolute", "folder/settings", "~/.agent/replaced"];
    let read = copies.map(|path| Step::note(&format!("{{{{file:{path}}}}}")));
    let write = copies.map(|path| Step::WriteFile { path: path.replace('~', "{{env:HOME}}"), text: "changed".into() });
    let tables = "[copy.home]\n'.agent' = 'mine/config'\n[copy.workspace]\n'.' = '${here}/mine/project'\n\
                  [files]\n'.agent/replaced' = 'for ${model}'";
    lab.target_with("agent", Script::new().at_start(read).at_start(write), tables);
    lab.run("measure agent.toml --runs 1 --first-launch").valid();

    assert_eq!(lab.log.notes(), ["original", "original", "original", "original", "for fake-model"].repeat(2));
    for name in originals {
        assert_eq!(fs::read_to_string(lab.path(name)).unwrap(), "original", "{name}");
    }
}

#[test]
fn a_node_that_never_answers_holds_up_no_run() {
    let lab = Lab::new();
    lab.install("bin/node", Script::idle());
    lab.target("agent", Script::new());
    let mut command = lab.firstout("measure agent.toml --runs 1");
    let run = lab.start(command.env("PATH", lab.path("bin"))).finish().valid();
    assert_eq!(run.artifact["platform"]["nodeVersion"], json!(null));
}
