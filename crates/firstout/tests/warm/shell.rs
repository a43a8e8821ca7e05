//! An agent that is a shell script, for tests of what a spare does to files and processes.

use std::process::Command;

use testkit::wait_until;

use crate::client::Client;
use crate::scene::Scene;

/// An agent called `name` that runs `start`, leaves a file named after its pid, and then runs each line it is sent.
pub(crate) fn agent(scene: &Scene, name: &str, start: &str) -> Command {
    agent_with(scene, &[], name, start)
}

pub(crate) fn agent_with(scene: &Scene, options: &[&str], name: &str, start: &str) -> Command {
    let script = format!("#!/bin/bash\n{start}\n: > ~/started-$$\nwhile read -r line; do eval \"$line\"; done\n");
    scene.write_executable(&format!("bin/{name}"), &script);
    scene.warm(&[&["--watch", "~/config"], options].concat(), &[name, "--acp"])
}

pub(crate) fn ask(client: &mut Client, line: &str) -> String {
    client.write(format!("echo $({line})\n").as_bytes());
    String::from_utf8(client.line().unwrap()).unwrap().trim().into()
}

/// Launches, lets `meanwhile` happen, and ends the launch, which starts a spare.
pub(crate) fn launch(command: &mut Command, meanwhile: impl FnOnce()) {
    let mut client = Client::start(command);
    ask(&mut client, "true");
    meanwhile();
    assert!(client.finish().status.success());
}

pub(crate) fn started_spare(scene: &Scene) -> u32 {
    let spare = scene.spares().pop().unwrap_or_else(|| panic!("no spare: {}", scene.status()));
    wait_until("the spare to start", || scene.path(&format!("home/started-{spare}")).exists());
    spare
}

/// Why the spare of `command` ends by itself.
pub(crate) fn objection(scene: &Scene, command: &mut Command) -> String {
    launch(command, || ());
    wait_until("the spare to end", || scene.processes().is_empty());
    launch(command, || ());
    scene.outcome()
}
