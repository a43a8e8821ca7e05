//! The two tools, and the edge of the workspace.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};
use testkit::{MockProvider, Script, live_processes, wait_until};

use crate::client::{Client, Tree, command, history, model};

struct Session {
    model: MockProvider,
    client: Client,
    id: String,
}

impl Session {
    /// `path` is the agent's `PATH`, where it looks for ripgrep.
    fn start(tree: &Tree, path: impl AsRef<std::ffi::OsStr>) -> Self {
        let model = model();
        let mut client = Client::start(command(&model.base_url()).env("PATH", path).current_dir(tree.path("work")));
        Self { id: client.new_session(&tree.path("work")), model, client }
    }

    /// The call's outcome as the client saw it, having checked that the model got the same.
    fn call(&mut self, tool: &str, arguments: &Value) -> Result<String, String> {
        let answer = self.client.prompt(&self.id, &format!("call {tool} {arguments}"));
        let (start, end) = (&answer.updates[0], &answer.updates[1]);
        assert_eq!((&start["sessionUpdate"], &start["toolCallId"]), (&json!("tool_call"), &end["toolCallId"]));
        let text = end["content"][0]["content"]["text"].as_str().unwrap().to_owned();
        assert_eq!(history(&self.model).pop().unwrap(), format!("tool: {text}"));
        if end["status"] == "completed" { Ok(text) } else { Err(text) }
    }

    fn read(&mut self, path: &str) -> Result<String, String> {
        self.call("read_file", &json!({ "path": path }))
    }
}

fn install_ripgrep(tree: &Tree, name: &str, script: &str) {
    testkit::write_program(&tree.path(name), &format!("#!/bin/sh\n{script}\n"));
}

#[test]
fn files_are_read_in_pages_and_directories_listed() {
    let long = "a line of text\n".repeat(10_000);
    let tree = Tree::new(&[("work/src/a.txt", "\u{FEFF}one\r\ntwo"), ("work/long", &long), ("work/binary", "\0")]);
    tree.link("work/inside", "src/a.txt");
    mkfifoat(CWD, tree.path("work/fifo"), Mode::RWXU).unwrap();
    let mut session = Session::start(&tree, "");
    for path in ["src/a.txt", "inside", tree.path("work/src/../src/a.txt").to_str().unwrap()] {
        assert_eq!(session.read(path).unwrap(), "1\tone\n2\ttwo\n");
    }
    assert_eq!(session.read(".").unwrap(), "1\tbinary\n2\tfifo\n3\tinside\n4\tlong\n5\tsrc/\n");
    assert!(session.read("long").unwrap().contains("[More follows from line "));
    assert_eq!(
        session.call("read_file", &json!({ "path": "long", "line": 10_000 })).unwrap(),
        "10000\ta line of text\n"
    );
    for (path, reason) in [("binary", "not text"), ("fifo", "not a regular file"), ("absent", "No such file")] {
        assert!(session.read(path).unwrap_err().contains(reason));
    }
}

#[test]
fn neither_tool_leaves_the_workspace() {
    let tree = Tree::new(&[("private/key", "secret"), ("work-2/key", "secret")]);
    tree.link("work/file", "../private/key");
    tree.link("work/folder", "../private");
    let mut session = Session::start(&tree, "");
    let absolute = tree.path("private/key");
    for path in
        ["..", "../private/key", "../work-2/key", "file", "folder/key", "folder/absent", absolute.to_str().unwrap()]
    {
        assert!(session.read(path).unwrap_err().ends_with("outside the workspace"), "{path}");
        let searched = session.call("search", &json!({ "pattern": "secret", "path": path }));
        assert!(searched.unwrap_err().ends_with("outside the workspace"), "{path}");
    }
    assert_eq!(session.call("search", &json!({ "pattern": "secret" })).unwrap(), "No matches.");
}

#[test]
fn a_bad_call_is_reported_to_the_model() {
    let tree = Tree::new(&[]);
    let mut session = Session::start(&tree, "");
    assert!(session.call("shell", &json!({})).unwrap_err().contains("no tool \"shell\""));
    assert!(session.call("search", &json!({ "pattern": "(" })).unwrap_err().contains("pattern is not valid"));
    assert!(session.call("search", &json!(7)).unwrap_err().contains("arguments of search are not valid"));
}

