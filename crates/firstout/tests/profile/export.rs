//! The `channel.initialize` span, decoded where it arrives.

mod tls;

use std::collections::BTreeMap;
use std::net::TcpListener;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use testkit::{MockProvider, ProviderReply, Script, Step};

use crate::lab::{Lab, Run, number};

const PREFIX: &str = "qwen-code.daemon.acp_startup.";

fn collector(status: u16) -> MockProvider {
    MockProvider::start(move |_| ProviderReply::Status(status, String::new()))
}

fn profile(lab: &Lab, target: &str, endpoint: &str, more: &[(&str, &str)]) -> Run {
    let mut command = lab.firstout(&format!("profile {target} --runs 1"));
    lab.start(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).envs(more.iter().copied())).finish()
}

fn only_span(collector: &MockProvider, content_type: &str) -> Span {
    let [request] = &collector.requests()[..] else { panic!("not one request") };
    assert_eq!((&*request.path, &*request.headers["content-type"]), ("/v1/traces", content_type));
    let export = match content_type {
        "application/json" => serde_json::from_slice(&request.bytes).unwrap(),
        _ => ExportTraceServiceRequest::decode(&request.bytes[..]).unwrap(),
    };
    let [span] = &export.resource_spans[0].scope_spans[0].spans[..] else { panic!("not one span") };
    assert_eq!(span.name, "channel.initialize");
    span.clone()
}

#[test]
fn the_span_carries_the_profile_in_either_encoding_and_avoids_the_proxy() {
    for (protocol, content_type) in [("", "application/x-protobuf"), ("http/json", "application/json")] {
        let (lab, proxy, collector) = (Lab::new(), collector(200), collector(200));
        let proxy_url = proxy.origin();
        let more = [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a"),
            ("http_proxy", &proxy_url),
        ];
        let run = profile(&lab, "builtin", &collector.origin(), &more).valid();
        let span = only_span(&collector, content_type);
        assert_eq!((&*collector.requests()[0].headers["x-team"], proxy.connections()), ("a", 0));

        let length_ms = (span.end_time_unix_nano - span.start_time_unix_nano) as f64 / 1e6;
        assert!((length_ms - number(&run.sample()["processToInitializeMs"])).abs() < 0.01);
        let attributes: BTreeMap<_, _> =
            span.attributes.into_iter().map(|pair| (pair.key, pair.value.unwrap().value.unwrap())).collect();
        let sent = number(&run.artifact["timeline"]["startupProfile"]["phases"]["argsParseMs"]);
        assert_eq!(attributes.len(), 24, "{attributes:?}");
        assert_eq!(attributes[&format!("{PREFIX}phase.args_parse_ms")], Any::DoubleValue(sent));
        assert_eq!(attributes[&format!("{PREFIX}profile.version")], Any::IntValue(1));
        assert_eq!(attributes[&format!("{PREFIX}profile.complete")], Any::BoolValue(true));
    }
}

#[test]
fn a_failed_initialize_is_an_error_span_without_the_agents_words() {
    let (lab, collector) = (Lab::new(), collector(200));
    lab.target("agent", Script::new().at_start([Step::stderr("private"), Step::Exit(1)]));
    profile(&lab, "agent.toml", &collector.origin(), &[]).exited(3);
    let status = only_span(&collector, "application/x-protobuf").status.unwrap();
    assert_eq!((status.code(), &*status.message), (StatusCode::Error, "daemon_exited_before_listen"));
}

#[test]
fn a_dead_collector_changes_no_result() {
    let (lab, silent) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    for endpoint in [format!("http://{}", silent.local_addr().unwrap()), collector(500).origin(), "not a URL".into()] {
        let run = profile(&lab, "builtin", &endpoint, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "300")]);
        assert_eq!(run.valid().says(&["cannot export the startup span"]).outcome(), "measured");
    }
}

#[test]
fn the_standard_switches_turn_it_off() {
    let (lab, collector) = (Lab::new(), collector(200));
    for switch in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")] {
        profile(&lab, "builtin", &collector.origin(), &[switch]).valid();
    }
    assert_eq!(collector.connections(), 0);
}

#[test]
fn a_variable_for_traces_wins_unless_it_is_empty() {
    let (lab, collector) = (Lab::new(), collector(200));
    let general = ("OTEL_EXPORTER_OTLP_HEADERS", "authorization = Basic%20YQ==, x-team=100%2525,");
    let empty = ["HEADERS", "ENDPOINT", "PROTOCOL", "TIMEOUT", "COMPRESSION"];
    let empty = empty.map(|setting| format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"));
    let mut more = vec![general, ("OTEL_TRACES_SAMPLER", ""), ("OTEL_TRACES_EXPORTER", "")];
    more.extend(empty.iter().map(|name| (name.as_str(), "")));
    assert!(!profile(&lab, "builtin", &collector.origin(), &more).valid().stderr.contains("OTEL_"));

    let own_url = format!("{}/own", collector.origin());
    let own = [("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-team=b"), ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &own_url)];
    profile(&lab, "builtin", &collector.origin(), &[general, own[0], own[1]]).valid();

    let [first, second] = &collector.requests()[..] else { panic!("not two requests") };
    assert_eq!((&*first.path, &*second.path), ("/v1/traces", "/own"));
    assert_eq!((&*first.headers["authorization"], &*first.headers["x-team"]), ("Basic YQ==", "100%25"));
    assert_eq!((second.headers.get("authorization"), &*second.headers["x-team"]), (None, "b"));
}

#[test]
fn the_sampler_decides_whether_the_span_is_sent() {
    let lab = Lab::new();
    for (sampler, argument, sent, ignored) in [
        ("always_off", "1", 0, None),
        ("ParentBased_Always_Off", "", 0, None),
        ("traceidratio", "0", 0, None),
        ("parentbased_traceidratio", "1e-15", 0, None),
        ("parentbased_always_on", "0", 1, None),
        ("traceidratio", "", 1, None),
        ("traceidratio", "-1", 1, Some("OTEL_TRACES_SAMPLER_ARG")),
        ("xray", "0", 1, Some("OTEL_TRACES_SAMPLER")),
    ] {
        let collector = collector(200);
        let more = [("OTEL_TRACES_SAMPLER", sampler), ("OTEL_TRACES_SAMPLER_ARG", argument)];
        let run = profile(&lab, "builtin", &collector.origin(), &more).valid();
        let warned = run.stderr.split_once(" is ignored").and_then(|(before, _)| before.rsplit(' ').next());
        assert_eq!((collector.connections(), warned), (sent, ignored), "{sampler} {argument}");
    }
}

#[test]
fn no_message_shows_a_header_or_a_password() {
    let lab = Lab::new();
    let echo = MockProvider::start(|request| ProviderReply::Status(401, format!("{:?}", request.headers)));
    let headers = [("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hunter2,Authorization: hunter2,x-other=hunter2%0A")];
    let with_password = echo.origin().replace("//", "//me:hunter2@");
    let refused = profile(&lab, "builtin", &with_password, &headers);
    let refused = refused.valid().says(&["401", "entry 2 of OTEL_EXPORTER_OTLP_HEADERS", "entry 3 of"]);
    assert_eq!(echo.requests()[0].headers["x-key"], "hunter2");
    let unusable = profile(&lab, "builtin", &with_password.replace("http:", "ftp:"), &headers);
    for run in [refused, unusable.valid().says(&["OTEL_EXPORTER_OTLP_ENDPOINT is not"])] {
        assert!(!run.said().contains("hunter2"), "{}", run.said());
    }
}
