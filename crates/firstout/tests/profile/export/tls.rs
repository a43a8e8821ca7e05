//! The export to a collector that has a private authority and demands a client certificate.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use testkit::http::Request;

use super::profile;
use crate::lab::{Lab, Run};

const TRUSTED: (&str, &str) = ("CERTIFICATE", "authority.pem");
const CHAIN: (&str, &str) = ("CLIENT_CERTIFICATE", "client.pem");
const KEY: (&str, &str) = ("CLIENT_KEY", "client.key");

struct TlsCollector {
    lab: Lab,
    url: String,
    received: mpsc::Receiver<Request>,
    client_key: String,
}

impl TlsCollector {
    fn start() -> Self {
        let params = |name: &str| {
            let mut params = CertificateParams::new([name.to_owned()]).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let [authority, stranger] = ["authority", "stranger"].map(|name| {
            let mut params = params(name);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
        });
        let [(server, server_key), (client, client_key)] = ["127.0.0.1", "client"].map(|name| {
            let key = KeyPair::generate().unwrap();
            (params(name).signed_by(&key, &authority).unwrap(), key)
        });
        let (lab, client_key) = (Lab::new(), client_key.serialize_pem());
        lab.write("authority.pem", authority.pem());
        lab.write("stranger.pem", stranger.pem());
        lab.write("client.pem", client.pem().trim_end());
        lab.write("client.key", &client_key);
        lab.write("both.pem", client.pem() + &client_key);

        #[allow(deprecated, reason = "ring is the one provider that is built")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone()).build().unwrap();
        let config = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![server.into()], server_key.serialize_der().try_into().unwrap());
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (sender, received) = mpsc::channel();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                if serve(&mut socket, config.clone(), &sender).is_err() {
                    // Closing with unread bytes would reset the connection before the client has read the alert.
                    let _ = io::copy(&mut socket, &mut io::sink());
                }
            }
        });
        Self { lab, url, received, client_key }
    }

    /// `settings` are named without `OTEL_EXPORTER_OTLP_`.
    fn export_with(&self, settings: &[(&str, &str)]) -> Run {
        let names: Vec<_> = settings.iter().map(|(name, _)| format!("OTEL_EXPORTER_OTLP_{name}")).collect();
        let variables: Vec<_> = names.iter().zip(settings).map(|(name, (_, value))| (name.as_str(), *value)).collect();
        profile(&self.lab, "builtin", &self.url, &variables).valid()
    }
}

fn serve(socket: &mut TcpStream, config: Arc<ServerConfig>, received: &mpsc::Sender<Request>) -> io::Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(config).unwrap(), socket);
    received.send(Request::read(&mut BufReader::new(&mut stream))?).unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")?;
    stream.flush()
}

#[test]
fn the_client_certificate_comes_from_the_general_variables_or_those_for_traces() {
    let collector = TlsCollector::start();
    let empty = [("TRACES_CERTIFICATE", ""), ("TRACES_CLIENT_CERTIFICATE", ""), ("TRACES_CLIENT_KEY", "")];
    let wrong = [TRUSTED, CHAIN, KEY].map(|(name, _)| (name, "stranger.pem"));
    let for_traces = [
        ("TRACES_CERTIFICATE", TRUSTED.1),
        ("TRACES_CLIENT_CERTIFICATE", "both.pem"),
        ("TRACES_CLIENT_KEY", "both.pem"),
    ];
    for settings in [[[TRUSTED, CHAIN, KEY], empty], [wrong, for_traces]] {
        let run = collector.export_with(&settings.concat());
        assert!(!run.stderr.contains("cannot export"), "{}", run.stderr);
        assert_eq!(collector.received.try_recv().unwrap().path, "/v1/traces");
    }
}

#[test]
fn a_certificate_that_is_missing_or_wrong_is_named_and_no_key_is_shown() {
    let collector = TlsCollector::start();
    for (settings, cause) in [
        (&[TRUSTED][..], "CertificateRequired"),
        (&[(TRUSTED.0, "stranger.pem"), CHAIN, KEY], "UnknownIssuer"),
        (&[(TRUSTED.0, KEY.1)], "OTEL_EXPORTER_OTLP_CERTIFICATE holds no PEM certificate"),
        (&[TRUSTED, CHAIN], "needs OTEL_EXPORTER_OTLP_CLIENT_KEY too"),
        (&[TRUSTED, CHAIN, (KEY.0, "stranger.pem")], "an unencrypted key"),
        (&[TRUSTED, (CHAIN.0, "stranger.pem"), KEY], "KeyMismatch"),
        (&[TRUSTED, CHAIN, (KEY.0, &collector.client_key)], "cannot read the file in OTEL_EXPORTER_OTLP_CLIENT_KEY"),
    ] {
        let run = collector.export_with(settings).says(&["cannot export the startup span", cause]);
        assert!(!run.said().contains("PRIVATE KEY"));
    }
    assert!(collector.received.try_recv().is_err());
}