fn check_search(path: impl AsRef<std::ffi::OsStr>) {
    let many = "many\n".repeat(300);
    let tree = Tree::new(&[
        ("work/.git/HEAD", "--pin"),
        ("work/.gitignore", "built\n"),
        ("work/built", "--pin"),
        ("work/a/z.txt", "no\r\n--pin\r\n"),
        ("work/a.txt", "\u{FEFF}--pin"),
        ("work/binary", "--pin\n\0"),
        ("work/many", &many),
        ("outside", "--pin"),
    ]);
    tree.link("work/link", "../outside");
    std::fs::write(tree.path("work/latin"), b"caf\xe9s").unwrap();
    let mut session = Session::start(&tree, path);
    let mut search = |arguments| session.call("search", &arguments).unwrap();
    assert_eq!(search(json!({ "pattern": "^--pin$" })), "a/z.txt:2:--pin\na.txt:1:--pin\n");
    assert_eq!(search(json!({ "pattern": "--pin", "path": "built" })), "built:1:--pin\n");
    assert_eq!(search(json!({ "pattern": "caf.s" })), "latin:1:caf\u{FFFD}s\n");
    assert!(
        search(json!({ "pattern": "many" }))
            .ends_with("many:200:many\n[There are more matches. Narrow the pattern or the path.]")
    );
}

#[test]
fn search_skips_what_is_ignored_hidden_or_binary() {
    check_search("");
}

#[test]
fn ignore_files_count_from_the_top_of_the_repository_unless_they_lead_elsewhere() {
    let tree = Tree::new(&[
        (".git/info/exclude", "mine"),
        (".gitignore", "\u{FEFF}*.log\r\n/work/a/built/\r\n"),
        ("rules", "*"),
        ("work/mine", "pin"),
        ("work/a/.gitignore", "!kept.log"),
        ("work/a/built/x", "pin"),
        ("work/a/kept.log", "pin"),
        ("work/a/other.log", "pin"),
        ("work/b/x", "pin"),
    ]);
    tree.link("work/b/.ignore", "../../rules");
    mkfifoat(CWD, tree.path("work/b/.gitignore"), Mode::RWXU).unwrap();
    let mut session = Session::start(&tree, "");
    let mut search = |path| session.call("search", &json!({ "pattern": "pin", "path": path })).unwrap();
    assert_eq!(search("."), "a/kept.log:1:pin\nb/x:1:pin\n");
    assert_eq!(search("a"), "a/kept.log:1:pin\n");
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn search_gives_the_same_with_real_ripgrep() {
    let platform = if cfg!(target_arch = "aarch64") { "arm64-linux" } else { "x64-linux" };
    let folder =
        testkit::real::folder("qwen-0.24.4").join("node_modules/@qwen-code/qwen-code/vendor/ripgrep").join(platform);
    let tree = Tree::new(&[]);
    std::fs::copy(folder.join("rg"), tree.path("rg")).unwrap();
    std::fs::set_permissions(tree.path("rg"), Permissions::from_mode(0o755)).unwrap();
    check_search(tree.path(""));
}

#[test]
fn ripgrep_chooses_the_files_unless_the_repository_supplies_it() {
    let tree = Tree::new(&[("work/a", "pin"), ("work/b", "pin"), ("outside", "pin")]);
    let only_b = r#"for last; do :; done; printf '%s\0' "$last" "${last%/b}/../outside""#;
    install_ripgrep(&tree, "bin/rg", only_b);
    install_ripgrep(&tree, "work/.bin/rg", only_b);
    let search =
        |path: &std::path::Path| Session::start(&tree, path).call("search", &json!({ "pattern": "pin" })).unwrap();
    assert_eq!(search(&tree.path("bin")), "b:1:pin\n");
    assert_eq!(search(".bin".as_ref()), "a:1:pin\nb:1:pin\n");
}

#[test]
fn a_cancel_stops_ripgrep_and_leaves_a_valid_history() {
    let tree = Tree::new(&[("work/a", "x")]);
    let marker = tree.path("slow-search").to_str().unwrap().to_owned();
    install_ripgrep(&tree, "bin/rg", &format!("exec {}", Script::idle().named(&marker).shell_command()));
    let Session { model, mut client, id } = Session::start(&tree, tree.path("bin"));
    client.begin_prompt(&id, r#"call search {"pattern":"x"}"#);
    wait_until("ripgrep to start", || !live_processes(&marker).is_empty());
    client.cancel(&id);
    assert_eq!(client.answer().stop_reason(), "cancelled");
    wait_until("ripgrep to end", || live_processes(&marker).is_empty());
    client.prompt(&id, "next");
    assert_eq!(history(&model)[1..], ["assistant: -", "tool: [interrupted]", "assistant: [interrupted]", "user: next"]);
}
