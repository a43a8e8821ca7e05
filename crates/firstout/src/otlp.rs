//! Exports the `channel.initialize` span over OTLP/HTTP, where the standard variables ask for it.

use std::error::Error;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use firstout_profile::{AttributeValue, Profile, SPAN_NAME};
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SpanData, SpanEvents, SpanExporter, SpanLinks};

/// OpenTelemetry's own default, for an unset `OTEL_EXPORTER_OTLP_TIMEOUT`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type ExportError = Box<dyn Error + Send + Sync>;

/// One `initialize` exchange with an agent, from its spawn to its response or failure.
pub(crate) struct InitializeSpan {
    pub(crate) start: SystemTime,
    pub(crate) end: SystemTime,
    pub(crate) profile: Option<Profile>,
    /// The deadline that `initialize` had, which bounds the transport estimate.
    pub(crate) timeout: Duration,
    /// Why it failed, if it did. This leaves the machine, so it holds none of the agent's output.
    pub(crate) error: Option<String>,
    /// Attributes besides the profile's.
    pub(crate) labels: Vec<(&'static str, String)>,
}

/// Whether the environment names a collector and has not turned traces off.
pub(crate) fn is_configured() -> bool {
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let chosen = variable("OTEL_TRACES_EXPORTER")
        .is_none_or(|names| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    setting("ENDPOINT").is_some() && chosen && !disabled
}

/// Sends the span if a collector is configured, and blocks until it has answered or the export timeout has passed.
/// An error is for a warning only.
pub(crate) fn export(span: InitializeSpan) -> Result<(), ExportError> {
    if !is_configured() {
        return Ok(());
    }
    let timeout = setting("TIMEOUT").and_then(|ms| ms.parse().ok()).filter(|&ms| ms > 0);
    let timeout = timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    // Its own thread keeps the blocking client out of the caller's runtime, and bounds retries and name lookups too.
    let (done, outcome) = mpsc::channel();
    std::thread::Builder::new().spawn(move || done.send(send(span, timeout)))?;
    outcome.recv_timeout(timeout).map_err(|_| format!("the collector did not answer within {timeout:?}"))?
}

fn send(span: InitializeSpan, timeout: Duration) -> Result<(), ExportError> {
    let protocol = match setting("PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => return Err(format!("the protocol {other:?} is not http/protobuf or http/json").into()),
    };
    let endpoint = setting("ENDPOINT").unwrap_or_default();
    let endpoint = endpoint.parse().map_err(|error| format!("the endpoint is not a URL: {error}"))?;
    let mut client = reqwest::blocking::ClientBuilder::from(firstout_agent::client_for(&endpoint)).timeout(timeout);
    if let Some(path) = setting("CERTIFICATE") {
        let pem = std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
    }
    let mut exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(protocol)
        .with_timeout(timeout)
        .with_http_client(client.build()?)
        .build()?;
    exporter.set_resource(&resource());
    Ok(futures_executor::block_on(exporter.export(vec![span.into()]))?)
}

fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&"service.name".into());
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return detected;
    }
    Resource::builder().with_service_name("firstout").build()
}

impl From<InitializeSpan> for SpanData {
    fn from(span: InitializeSpan) -> Self {
        let measured = span.profile.iter().flat_map(|profile| profile.span_attributes(span.end, span.timeout));
        let measured = measured.map(|(name, value)| match value {
            AttributeValue::Bool(flag) => KeyValue::new(name, flag),
            AttributeValue::Integer(number) => KeyValue::new(name, number),
            AttributeValue::Milliseconds(ms) => KeyValue::new(name, ms),
        });
        let labels = span.labels.into_iter().map(|(name, value)| KeyValue::new(name, value));
        let ids = RandomIdGenerator::default();
        Self {
            span_context: SpanContext::new(
                ids.new_trace_id(),
                ids.new_span_id(),
                TraceFlags::SAMPLED,
                false,
                TraceState::NONE,
            ),
            parent_span_id: SpanId::INVALID,
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: SPAN_NAME.into(),
            start_time: span.start,
            end_time: span.end,
            attributes: labels.chain(measured).collect(),
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links: SpanLinks::default(),
            status: span.error.map_or(Status::Ok, Status::error),
            instrumentation_scope: InstrumentationScope::builder("firstout")
                .with_version(env!("CARGO_PKG_VERSION"))
                .build(),
        }
    }
}

/// An exporter setting; the variable for traces wins over the general one.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
