//! The docs work as written.
//!
//! A block marked `sh` needs nothing but firstout, and is run here. One marked `bash` needs more.
//! The guides' `console` blocks are run in `../installed.rs`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use firstout_targets::Target;

const FIRSTOUT: &str = env!("CARGO_BIN_EXE_firstout");

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let entries = [root.join("docs/guides"), root.join("docs"), root]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let paths =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn help(command: &[&str]) -> String {
    String::from_utf8(Command::new(FIRSTOUT).args(command).arg("--help").output().unwrap().stdout).unwrap()
}

fn run_in(folder: &Path, commands: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", commands]).current_dir(folder).stdin(Stdio::null()).env_clear().env("HOME", folder);
    shell.env("PATH", format!("{}:/usr/bin:/bin", Path::new(FIRSTOUT).parent().unwrap().display()));
    let output = shell.output().unwrap();
    // A verdict of "slower" or "undecided" may be noise. Bad usage and failed samples are not.
    let gave_verdict = matches!(output.status.code(), Some(1 | 4)) && output.stderr.ends_with(b"report.html\n");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() || gave_verdict, "{commands}\n{said}");
}

#[test]
fn the_commands_of_each_page_run_in_an_empty_folder() {
    let mut blocks_run = 0;
    for (_, text) in pages() {
        let folder = tempfile::tempdir().unwrap();
        for block in text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
            run_in(folder.path(), block);
            blocks_run += 1;
        }
    }
    assert!(blocks_run > 5);
}

#[test]
fn the_commands_of_the_first_releases_docs_still_run() {
    let folder = tempfile::tempdir().unwrap();
    include_str!("../stored/v1/commands.txt").lines().for_each(|line| run_in(folder.path(), line));
}

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    let anchor =
        |heading: &str| heading.trim().to_lowercase().replace(' ', "-").replace([',', '`', '\'', '?', ':'], "");
    for (path, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let linked = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(linked.exists(), "{}: {link}", path.display());
            let page = fs::read_to_string(linked).unwrap_or_default();
            let mut headings =
                page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#'));
            assert!(
                wanted.is_empty() || headings.any(|heading| anchor(heading) == wanted),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn each_command_has_an_example_and_is_named_in_the_docs() {
    let (overview, pages) = (help(&[]), pages());
    let listed = overview.lines().take_while(|line| *line != "Options:");
    let names: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.contains(&"measure"));
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        let help = help(&[name]);
        let examples = help.split_once("Example").unwrap_or_else(|| panic!("{name} has no example")).1;
        let is_named = |page: &str| page.contains(&format!("`{name}")) || page.contains(&format!("firstout {name}"));
        assert!(
            examples.contains(&format!("firstout {name}")) && pages.iter().any(|(_, page)| is_named(page)),
            "{name}"
        );
    }
}

#[test]
fn the_example_of_every_key_loads() {
    let target = Target::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples/every-key.toml")).unwrap();
    assert!(target.settings.setup.is_some() && target.settings.mine.is_some());
}

#[test]
fn completions_know_the_commands() {
    let script = Command::new(FIRSTOUT).args(["completions", "bash"]).output().unwrap().stdout;
    let ask = "COMP_WORDS=(firstout bas); COMP_CWORD=1; _firstout firstout bas firstout; echo \"${COMPREPLY[@]}\"";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("script"), [&script, ask.as_bytes()].concat()).unwrap();
    assert_eq!(Command::new("bash").arg(folder.path().join("script")).output().unwrap().stdout, b"baseline\n");
}
