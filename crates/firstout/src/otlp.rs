//! Exports the `channel.initialize` span over OTLP/HTTP, where the standard variables ask for it.

mod client;
mod settings;

use std::error::Error;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use firstout_profile::{AttributeValue, Profile, SPAN_NAME};
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{
    IdGenerator, RandomIdGenerator, SamplingDecision, ShouldSample, SpanData, SpanEvents, SpanExporter, SpanLinks,
};

use self::client::CollectorClient;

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
    settings::exporter_variable("ENDPOINT").is_some() && settings::is_enabled()
}

/// Sends the span if a collector is configured and the sampler picks it, and blocks until the collector has answered or
/// the export timeout has passed. An error is for a warning only.
pub(crate) fn export(span: InitializeSpan) -> Result<(), ExportError> {
    let span = SpanData::from(span);
    if !is_configured() || !is_sampled(&span) {
        return Ok(());
    }
    let timeout = settings::timeout();
    // Its own thread keeps the blocking client out of the caller's runtime, and bounds retries and name lookups too.
    let (done, outcome) = mpsc::channel();
    std::thread::Builder::new().spawn(move || done.send(send(span, timeout)))?;
    outcome.recv_timeout(timeout).map_err(|_| format!("the collector did not answer within {timeout:?}"))?
}

fn is_sampled(span: &SpanData) -> bool {
    let trace = span.span_context.trace_id();
    let result = settings::sampler().should_sample(None, trace, &span.name, &span.span_kind, &span.attributes, &[]);
    result.decision == SamplingDecision::RecordAndSample
}

fn send(span: SpanData, timeout: Duration) -> Result<(), ExportError> {
    let (protocol, url) = (settings::protocol()?, settings::traces_url()?);
    let client = Arc::new(CollectorClient::new(&url, timeout)?);
    let mut exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_endpoint(url)
        .with_protocol(protocol)
        .with_timeout(timeout)
        .with_shared_http_client(client.clone())
        .build()
        // The exporter's own message quotes the URL, which may hold a password.
        .map_err(|_| "the endpoint is not a valid URL")?;
    exporter.set_resource(&resource());
    futures_executor::block_on(exporter.export(vec![span])).map_err(|error| match client.last_failure() {
        Some(cause) => format!("cannot reach the collector: {cause}").into(),
        None => error.into(),
    })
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
