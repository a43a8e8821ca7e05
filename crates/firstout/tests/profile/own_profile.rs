//! The agent's own profile: where it is placed, and that a bad one breaks nothing.

use firstout_profile::{Field, META_KEY};
use serde_json::{Value, json};
use testkit::{Script, Step};

use crate::lab::{Lab, Run};
use crate::process_named;

fn sending(profile: &Value) -> Script {
    Script::new().instead("initialize", [Step::Reply(json!({ "protocolVersion": 1, "_meta": { META_KEY: profile } }))])
}

#[track_caller]
pub(crate) fn shows_every_duration(run: &Run) {
    assert_eq!(run.artifact["timeline"]["startupProfile"]["complete"], true);
    for field in Field::ALL {
        assert!(run.file("report.html").contains(field.label()), "{field:?}");
    }
}

#[test]
fn it_lies_in_the_process_that_answered_behind_a_launcher() {
    let lab = Lab::new();
    lab.write("launch.sh", "sleep 0.5\n\"$1\" agent\nexit");
    lab.write("agent.toml", "extends = 'builtin'\ncommand = ['/bin/sh', '${here}/launch.sh', '${firstout}']");
    let run =
        lab.run("profile agent.toml").valid().says(&["firstout answered initialize, and began only after", "in sleep"]);
    assert_eq!(run.artifact["summary"]["answeringProcess"], process_named(&run, "firstout"));
    shows_every_duration(&run);
}

#[test]
fn only_what_is_valid_of_a_bad_profile_is_kept() {
    let lab = Lab::new();
    let phases = json!({ "argsParseMs": -1, "settingsLoadMs": 500_000, "acpImportMs": "7", "path": "/home/me" });
    lab.target("agent", sending(&json!({ "v": 1, "complete": true, "phases": phases, "config": [] })));
    let run = lab.run("profile agent.toml").valid().says(&["1 of 21 durations are valid"]);
    let kept = json!({ "v": 1, "complete": false, "phases": { "settingsLoadMs": 500_000.0 }, "config": {} });
    assert_eq!(run.artifact["timeline"]["startupProfile"], kept);

    for unknown in [json!({ "v": 2 }), json!("profile")] {
        lab.target("agent", sending(&unknown));
        assert_eq!(lab.run("profile agent.toml").valid().artifact["timeline"]["startupProfile"], Value::Null);
    }
}
