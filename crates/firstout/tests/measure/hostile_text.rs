//! Markup, pipes and escape sequences from an agent stay inert text.

use serde_json::json;
use testkit::{Script, Step};

use crate::lab::{Lab, PROMPT, Run, say_first};

const HOSTILE: &str = "evil<script>alert(1)</script><img src=x onerror=alert(2)>\"' onload=\"x |a|b| \
    [link](javascript:x) ![i](//x) **bold** `tick` \x1b[31m\x1b]0;title\x07\u{9b}2J\u{202e}\r\x08\n```\n# heading\n~~~\n";

/// Markdown without its fenced blocks and code spans, in which all is literal.
fn outside_code(markdown: &str) -> Vec<String> {
    let ticks = |text: &str| text.bytes().take_while(|byte| *byte == b'`').count();
    let mut fence = 0;
    let mut lines = Vec::new();
    for line in markdown.lines() {
        let run = ticks(line.trim_start());
        if fence > 0 {
            fence = if run >= fence && run == line.trim().len() { 0 } else { fence };
        } else if let Some(summary) = line.strip_prefix("<details><summary>") {
            // This line is raw HTML, in which only a tag is live.
            assert!(!summary.trim_end_matches("</summary>").contains('<'), "{line}");
        } else if run >= 3 && !line.trim_start()[run..].contains('`') {
            fence = run;
        } else {
            let (mut kept, mut rest, mut open) = (String::new(), line, 0);
            while let Some(letter) = rest.chars().next() {
                let mut length = letter.len_utf8();
                match letter {
                    '\\' if open == 0 => length += rest[1..].chars().next().map_or(0, char::len_utf8),
                    '`' => {
                        length = ticks(rest);
                        open = if open == 0 {
                            length
                        } else if open == length {
                            0
                        } else {
                            open
                        };
                    }
                    _ if open == 0 => kept.push(letter),
                    _ => {}
                }
                rest = &rest[length..];
            }
            assert_eq!(open, 0, "a code span is left open in {line}");
            lines.push(kept);
        }
    }
    assert_eq!(fence, 0, "a fence is left open in\n{markdown}");
    lines
}

#[track_caller]
fn assert_inert(run: &Run) {
    let [terminal, markdown, html] = run.reports();
    for text in [&terminal, &run.stderr, &markdown, &html] {
        let active = |letter: char| (letter.is_control() && letter != '\n') || letter == '\u{202e}';
        assert!(!text.contains(active), "{text:?}");
    }
    assert!(run.reports().iter().all(|report| report.contains("evil")), "the text is shown");
    for markup in ["<script", "<img", " onload=\"x"] {
        assert!(!html.contains(markup), "{markup} is in\n{html}");
    }
    for line in outside_code(&markdown) {
        for markup in ["<script", "<img", "[link](", "![i]", "**bold**"] {
            assert!(!line.contains(markup), "{markup} is live in {line}");
        }
        assert!(!line.trim_start().starts_with("# heading"), "{markdown}");
    }
    // A pipe splits a table's cell even inside a code span.
    let rows: Vec<_> = markdown.lines().collect();
    let cells = |row: &str| row.replace("\\\\", "").replace("\\|", "").matches('|').count();
    for pair in rows.windows(2).filter(|pair| pair.iter().all(|row| row.starts_with('|'))) {
        assert_eq!(cells(pair[0]), cells(pair[1]), "{pair:?}");
    }
}

fn name_target(lab: &Lab, file: &str, script: Script) {
    lab.target(&format!("{file}-plain"), script);
    let name = json!(format!("{HOSTILE}{file}"));
    lab.write(&format!("{file}.toml"), format!("extends = '{file}-plain.toml'\nname = {name}"));
}

#[test]
fn in_a_valid_run() {
    let lab = Lab::new();
    let info = json!({"protocolVersion": 1, "agentInfo": {"name": HOSTILE, "version": HOSTILE}});
    let script = Script::new()
        .at_start([Step::stdout(HOSTILE)])
        .instead("initialize", [Step::Reply(info)])
        .before(PROMPT, say_first(HOSTILE))
        .before(PROMPT, [Step::side_request(json!({"tools": null}))]);
    lab.target_with("plain", script, &format!("[side_requests.{}]\ntools = false", json!(HOSTILE)));
    lab.write("named.toml", format!("extends = 'plain.toml'\nname = {}", json!(HOSTILE)));
    assert_inert(&lab.run("measure named.toml plain.toml --runs 1").valid());
}

#[test]
fn in_failures() {
    let lab = Lab::new();
    let noisy = Script::new().at_start([Step::stderr(HOSTILE), Step::stdout(HOSTILE)]);
    name_target(&lab, "error", noisy.clone().instead(PROMPT, [Step::fail(-1, HOSTILE)]));
    name_target(&lab, "answer", noisy.clone().instead(PROMPT, [Step::call_provider(), Step::say(HOSTILE)]));
    name_target(&lab, "request", noisy.instead(PROMPT, [Step::side_request(json!({"model": HOSTILE}))]));
    for words in
        ["measure error.toml answer.toml request.toml", "baseline answer.toml", "compare error.toml answer.toml"]
    {
        assert_inert(&lab.run(words).exited(3));
    }
}

#[test]
fn in_an_error_about_a_target_file() {
    let lab = Lab::new();
    lab.write("bad.toml", format!("{} = 1", json!(HOSTILE)));
    let said = lab.run("measure bad.toml").exited(2).said();
    assert!(said.contains("evil") && !said.contains(['\x1b', '\x07', '\r', '\u{9b}']), "{said:?}");
}
