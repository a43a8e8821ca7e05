//! Bad input gets a message that names the cause, exit code 2, and no process.

use std::fs;

use serde_json::json;
use testkit::Script;

use crate::lab::{Lab, target_text};

fn lab_with_two_targets() -> Lab {
    let lab = Lab::new();
    lab.target("good", Script::new());
    lab.target("other", Script::new().named("other"));
    lab
}

#[track_caller]
fn refused(lab: &Lab, words: &str, causes: &[&str]) {
    lab.run(words).exited(2).says(causes);
    assert!(lab.log.starts().is_empty(), "`{words}` started a process");
}

#[test]
fn an_unknown_preset_lists_the_known_ones() {
    let lab = lab_with_two_targets();
    for words in ["measure good.toml qwn", "baseline qwn", "compare good.toml qwn"] {
        refused(&lab, words, &["qwn", "qwen-serve"]);
    }
    lab.run_as_is("targets qwn").exited(2).says(&["qwn", "qwen-serve"]);
}

#[test]
fn a_bad_target_file_names_itself_and_its_fault() {
    let lab = lab_with_two_targets();
    for (text, cause) in [
        ("comand = ['sh']", "comand"),
        ("command = ['sh']\ntransport = 'grpc'", "grpc"),
        ("command = ['sh', '${provider}']", "${provider_url}"),
        ("command = ['sh']\n\nenv = {", "line 3"),
        ("", "`command`"),
        ("extends = 'bad.toml'", "circle"),
        ("command = ['sh']\nfiles.'../outside' = ''", "../outside"),
        ("command = ['sh']\n[side_requests.all]", "every request"),
    ] {
        lab.write("bad.toml", text);
        refused(&lab, "measure good.toml bad.toml", &["bad.toml", cause]);
    }
    refused(&lab, "measure absent.toml", &["absent.toml"]);
    lab.write("bad.toml", "command = ['sh']\ncopy.home.a = 'absent-folder'");
    refused(&lab, "measure bad.toml", &["absent-folder"]);
}

#[test]
fn a_missing_executable_is_named() {
    let lab = lab_with_two_targets();
    lab.write("plain", "");
    refused(&lab, "measure good.toml gemini", &["gemini", "PATH"]);
    refused(&lab, "baseline qwen=./absent.js", &["absent.js", "does not exist"]);
    refused(&lab, "baseline codex=./plain", &["plain", "chmod"]);
}

#[test]
fn plans_outside_the_design_are_refused() {
    let lab = lab_with_two_targets();
    for (options, cause) in [
        ("--dwell 50", "dwell"),
        ("--pairs 20", "pairs"),
        ("--dwell 500 --pairs 30", "10"),
        ("--dwell 100 --pairs 10", "30"),
        ("--timeout 0", "timeout"),
        ("--timeout NaN", "timeout"),
        ("--timeout 1e300", "timeout"),
    ] {
        refused(&lab, &format!("compare --formal good.toml other.toml {options}"), &[cause]);
    }
    refused(&lab, "measure good.toml --runs 0", &["runs"]);
    refused(&lab, "measure good.toml --runs 18446744073709551615", &["runs"]);
}

#[test]
fn invalid_configuration_leaves_a_fatal_artifact() {
    let run = lab_with_two_targets().run("compare --formal good.toml good.toml").exited(2);
    assert_eq!(run.artifact["mode"], "failed");
    assert_eq!(run.artifact["failure"]["code"], "invalid_configuration");
    assert_eq!(run.outcome(), "invalid");
}

#[test]
fn an_out_folder_that_cannot_be_written_is_refused() {
    let lab = lab_with_two_targets();
    // Root may write anywhere but below a file.
    for out in ["other.toml", "other.toml/below", "/dev/null/below"] {
        lab.run_as_is(&format!("measure good.toml --out {out}")).exited(2).says(&[out, "--out"]);
    }
    assert!(lab.log.starts().is_empty());
}

#[test]
fn an_earlier_result_is_never_overwritten() {
    for name in ["result.json", "report.md", "report.html", "trace.json"] {
        let lab = lab_with_two_targets();
        lab.write(&format!("used/{name}"), "earlier");
        for target in ["good.toml", "qwn"] {
            lab.run_as_is(&format!("measure {target} --out used")).exited(2);
        }
        assert_eq!(fs::read_to_string(lab.path("used").join(name)).unwrap(), "earlier");
        assert!(lab.log.starts().is_empty());
    }
}

#[test]
fn report_names_what_is_wrong_with_an_artifact() {
    let lab = Lab::new();
    let good = lab.measure(Script::new()).valid().artifact;
    let with = |key: &str, value| {
        let mut changed = good.clone();
        changed[key] = value;
        changed.to_string()
    };
    for (text, cause) in [
        (good.to_string()[..500].to_owned(), "cut short"),
        (String::new(), "not JSON"),
        ("[]".into(), "not a firstout result"),
        (with("version", json!(2)), "Upgrade"),
        (with("runs", json!("none")), "damaged"),
        ("[".repeat(100_000), "not JSON"),
    ] {
        lab.write("bad.json", text);
        let run = lab.run_as_is("report bad.json").exited(2).says(&["bad.json", cause]);
        assert_eq!(run.stdout, "");
    }
    lab.run_as_is("report absent.json").exited(2).says(&["absent.json"]);
}

#[test]
fn files_saved_with_a_bom_and_crlf_read_the_same() {
    let lab = Lab::new();
    let as_on_windows = |text: &str| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    lab.write("agent.toml", as_on_windows(&target_text(&Script::new().command())));
    let run = lab.run("measure agent.toml --runs 1").valid();
    lab.write("saved.json", as_on_windows(&run.file("result.json")));
    assert_eq!(lab.run_as_is("report saved.json --format markdown").exited(0).stdout, run.file("report.md"));
}
