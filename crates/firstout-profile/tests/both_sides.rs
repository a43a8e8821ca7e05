//! Both sides, through the public interface.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use firstout_profile::{AttributeValue, Collector, Field, META_KEY, Phase, Profile, request_meta};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

/// What qwen-code 0.24.4 sent.
const QWEN: &str = r#"{"v": 1, "complete": true,
  "phases": {"processToProfilerReadyMs": 122.92, "geminiImportMs": 835.42, "argsParseMs": 41.1, "settingsLoadMs": 4.13,
    "configConstructionMs": 32.68, "appInitializationMs": 31.75, "acpImportMs": 101.75,
    "bootstrapConfigInitializationMs": 255.51, "transportSetupMs": 5.64, "initializeHandlerMs": 0.17,
    "unattributedMs": 67.46},
  "config": {"extensionsInitialMs": 47.5, "hooksMs": 0.72, "skillsMs": 24.56, "extensionsFinalMs": 6.2,
    "hierarchicalMemoryMs": 27.24, "toolRegistryMs": 17.99, "ripgrepProbeMs": 12.01, "toolWarmupMs": 116.52,
    "otherMs": 14.78},
  "processToResponseMs": 1498.53, "responseBuiltAtEpochMs": 1798714808560.63}"#;
const TIMEOUT: Duration = Duration::from_secs(10);

