//! `docs/compare.yml`, run step by step on a scratch repository.
//!
//! The shell, git and firstout are real. GitHub's actions, `gh`, `curl`, `npm` and `sudo` are stand-ins.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use regex::{Captures, Regex};
use serde_json::{Value, json};
use tempfile::TempDir;
use yaml_rust2::{Yaml, YamlLoader};

const WORKFLOW: &str = include_str!("../../../../docs/compare.yml");
const URL: &str = "https://files.test/firstout.tar.gz";
const BOT: &str = "github-actions[bot]";
const WORKING: &str = "exec firstout agent";
const BROKEN: &str = "exit 1";

const CURL: &str = r#"[ "$*" = "-fsSL -o archive.tar.gz $URL" ] && cp "$HOME/firstout.tar.gz" archive.tar.gz"#;
/// As in Qwen Code, bundling makes `cli.js`, and only packaging adds the launcher.
const NPM: &str = r#"case "$*" in
  ci) ;;
  "run bundle") mkdir dist; install -m 755 agent dist/cli.js ;;
  "run prepare:package")
    printf '#!/bin/sh\n%s\n' "echo ${PWD##*/} >> '$HOME/launches'; exec '$PWD/dist/cli.js'" > dist/cli-entry.js
    chmod +x dist/cli-entry.js ;;
  *) exit 1 ;;
esac"#;
/// `gh api` on the comments of pull request 7, two to a page.
const GH: &str = r#"[ "$1" = api ] && [ "$GH_TOKEN" = may-write ] || exit 1
comments=$HOME/comments.json path=${2#repos/us/agent/issues/} method=GET pages=.[:2]
shift 2
while [ $# != 0 ]; do
  case $1 in
    --paginate) pages='range(0; length; 2) as $at | .[$at:$at + 2]' ;;
    --jq) shift; filter=$1 ;;
    --method) shift; method=$1 ;;
    --field) shift; file=${1#body=@} ;;
    --silent) ;;
    *) exit 1 ;;
  esac
  shift
done
case "$method $path" in
  "GET 7/comments") jq "$pages" "$comments" | jq --raw-output "$filter"; exit ;;
  "POST 7/comments") change='. + [{id: length, user: {login: "github-actions[bot]"}, body: $body}]' ;;
  "PATCH comments/"*) change=".[${path#comments/}].body = \$body" ;;
  *) exit 1 ;;
esac
changed=$(jq --rawfile body "$file" "$change" "$comments")
printf %s "$changed" > "$comments""#;

/// A repository with a pull request, and a runner. The base branch has moved on since the event's `base.sha`.
struct GitHub {
    home: TempDir,
    /// What expressions see. It has no `vars`, as for a pull request from a fork.
    context: Value,
    /// The workflow as a user has filled it in.
    workflow: String,
}

#[derive(Default)]
struct Job {
    failed_steps: Vec<String>,
    log: String,
    uploaded: Vec<String>,
}

