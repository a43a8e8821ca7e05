//! A provider file: how to reach a real model.

use std::path::Path;

use firstout_results::{EXPECTED_ANSWER, NetworkKind, Protocol, RealProvider, Text};
use hyper::Uri;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::disclosure::quote;
use crate::{BenchError, ResolvedTarget};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProviderFile {
    base_url: String,
    model: String,
    key_variable: String,
    prompt: Option<String>,
    expect: Option<String>,
    #[serde(default)]
    pass_env: Vec<String>,
}

/// Holds the key, so it can be neither printed nor stored.
#[derive(Clone)]
pub struct RealAccess {
    pub(crate) provider: RealProvider,
    pub(crate) key: String,
    pub(crate) prompt: String,
    /// Text that the answer must hold, in any case. An agent may report a failed call as an ordinary answer.
    expect: String,
    /// Inherited variables, such as a proxy.
    pub(crate) passed_env: Vec<(String, String)>,
}

impl RealAccess {
    pub(crate) const NETWORK: NetworkKind = NetworkKind::Host;

    pub fn read(path: &Path) -> Result<Self, BenchError> {
        let file: ProviderFile = firstout_targets::read_toml(path)?;
        let invalid = |reason: &str| BenchError::Plan(format!("{}: {reason}", path.display()));
        let base_url = file.base_url.trim().trim_end_matches('/');
        let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        if !base_url.parse().is_ok_and(is_web) || base_url.contains(['@', '?']) {
            return Err(invalid("`base_url` must be an http or https address with no login and no query"));
        }
        // The name is not repeated, in case the key itself was pasted there.
        let key = std::env::var(file.key_variable.trim()).ok().filter(|key| !key.is_empty());
        let key =
            key.ok_or_else(|| invalid("the variable that `key_variable` names is not set. Export the key in it"))?;
        let expect = file.expect.unwrap_or_else(|| EXPECTED_ANSWER.into());
        let settings = serde_json::json!([base_url, file.model, file.key_variable]).to_string();
        Ok(Self {
            provider: RealProvider {
                base_url: Text::private(base_url),
                model: quote(&file.model),
                // It is the name of a variable that is set, and so not the key pasted by mistake.
                key_variable: Text::harmless(&file.key_variable),
                sha256: Some(hex::encode(Sha256::digest(settings))),
            },
            key,
            prompt: file.prompt.unwrap_or_else(|| format!("Reply with these words and nothing else: {expect}")),
            expect,
            passed_env: file
                .pass_env
                .into_iter()
                .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
                .collect(),
        })
    }

    /// The key may travel in the environment only: a file would outlive a crash, and arguments are public.
    pub(crate) fn check(target: &ResolvedTarget) -> Result<(), BenchError> {
        let settings = &target.settings;
        let exposed = settings.files.values().chain(&settings.command).any(|template| template.uses("api_key"));
        if settings.uses("provider_url") && settings.uses("api_key") && !exposed {
            return Ok(());
        }
        Err(BenchError::Plan(format!(
            "{} cannot be pointed at a real Provider. It must use ${{provider_url}}, and ${{api_key}} under [env] only",
            target.variant.name
        )))
    }

    pub(crate) fn credentials(&self) -> impl Iterator<Item = String> {
        self.passed_env.iter().map(|(_, value)| value).chain([&self.key]).cloned()
    }

    pub(crate) fn adapt(&self, protocol: &Protocol) -> Protocol {
        Protocol {
            provider_delay_ms: None,
            provider_pace_ms: None,
            provider_connection: "the Provider's own".into(),
            prompt_shape: "the provider file's".into(),
            expected_answer: quote(&self.expect),
            real_provider: Some(self.provider.clone()),
            ..protocol.clone()
        }
    }
}
