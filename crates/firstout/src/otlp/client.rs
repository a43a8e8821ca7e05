//! The HTTP client that reaches the collector, with its headers and certificates.

use std::error::Error;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::sync::Mutex;
use std::time::Duration;

use firstout_agent::{client_for, root_cause};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Identity, Url};

use super::settings::{self, Variable, exporter_variable};

/// A system's whole bundle of authorities is about a quarter of a mebibyte.
const MAX_PEM_BYTES: usize = 16 << 20;

/// The exporter by itself takes an empty `TRACES_HEADERS` for "no headers", and calls every failure to connect a
/// "network error". This client sets the headers, and keeps the cause.
pub(super) struct CollectorClient {
    client: Client,
    headers: HeaderMap,
    last_failure: Mutex<Option<String>>,
}

impl CollectorClient {
    pub(super) fn new(url: &Url, timeout: Duration) -> Result<Self, String> {
        let mut builder = ClientBuilder::from(client_for(url)).timeout(timeout);
        if url.scheme() == "https" {
            if let Some(file) = exporter_variable("CERTIFICATE") {
                builder = builder.tls_certs_only(authorities(&file)?);
            }
            if let Some(identity) = identity()? {
                builder = builder.identity(identity);
            }
        }
        let client = builder.build().map_err(|error| format!("cannot set up TLS: {}", root_cause(error)))?;
        Ok(Self { client, headers: settings::headers(), last_failure: Mutex::default() })
    }

    /// Why the latest request got no response, if it got none.
    pub(super) fn last_failure(&self) -> Option<String> {
        self.last_failure.lock().unwrap().clone()
    }
}

#[async_trait::async_trait]
impl HttpClient for CollectorClient {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        request.headers_mut().extend(self.headers.clone());
        let sent = self.client.send_bytes(request).await;
        let (outcome, failure) = match sent.map_err(<dyn Error + Send + Sync>::downcast) {
            Ok(response) => (Ok(response), None),
            Err(Ok(error)) => (Err("no response".into()), Some(root_cause(*error))),
            Err(Err(other)) => (Err(other), None),
        };
        *self.last_failure.lock().unwrap() = failure;
        outcome
    }
}

/// Shows no field, since the headers hold credentials.
impl fmt::Debug for CollectorClient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CollectorClient").finish_non_exhaustive()
    }
}

fn authorities(file: &Variable) -> Result<Vec<Certificate>, String> {
    let found = Certificate::from_pem_bundle(&read_pem(file)?).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("the file in {} holds no PEM certificate", file.name))
}

fn identity() -> Result<Option<Identity>, String> {
    let (chain, key) = match (exporter_variable("CLIENT_CERTIFICATE"), exporter_variable("CLIENT_KEY")) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain, key),
        (Some(chain), None) => return Err(format!("{} needs OTEL_EXPORTER_OTLP_CLIENT_KEY too", chain.name)),
        (None, Some(key)) => return Err(format!("{} needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too", key.name)),
    };
    // Both variables may name one file that holds both, whose certificates must not be sent twice.
    let pem =
        if chain.value == key.value { read_pem(&chain)? } else { [read_pem(&chain)?, read_pem(&key)?].join(&b'\n') };
    Identity::from_pem(&pem).map(Some).map_err(|_| {
        format!("the files in {} and {} are not a certificate and an unencrypted key, in PEM", chain.name, key.name)
    })
}

/// The error leaves out the path, because people put the key itself in the variable by mistake.
fn read_pem(Variable { name, value: path }: &Variable) -> Result<Vec<u8>, String> {
    let mut pem = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_PEM_BYTES as u64 + 1).read_to_end(&mut pem));
    if read.map_err(|error| format!("cannot read the file in {name}: {error}"))? > MAX_PEM_BYTES {
        return Err(format!("the file in {name} is larger than the limit of {} MiB", MAX_PEM_BYTES >> 20));
    }
    Ok(pem)
}
