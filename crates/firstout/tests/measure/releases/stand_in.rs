//! A stand-in for npm, whose registry is a folder of scripted agents.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use testkit::Script;

use crate::lab::{Lab, Run};

pub(super) const PACKAGE: &str = "@qwen-code/qwen-code";

/// With `offline` it fails as npm does. An install stops halfway for as long as there is a `hold`.
const NPM: &str = r#"#!/bin/sh
registry=${0%/*}
echo "$*" >>"$registry/calls"
if [ -e "$registry/offline" ]; then
  echo '{"error": {"code": "ENOTFOUND", "summary": "getaddrinfo ENOTFOUND the-registry"}}'
  exit 1
fi
case $1 in
view) cat "$registry/view.json" ;;
install)
  for word; do case $word in @*) version=${word##*@} ;; esac; done
  mkdir node_modules
  echo '{"packages": {}}' >node_modules/.package-lock.json
  while [ -e "$registry/hold" ]; do sleep 0.02; done
  cp -a "$registry/$version/." node_modules
  ;;
esac
"#;

pub(super) struct StandIn {
    pub(super) lab: Lab,
}

impl StandIn {
    /// The last release is the latest. One without a script is listed, and cannot be downloaded.
    pub(super) fn with(releases: &[(&str, Option<Script>)]) -> Self {
        let lab = Lab::new();
        lab.write_executable("registry/npm", NPM);
        let versions: Vec<_> = releases.iter().map(|(version, _)| version).collect();
        lab.write(
            "registry/view.json",
            json!({"versions": versions, "dist-tags": {"latest": versions.last()}}).to_string(),
        );
        for (version, script) in releases {
            if let Some(script) = script {
                lab.install(&format!("registry/{version}/.bin/qwen"), script.clone().named(version));
            }
        }
        Self { lab }
    }

    /// With well-behaved releases.
    pub(super) fn of(versions: &[&str]) -> Self {
        Self::with(&versions.iter().map(|version| (*version, Some(Script::new()))).collect::<Vec<_>>())
    }

    pub(super) fn firstout(&self, words: &str) -> Command {
        let mut command = self.lab.firstout(words);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.lab.path("registry").display()));
        command
    }

    #[track_caller]
    pub(super) fn run(&self, words: &str) -> Run {
        self.lab.start(&mut self.firstout(words)).finish()
    }

    /// How often npm has been called with this command.
    pub(super) fn calls(&self, command: &str) -> usize {
        let calls = fs::read_to_string(self.lab.path("registry/calls")).unwrap_or_default();
        calls.lines().filter(|call| call.starts_with(command)).count()
    }

    pub(super) fn folder_of(&self, version: &str) -> PathBuf {
        self.lab.path(&format!("home/.cache/firstout/releases/@qwen-code+qwen-code@{version}"))
    }
}
