//! Conversations that begin after a spare has started, in and beside `warm`, can be loaded again.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use testkit::{Signal, signal};

use super::user::User;
use crate::client::Client;
use testkit::ANSWER;

struct Session {
    id: Value,
    cwd: PathBuf,
    prompt: String,
}

impl Session {
    fn open(client: &mut Client, cwd: PathBuf, name: &str) -> Self {
        let id = client.call("session/new", &json!({"cwd": cwd, "mcpServers": []}))["sessionId"].take();
        Self { id, cwd, prompt: format!("Reply to the {name}.") }
    }

    fn converse(&self, client: &mut Client) {
        client
            .call("session/prompt", &json!({"sessionId": self.id, "prompt": [{"type": "text", "text": self.prompt}]}));
    }

    fn see_history(&self, client: &mut Client) {
        client.stdout.clear();
        client.call("session/load", &json!({"sessionId": self.id, "cwd": self.cwd, "mcpServers": []}));
        // Some agents replay it after their answer.
        while ![&self.prompt, ANSWER].iter().all(|text| String::from_utf8_lossy(&client.stdout).contains(text)) {
            client.line().expect("the history");
        }
    }
}

pub(super) fn check(preset: &str, options: &[&'static str]) {
    let mut user = User::of(preset);
    user.options = options.into();
    let launch = || Client::initialized(&mut user.warm());
    let end = |client: Client| {
        signal(client.child.id(), Signal::TERM);
        client.finish();
    };
    let (project, other_project) = (user.scene.path("work/project"), user.scene.path("work/other"));
    std::fs::create_dir(&other_project).unwrap();
    // A whole turn, since a first session may rewrite the settings.
    user.warm_turn();

    // This start deletes what the waiting spare has written, if any start does.
    let mut direct = Client::start(user.command(&user.agent[0]).args(&user.agent[1..]).process_group(0));
    direct.initialize();
    let beside = Session::open(&mut direct, project.clone(), "agent without warm");
    let elsewhere = Session::open(&mut direct, other_project, "other project");
    // A session that has lost its transcript in that way is replaced. A cold start would delete those above.
    user.wait_for_lasting_spare();
    let mut claimed = launch();
    let own = Session::open(&mut claimed, project, "claimed spare");
    assert_eq!(user.scene.outcome(), "hit");

    // The pause to type.
    user.wait_for_lasting_spare();
    own.converse(&mut claimed);
    beside.converse(&mut direct);
    elsewhere.converse(&mut direct);
    end(claimed);
    user.end_group(direct);

    let mut restarted = launch();
    for session in [own, beside, elsewhere] {
        session.see_history(&mut restarted);
    }
}
