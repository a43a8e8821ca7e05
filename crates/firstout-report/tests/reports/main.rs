//! Reports of invented results.

#[path = "../../../firstout-results/tests/decisions/invented.rs"]
mod invented;

use firstout_report::{self as report, Audience, Terminal};
use firstout_results::modes::{Experiment, Fatal, Survey};
use firstout_results::{Artifact, Body, ExitCode, FailureCode, HostLoad, NetworkKind, OpenError, Sample, Status, Text};
use serde_json::Value;

use crate::invented::{
    USUAL, artifact, baseline, comparison, failed, memory, protocol, sample_of, shifted, variant, wide,
};

fn survey(name: &str) -> Artifact {
    let mut survey = Survey::new(protocol(0), [name, "quick", "broken"].map(variant).into(), 2, 2);
    let quick = [4.0, 1.0, 0.0, 2.0, 50.0, 0.5];
    survey.runs = [[USUAL; 2], [shifted(0, 50.0); 2]]
        .iter()
        .flat_map(|slow| [sample_of(name, slow), sample_of("quick", &[quick; 2])])
        .collect();
    let stderr = Some(Text::harmless(format!("{name}\n```\n")));
    survey.warmup_runs =
        vec![Sample { measured: false, stderr, ..failed("broken", FailureCode::DaemonExitedBeforeListen) }];
    artifact(Body::Survey(survey))
}

fn fatal() -> Artifact {
    artifact(Body::Failed(Fatal::new(
        Some("compare".into()),
        FailureCode::InvalidConfiguration.because("no such dwell"),
    )))
}

fn noisy_comparison() -> Artifact {
    comparison(100, 30, |index| [900.0 + wide(index), 100.0, 0.0, 174.0, 50.0, 5.0])
}

fn one_of_each_mode() -> [(&'static str, Artifact); 6] {
    let leak = memory(true, |_, sessions| 1024 * sessions);
    let gate = artifact(Body::Gate(invented::walk(true, Some((Experiment::Rss, &leak))).0));
    let single = baseline(USUAL, |_| 90.0);
    [
        ("survey", survey("slow")),
        ("single", single),
        ("paired", noisy_comparison()),
        ("rss", leak),
        ("gate", gate),
        ("failed", fatal()),
    ]
}

#[test]
fn each_mode_fits_the_schema_and_reads_back_into_the_same_reports() {
    let schema = jsonschema::validator_for(&serde_json::from_str(&Artifact::json_schema()).unwrap()).unwrap();
    for (mode, artifact) in one_of_each_mode() {
        let json: Value = serde_json::from_str(&artifact.to_json()).unwrap();
        assert_eq!(json["mode"], mode);
        schema.validate(&json).unwrap();
        let reopened = Artifact::from_json(&artifact.to_json()).unwrap();
        assert_eq!(reopened, artifact);
        insta::assert_snapshot!(mode, report::text(&reopened, Terminal::PLAIN, Audience::Anyone));
    }
}

#[test]
fn markdown_of_a_comparison() {
    insta::assert_snapshot!(report::markdown(&Artifact::from_json(&noisy_comparison().to_json()).unwrap()));
}

#[test]
fn a_fatal_artifact_is_invalid_and_exits_by_its_cause() {
    let harness = artifact(Body::Failed(Fatal::new(None, FailureCode::HarnessError.because("disk full"))));
    assert_eq!([fatal().exit_code(), harness.exit_code()], [ExitCode::Usage, ExitCode::Invalid]);
}

#[test]
fn hostile_text_stays_text() {
    let hostile = survey("<script>x</script>|\x1b[31m\u{9b}\u{202e}[a](b)");
    let (text, markdown, html) =
        (report::text(&hostile, Terminal::PLAIN, Audience::Anyone), report::markdown(&hostile), report::html(&hostile));
    for report in [&text, &markdown, &html] {
        assert!(!report.contains(['\x1b', '\u{9b}', '\u{202e}']));
    }
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;"));
    assert!(markdown.contains(r"| &lt;script&gt;x&lt;/script&gt;\|") && markdown.contains("\n````text\n"));
}

#[test]
fn a_killed_run_shows_its_samples_and_no_verdict() {
    let Artifact { body: Body::Paired(mut paired), platform, .. } = comparison(0, 30, |_| shifted(3, -40.0)) else {
        panic!()
    };
    paired.samples.pairs.pop();
    paired.summary = firstout_results::modes::Paired::new(paired.config.clone()).summary;
    let opened = Artifact::from_json(&Artifact::new(String::new(), platform, Body::Paired(paired)).to_json()).unwrap();
    let text = report::text(&opened, Terminal::PLAIN, Audience::Anyone);
    assert_eq!((opened.status, opened.exit_code()), (Status::Running, ExitCode::Invalid));
    assert!(text.contains("was killed") && text.contains("-40.0") && !text.contains("faster"), "{text}");
    assert!(report::bencher(&opened).is_err());
}

#[test]
fn a_busy_or_open_host_is_warned_of() {
    let mut result = noisy_comparison();
    let load = |other_processes_percent, steal_percent| Some(HostLoad { other_processes_percent, steal_percent });
    result.platform.load_during_run = load(9.0, 1.0);
    assert_eq!(result.platform.warnings(), []);
    (result.platform.load_during_run, result.platform.network) = (load(40.0, 3.0), NetworkKind::IsolationRefused);
    result.warnings = result.platform.warnings();
    let text = report::text(&result, Terminal::PLAIN, Audience::Anyone);
    assert!(["not isolated", "used 40%", "took 3%"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn bencher_gets_nanoseconds() {
    let result = comparison(0, 30, |index| shifted(3, index as f64));
    let exported: Value = serde_json::from_str(&report::bencher(&result).unwrap()).unwrap();
    let expected = serde_json::json!({ "latency": { "value": 215e6, "lower_value": 201e6, "upper_value": 230e6 } });
    assert_eq!(exported["new/promptToProviderRequestArrivalMs"], expected);
}

#[test]
fn files_that_cannot_be_opened_say_why() {
    let json = fatal().to_json();
    let open = |text: &str| Artifact::from_json(text).unwrap_err();
    assert_eq!(Artifact::from_json(&format!("\u{FEFF}{}", json.replace('\n', "\r\n"))).unwrap(), fatal());
    assert!(matches!(open(&json[..json.len() / 2]), OpenError::NotJson(_)));
    assert!(matches!(open("{}"), OpenError::Foreign));
    assert!(matches!(open(&json.replace("\"version\": 1", "\"version\": 2")), OpenError::Newer(2)));
    assert!(matches!(open(&json.replace("\"failure\"", "\"gone\"")), OpenError::Damaged(_)));
}

#[test]
fn bencher_names_a_figure_by_its_target() {
    let names = |artifact: &Artifact| {
        let exported: Value = serde_json::from_str(&report::bencher(artifact).unwrap()).unwrap();
        let targets = exported.as_object().unwrap().keys().map(|name| name.split_once('/').unwrap().0.to_owned());
        Vec::from_iter(targets.collect::<std::collections::BTreeSet<_>>())
    };
    let mut compared = noisy_comparison();
    assert_eq!([names(&compared), names(&memory(true, |_, _| 0))], [["new", "old"]; 2]);
    let Body::Paired(paired) = &mut compared.body else { panic!() };
    paired.config.variants.control.name = "new".into();
    assert_eq!(names(&compared), ["new", "new (control)"]);
}
