//! Which endpoint to ask, from the environment.

use reqwest::Url;
use reqwest::header::HeaderValue;

const OPENAI_URL: &str = "https://api.openai.com/v1";
const COMPLETIONS_PATH: &str = "/chat/completions";

#[derive(Default)]
pub(crate) struct ProviderSettings {
    pub(crate) base_url: Option<String>,
    pub(crate) api_key: Option<String>,
    pub(crate) model: Option<String>,
}

impl ProviderSettings {
    pub(crate) fn from_env() -> Self {
        // A value sourced from a file with CRLF line ends keeps its carriage return.
        let read =
            |name| Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty());
        Self { base_url: read("OPENAI_BASE_URL"), api_key: read("OPENAI_API_KEY"), model: read("OPENAI_MODEL") }
    }
}

/// Settings that have been checked. Local servers need neither a key nor a model.
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) api_key: Option<String>,
    pub(crate) model: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SettingsError {
    #[error(
        "No model is configured. Set OPENAI_API_KEY and OPENAI_MODEL for OpenAI, or OPENAI_BASE_URL for another \
         endpoint, such as http://127.0.0.1:8080/v1."
    )]
    Missing,
    #[error("OPENAI_BASE_URL is not an http:// or https:// URL.")]
    Url,
    #[error("OPENAI_API_KEY holds a character that an HTTP header cannot carry.")]
    Key,
}

impl Endpoint {
    pub(crate) fn new(ProviderSettings { base_url, api_key, model }: ProviderSettings) -> Result<Self, SettingsError> {
        if base_url.is_none() && (api_key.is_none() || model.is_none()) {
            return Err(SettingsError::Missing);
        }
        if api_key.as_deref().is_some_and(|key| HeaderValue::from_str(key).is_err()) {
            return Err(SettingsError::Key);
        }
        let url = Url::parse(base_url.as_deref().unwrap_or(OPENAI_URL)).ok();
        let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(SettingsError::Url)?;
        // People also paste the whole address.
        let base = url.path().trim_end_matches('/').trim_end_matches(COMPLETIONS_PATH);
        url.set_path(&format!("{base}{COMPLETIONS_PATH}"));
        Ok(Self { url, api_key, model })
    }

    /// The address for messages, without the parts of a URL that may hold credentials.
    pub(crate) fn address(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(base_url: &str) -> Result<Endpoint, SettingsError> {
        Endpoint::new(ProviderSettings { base_url: Some(base_url.into()), ..ProviderSettings::default() })
    }

    #[test]
    fn the_path_is_appended_and_credentials_are_not_shown() {
        let endpoint = at("https://me:secret@host.test/v1/?key=secret").unwrap();
        assert_eq!(endpoint.url.as_str(), "https://me:secret@host.test/v1/chat/completions?key=secret");
        assert_eq!(endpoint.address(), "https://host.test/v1/chat/completions");
    }

    #[test]
    fn the_path_is_not_appended_twice() {
        assert_eq!(at("http://host.test/v1/chat/completions/").unwrap().url.path(), "/v1/chat/completions");
    }

    #[test]
    fn unusable_settings_are_named() {
        assert_eq!(Endpoint::new(ProviderSettings::default()).err(), Some(SettingsError::Missing));
        assert_eq!(at("localhost:8080/v1").err(), Some(SettingsError::Url));
        let settings = ProviderSettings { base_url: None, api_key: Some("a\nb".into()), model: Some("m".into()) };
        assert_eq!(Endpoint::new(settings).err(), Some(SettingsError::Key));
    }
}