fn read(profile: &str) -> Option<Profile> {
    Profile::from_initialize_result(&format!(r#"{{"protocolVersion":1,"_meta":{{"{META_KEY}":{profile}}}}}"#))
}

/// The real profile with the value of `key` replaced by the JSON text `value`.
fn with(key: &str, value: &str) -> String {
    let (before, rest) = QWEN.split_once(&format!("\"{key}\": ")).unwrap();
    format!("{before}\"{key}\": {value}{}", &rest[rest.find([',', '}']).unwrap()..])
}

fn epoch(ms: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(ms)
}

#[test]
fn the_collector_is_active_only_in_acp_mode() {
    for (flag, active) in [("--acp", true), ("--experimental-acp", true), ("--acp-x", false), ("acp", false)] {
        let collector = Collector::new();
        collector.activate_if_acp(["agent", flag]);
        assert_eq!(collector.respond(Some(&request_meta())).is_some(), active, "{flag}");
    }
}

#[test]
fn only_version_one_is_negotiated() {
    let collector = Collector::new();
    collector.activate();
    for meta in [
        json!(7),
        json!({}),
        json!({ META_KEY: true }),
        json!({ META_KEY: { "v": 2 } }),
        json!({ META_KEY: { "v": "1" } }),
    ] {
        assert_eq!(collector.respond(Some(&meta)), None, "{meta}");
    }
}

#[test]
fn the_first_response_freezes_the_profile_even_unasked() {
    let collector = Collector::new();
    collector.activate();
    assert_eq!(collector.respond(None), None);
    collector.activate();
    collector.skip(&Phase::ALL);
    let sent = collector.respond(Some(&request_meta())).unwrap();
    assert_eq!(sent["complete"], false);
    assert_eq!(sent["phases"].get("argsParseMs"), None);
    assert_eq!(collector.respond(Some(&request_meta())).unwrap(), sent);
}

#[test]
fn a_parent_accepts_what_the_collector_writes_and_it_is_small() {
    let collector = Collector::new();
    collector.activate();
    collector.time(Phase::SettingsLoad, || std::thread::sleep(Duration::from_millis(3)));
    collector.skip(&Phase::ALL);
    let sent = collector.respond(Some(&request_meta())).unwrap().to_string();
    assert!(sent.len() < 1024, "{sent}");
    let profile = read(&sent).unwrap();
    assert!(profile.is_complete());
    assert!(profile.get(Field::SettingsLoad).unwrap() >= 3.0);
}

#[test]
fn a_real_profile_gives_the_upstream_attributes() {
    let profile = read(QWEN).unwrap();
    assert_eq!(profile.to_json(), serde_json::from_str::<serde_json::Value>(QWEN).unwrap());
    let attributes = profile.span_attributes(epoch(1_798_714_808_565), TIMEOUT);
    let names: Vec<_> =
        attributes.iter().map(|(name, _)| name.strip_prefix("qwen-code.daemon.acp_startup.").unwrap()).collect();
    let expected = "profile.version profile.complete phase.process_to_profiler_ready_ms phase.gemini_import_ms \
        phase.args_parse_ms phase.settings_load_ms phase.config_construction_ms phase.app_initialization_ms \
        phase.acp_import_ms phase.bootstrap_config_initialization_ms phase.transport_setup_ms \
        phase.initialize_handler_ms child.unattributed_ms config.extensions_initial_ms config.hooks_ms \
        config.skills_ms config.extensions_final_ms config.hierarchical_memory_ms config.tool_registry_ms \
        config.ripgrep_probe_ms config.tool_warmup_ms config.other_ms child.process_to_response_ms \
        response_transport_ms";
    assert_eq!(names.join(" "), expected);
    assert_eq!(attributes[1].1, AttributeValue::Bool(true));
    assert_eq!(attributes[3].1, AttributeValue::Milliseconds(835.42));
}

#[test]
fn unknown_versions_and_fields_are_ignored() {
    for version in ["2", "\"1\"", "null", "1.5"] {
        assert_eq!(read(&with("v", version)), None);
    }
    assert_eq!(read(&with("hooksMs", r#"0.72, "path": "/home/me", "huge": 1e999"#)), read(QWEN));
}

#[test]
fn completeness_needs_the_claim_and_the_timestamp() {
    for (key, value) in [("complete", "false"), ("complete", "1"), ("responseBuiltAtEpochMs", "-1")] {
        let profile = read(&with(key, value)).unwrap();
        assert_eq!((profile.is_complete(), profile.durations().count()), (false, 21));
    }
    assert!(read(&with("hooksMs", "600000")).unwrap().is_complete());
}

#[test]
fn the_transport_estimate_lies_between_zero_and_the_timeout() {
    let profile = read(&with("responseBuiltAtEpochMs", "20000")).unwrap();
    let estimates = [19_999, 20_000, 30_000, 30_001].map(|ms| profile.transport_ms(epoch(ms), TIMEOUT));
    assert_eq!(estimates, [None, Some(0.0), Some(10_000.0), None]);
}

fn invalid_duration() -> impl Strategy<Value = String> {
    prop_oneof![
        prop::sample::select(vec!["null", "true", "\"5\"", "{}", "[1]", "1e999", "-1e999", "600000.01"])
            .prop_map(String::from),
        (f64::MIN..-1e-9).prop_map(|ms| format!("{ms:e}")),
        (600_000.1..f64::MAX).prop_map(|ms| format!("{ms:e}")),
        (1..5000_usize).prop_map(|depth| "[".repeat(depth) + &"]".repeat(depth)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_invalid_duration_costs_only_itself(field in prop::sample::select(&Field::ALL[..]), value in invalid_duration()) {
        let (damaged, whole) = (read(&with(field.key(), &value)).unwrap(), read(QWEN).unwrap());
        prop_assert!(!damaged.is_complete());
        let expected: Vec<_> = whole.durations().filter(|&(other, _)| other != field).collect();
        prop_assert_eq!(damaged.durations().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn no_text_yields_an_attribute_out_of_range(at in 0..QWEN.len(), cut in 0..8_usize, insert in r#"[-0-9e.,:"{}\[\]\\]{0,6}|\PC{0,4}"#) {
        let text = format!("{}{insert}{}", &QWEN[..at], &QWEN[(at + cut).min(QWEN.len())..]);
        for (_, value) in read(&text).iter().flat_map(|profile| profile.span_attributes(epoch(1_798_714_808_565), TIMEOUT)) {
            if let AttributeValue::Milliseconds(ms) = value {
                prop_assert!((0.0..=600_000.0).contains(&ms));
            }
        }
    }
}
