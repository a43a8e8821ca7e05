//! Where a session may work, and a workspace that is deleted.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Log, Script, Signal, Step, signal, wait_for};

use crate::daemon::Daemon;
use crate::{PROMPT, on, said};

/// A daemon whose workspace is `project` in the returned folder.
fn in_project(script: &Script) -> (Daemon, TempDir, String) {
    let root = TempDir::new().unwrap();
    let project = root.path().canonicalize().unwrap().join("project").to_str().unwrap().to_owned();
    fs::create_dir(&project).unwrap();
    (Daemon::with(&["--workspace", &project], script), root, project)
}

#[test]
fn a_session_may_work_below_the_workspace() {
    let log = Log::new();
    let (daemon, _root, project) = in_project(&Script::new().log(&log));
    let below = format!("{project}/packages/app");
    fs::create_dir_all(&below).unwrap();
    symlink(&below, format!("{project}/app")).unwrap();
    let create = |cwd: &str| daemon.post("/session", &json!({"cwd": cwd})).expect(200);

    let (top, first, second) = (create(&project), create(&below), create(&format!("{project}/app")));
    assert_ne!(top["sessionId"], first["sessionId"], "each folder has its own shared session");
    assert_eq!((&second["sessionId"], &second["workspaceCwd"]), (&first["sessionId"], &json!(below)));
    assert_eq!(log.received("session/new")[1].1["params"]["cwd"], below);
    let list = |cwd: &str| daemon.get(&format!("/workspace/{}/sessions", cwd.replace('/', "%2F"))).expect(200);
    assert_eq!([&project, &below].map(|cwd| list(cwd)["sessions"].as_array().unwrap().len()), [2, 1]);

    let session = daemon.session(&first);
    assert_eq!(
        ["/status", "/context"].map(|route| session.get(route).expect(200)["workspaceCwd"].take()),
        [&*below; 2]
    );
    session.close().expect(204);
    assert_eq!(create(&project)["sessionId"], top["sessionId"]);
    session.post("/load", &json!({"cwd": below})).expect(200);
    assert_eq!(log.received("session/load")[0].1["params"]["cwd"], below);
}

#[test]
fn no_path_leads_out_of_the_workspace() {
    let log = Log::new();
    let (daemon, root, project) = in_project(&Script::new().log(&log));
    fs::create_dir(format!("{project}-other")).unwrap();
    fs::write(format!("{project}/file"), "").unwrap();
    symlink(root.path(), format!("{project}/out")).unwrap();
    for route in ["/session", "/session/stored/load", "/session/stored/resume"] {
        let open = |rest| daemon.post(route, &json!({"cwd": format!("{project}{rest}")}));
        for rest in ["-other", "/..", "/../project-other", "/out", "/out/project-other"] {
            open(rest).refused(400, "workspace_mismatch");
        }
        for rest in ["/file", "/missing"] {
            open(rest).refused(400, "invalid_cwd");
        }
    }
    daemon.agent_pid();
    assert_eq!(log.frames().len(), 1, "only initialize");
}

#[test]
fn a_deleted_workspace_is_named_as_the_cause_until_it_is_back() {
    let (daemon, _root, project) =
        in_project(&Script::new().before(PROMPT, [on("fail", [Step::fail(-32603, "ENOENT")])]));
    let names_it = |text: &Value| text.as_str().is_some_and(|text| text.contains(&format!("{project} is gone")));
    let session = daemon.create();
    let mut stream = session.events();
    fs::remove_dir(&project).unwrap();
    assert!(names_it(&daemon.try_create().refused(503, "workspace_missing")["error"]));
    session.prompt("fail");
    assert!(names_it(&stream.first("turn_error")["data"]["message"]));

    signal(daemon.agent_pid(), Signal::KILL);
    stream.until("session_died");
    daemon.get("/capabilities").expect(200);
    let channel = daemon.channel();
    assert!(names_it(&channel["lastError"]) && channel["starts"] == 1, "{channel}");

    fs::create_dir(&project).unwrap();
    let created = wait_for("the agent", || Some(daemon.try_create()).filter(|reply| reply.status == 200));
    assert_eq!(said(&daemon.session(&created.body).turn("hi")), ["hi"]);
}