impl GitHub {
    /// `agent` is the shell command that the pull request makes of the agent.
    fn with_pull_request(from: &str, agent: &str) -> Self {
        let mut github = Self { home: tempfile::tempdir().unwrap(), context: Value::Null, workflow: String::new() };
        let checksum = github.shell(
            "mkdir bin origin release; echo [] > comments.json; ln -s \"$FIRSTOUT\" release/firstout
             tar -czf firstout.tar.gz release; sha256sum firstout.tar.gz | cut -c-64",
        );
        github.workflow = WORKFLOW
            .replace(r#"ARCHIVE: """#, &format!("ARCHIVE: {URL}"))
            .replace(r#"SHA256: """#, &format!("SHA256: '{checksum}'"));
        for (name, script) in [("curl", CURL), ("npm", NPM), ("gh", GH), ("sudo", r#"[ "$1" = sysctl ]"#)] {
            testkit::write_program(&github.path("bin").join(name), &format!("#!/bin/sh -e\n{script}\n"));
        }
        let stale_base = github.shell(&format!(
            "git config --global user.name test; git config --global user.email test@git.test
             cd origin; git init -q -b main
             commit() {{ printf '#!/bin/sh\\n%s\\n' \"$2\" > $1; git add $1; git commit -qm $1; }}
             commit agent '{WORKING}'; git rev-parse HEAD
             git switch -qc change; commit agent '{agent}'
             git switch -q main; commit later ''
             git switch -qc merge; git merge -q --no-ff -m merge change >&2"
        ));
        let head = json!({ "repo": { "full_name": from, "fork": true } });
        github.context = json!({ "github": {
            "repository": "us/agent",
            "workflow": "First output",
            "job": "compare",
            "token": if from == "us/agent" { "may-write" } else { "may-read" },
            "event": { "pull_request": { "number": 7, "base": { "sha": stale_base }, "head": head } },
        }});
        github
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn bash(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(&self.home).env_clear().env("HOME", self.home.path());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command.env("FIRSTOUT", env!("CARGO_BIN_EXE_firstout")).env("URL", URL);
        command
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let output = self.bash(script).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn run(&self) -> Job {
        self.shell("rm -rf work temp; mkdir work temp; : > summary; : > path");
        let (workflow, mut job) = (YamlLoader::load_from_str(&self.workflow).unwrap(), Job::default());
        for step in workflow[0]["jobs"]["compare"]["steps"].as_vec().unwrap() {
            if !step["if"].as_str().map_or(job.failed_steps.is_empty(), |condition| self.expand(condition) == "true") {
                continue;
            }
            match step["uses"].as_str().map(|action| action.split_once('@').unwrap().0) {
                None => self.run_script(step, &mut job),
                Some("actions/checkout") => self.check_out(&step["with"]),
                Some("actions/setup-node") => {}
                Some("actions/upload-artifact") => job.uploaded = self.files_in(step["with"]["path"].as_str().unwrap()),
                Some(other) => panic!("there is no stand-in for {other}"),
            }
        }
        job
    }

    fn run_script(&self, step: &Yaml, job: &mut Job) {
        let options = if step["shell"].as_str() == Some("bash") { "set -o pipefail\n" } else { "" };
        let added = self.read("path").replace('\n', ":");
        let mut command =
            self.bash(&format!("exec 2>&1; PATH={added}$PATH\n{options}{}", step["run"].as_str().unwrap()));
        command.env("RUNNER_TEMP", self.path("temp")).env("GITHUB_PATH", self.path("path"));
        command.current_dir(self.path("work")).env("GITHUB_STEP_SUMMARY", self.path("summary"));
        for (name, value) in step["env"].as_hash().into_iter().flatten() {
            command.env(name.as_str().unwrap(), self.expand(value.as_str().unwrap()));
        }
        let output = command.output().unwrap();
        job.log += &String::from_utf8_lossy(&output.stdout);
        if !output.status.success() {
            job.failed_steps.push(step["name"].as_str().unwrap().into());
        }
    }

    /// Like the action, it fetches the merge commit unless told otherwise, and no more history than it is asked for.
    fn check_out(&self, inputs: &Yaml) {
        let (folder, depth) = (inputs["path"].as_str().unwrap(), inputs["fetch-depth"].as_i64().unwrap_or(1));
        let commit = self.expand(inputs["ref"].as_str().unwrap_or("merge"));
        self.shell(&format!(
            "git init -q work/{folder}; cd work/{folder}
             git fetch -q --depth={depth} \"file://$HOME/origin\" {commit}; git checkout -q FETCH_HEAD"
        ));
    }

    /// The files that these patterns would upload from a result that has a log.
    fn files_in(&self, patterns: &str) -> Vec<String> {
        let patterns = patterns.replace('\n', " ");
        let script = format!("cd work; mkdir -p result; touch result/diagnostics.log; find {patterns} -type f | sort");
        self.shell(&script).lines().map(String::from).collect()
    }

    fn expand(&self, text: &str) -> String {
        let expression = Regex::new(r"(?s)\$\{\{(.*?)\}\}").unwrap();
        expression.replace_all(text, |found: &Captures| self.evaluate(&found[1])).into()
    }

    /// The part of GitHub's expression language that the workflow uses.
    fn evaluate(&self, expression: &str) -> String {
        let expression = expression.trim();
        let holds = |expression| !matches!(&*self.evaluate(expression), "" | "false");
        if let Some((left, right)) = expression.split_once("&&") {
            (holds(left) && holds(right)).to_string()
        } else if let Some((left, right)) = expression.split_once("==") {
            (self.evaluate(left) == self.evaluate(right)).to_string()
        } else if let Some((left, right)) = expression.split_once("!=") {
            (self.evaluate(left) != self.evaluate(right)).to_string()
        } else if let Some(operand) = expression.strip_prefix('!') {
            (!holds(operand)).to_string()
        } else if let Some(file) = expression.strip_prefix("hashFiles('") {
            if self.path("work").join(file.trim_end_matches("')")).exists() { "a hash" } else { "" }.into()
        } else if expression == "cancelled()" {
            "false".into()
        } else {
            match expression.split('.').fold(&self.context, |value, name| &value[name]) {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }
        }
    }

    fn comments(&self) -> Vec<Value> {
        serde_json::from_str(&self.read("comments.json")).unwrap()
    }

    fn add_comment(&self, author: &str, body: &str) {
        let mut comments = self.comments();
        comments.push(json!({ "id": comments.len(), "user": { "login": author }, "body": body }));
        fs::write(self.path("comments.json"), json!(comments).to_string()).unwrap();
    }
}

#[test]
fn a_forks_pull_request_is_compared_through_the_launcher_with_what_it_was_merged_into() {
    let mut github = GitHub::with_pull_request("them/agent", &format!("{WORKING} --no-prepare"));
    github.workflow = github.workflow.replace("--time-limit 1200", "--pairs 10");
    let job = github.run();
    // Noise may make either side the slower, so the verdict is left open.
    assert!(job.failed_steps.iter().all(|step| step == "Compare"), "{}", job.log);
    let result: Value = serde_json::from_str(&github.read("work/result/result.json")).unwrap();
    assert_eq!(result["status"], "complete", "{}", job.log);
    assert_ne!(result["summary"]["decision"]["outcome"], "invalid", "{}", job.log);

    let checked_out = github.shell("git -C work/base rev-parse HEAD; git -C work/head rev-parse HEAD");
    assert_eq!(checked_out, github.shell("git -C origin rev-parse main merge"));
    assert_eq!(github.shell("sort -u launches"), "base\nhead");
    assert_eq!(github.read("summary"), github.read("work/result/report.md"));
}

#[test]
fn a_broken_branch_fails_the_job_and_uploads_the_reports_but_not_the_log() {
    let job = GitHub::with_pull_request("them/agent", BROKEN).run();
    assert_eq!(job.failed_steps, ["Compare"], "{}", job.log);
    assert_eq!(job.uploaded, ["result/report.html", "result/report.md", "result/result.json"]);
}

#[test]
fn a_copy_that_was_not_filled_in_says_what_is_missing() {
    let mut github = GitHub::with_pull_request("them/agent", BROKEN);
    github.workflow = WORKFLOW.into();
    let job = github.run();
    assert_eq!(job.failed_steps, ["Install firstout"]);
    assert!(job.log.contains("write the address of the firstout archive"), "{}", job.log);
}

#[test]
fn an_archive_that_has_changed_is_not_run() {
    let github = GitHub::with_pull_request("them/agent", BROKEN);
    github.shell("touch release/more; tar -czf firstout.tar.gz release");
    assert_eq!(github.run().failed_steps, ["Install firstout"]);
}

#[test]
#[ignore = "needs jq"]
fn the_job_keeps_one_comment_and_touches_no_other_also_inside_a_forked_repository() {
    let github = GitHub::with_pull_request("us/agent", BROKEN);
    github.add_comment(BOT, "Coverage is 90%.");
    github.add_comment(BOT, "<!-- firstout: First output, another job -->");
    let job = github.run();
    assert_eq!(job.failed_steps, ["Compare"], "{}", job.log);
    let posted = github.comments()[2]["body"].as_str().unwrap().to_owned();
    let (marker, report) = posted.split_once("\n\n").unwrap();
    assert_eq!(report, github.read("summary"));

    github.add_comment("a-person", &posted);
    github.add_comment(BOT, "The preview is ready.");
    let mut expected = github.comments();
    github.shell("jq '.[2].body += \"outdated\"' comments.json > changed; mv changed comments.json");
    assert_eq!(github.run().failed_steps, ["Compare"]);
    expected[2]["body"] = format!("{marker}\n\n{}", github.read("summary")).into();
    assert_eq!(github.comments(), expected);
}
