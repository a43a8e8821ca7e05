//! The standard OpenTelemetry variables, read as its specification says: an empty one is unset, and one that cannot be
//! understood is ignored with a warning. Messages name a variable and never its value, which may be a credential.

use std::time::Duration;

use opentelemetry_otlp::Protocol;
use opentelemetry_sdk::trace::Sampler;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::console;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// What the specification suggests for a timeout of 0, which means none.
const INDEFINITE: Duration = Duration::from_millis(i32::MAX as u64);

/// A variable that is set and not empty.
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: String,
}

impl Variable {
    fn read(name: &str) -> Option<Self> {
        let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then(|| Self { name: name.into(), value })
    }

    /// What `parse` makes of the value, with a warning if that is nothing.
    fn parsed<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(&self.value);
        if parsed.is_none() {
            warn_ignored(&self.name, expected);
        }
        parsed
    }
}

/// The variables of an exporter's setting that are set: the one for traces, then the general one.
fn exporter_variables(setting: &str) -> impl Iterator<Item = Variable> {
    ["TRACES_", ""]
        .into_iter()
        .filter_map(move |signal| Variable::read(&format!("OTEL_EXPORTER_OTLP_{signal}{setting}")))
}

pub(super) fn exporter_variable(setting: &str) -> Option<Variable> {
    exporter_variables(setting).next()
}

/// Whether traces are meant for OTLP, and not turned off.
pub(super) fn is_enabled() -> bool {
    let disabled = Variable::read("OTEL_SDK_DISABLED").is_some_and(|flag| flag.value.eq_ignore_ascii_case("true"));
    let chosen = Variable::read("OTEL_TRACES_EXPORTER")
        .is_none_or(|names| names.value.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    chosen && !disabled
}

/// The sampler for a span without a parent, which a `parentbased_` one leaves to its root sampler.
pub(super) fn sampler() -> Sampler {
    let ratio = || {
        let parse = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        Variable::read("OTEL_TRACES_SAMPLER_ARG")?.parsed("a number from 0 to 1", parse)
    };
    let parse = |name: &str| match name.to_lowercase().trim_start_matches("parentbased_") {
        "always_on" => Some(Sampler::AlwaysOn),
        "always_off" => Some(Sampler::AlwaysOff),
        "traceidratio" => Some(Sampler::TraceIdRatioBased(ratio().unwrap_or(1.0))),
        _ => None,
    };
    let expected = "always_on, always_off or traceidratio, with or without parentbased_";
    Variable::read("OTEL_TRACES_SAMPLER").and_then(|name| name.parsed(expected, parse)).unwrap_or(Sampler::AlwaysOn)
}

pub(super) fn timeout() -> Duration {
    match exporter_variables("TIMEOUT").find_map(|ms| ms.parsed("whole milliseconds", |text| text.parse().ok())) {
        None => DEFAULT_TIMEOUT,
        Some(0) => INDEFINITE,
        Some(ms) => Duration::from_millis(ms).min(INDEFINITE),
    }
}

/// Another protocol is an error, because its collector would not understand the default.
pub(super) fn protocol() -> Result<Protocol, String> {
    let Some(Variable { name, value }) = exporter_variable("PROTOCOL") else { return Ok(Protocol::HttpBinary) };
    match value.to_lowercase().as_str() {
        "http/protobuf" => Ok(Protocol::HttpBinary),
        "http/json" => Ok(Protocol::HttpJson),
        _ => Err(format!("{name} is not http/protobuf or http/json")),
    }
}

/// The endpoint for traces as it is, or `v1/traces` below the general one.
pub(super) fn traces_url() -> Result<Url, String> {
    let Variable { name, value } = exporter_variable("ENDPOINT").ok_or("no endpoint is set")?;
    let url = Url::parse(&value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| format!("{name} is not an http:// or https:// URL"))?;
    if name == "OTEL_EXPORTER_OTLP_ENDPOINT" {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

pub(super) fn headers() -> HeaderMap {
    let mut headers = HeaderMap::new();
    let Some(list) = exporter_variable("HEADERS") else { return headers };
    for (position, entry) in (1..).zip(list.value.split(',')).filter(|(_, entry)| !entry.trim().is_empty()) {
        if header(entry).and_then(|(name, value)| headers.try_insert(name, value).ok()).is_none() {
            warn_ignored(&format!("entry {position} of {}", list.name), "a header as name=value");
        }
    }
    headers
}

fn header(entry: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = entry.split_once('=')?;
    let value: Vec<u8> = percent_decode_str(value.trim()).collect();
    Some((name.trim().parse().ok()?, value.try_into().ok()?))
}

fn warn_ignored(what: &str, expected: &str) {
    console::say(&format!("Warning: {what} is ignored, because it is not {expected}."));
}
