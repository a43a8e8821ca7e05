//! Keeps keys, tokens and inherited values out of whatever is stored.

use crate::{Settings, Template};

const MASK: &str = "[redacted]";
/// Shorter values, such as `1` or `true`, are no secrets, and masking them would shred the text.
const MIN_SECRET_BYTES: usize = 6;
const SECRET_WORDS: [&str; 8] = ["key", "token", "secret", "pass", "auth", "credential", "cookie", "bearer"];

/// Values to mask.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The values that a target gives to variables and flags with names like `API_KEY` or `--token`.
    pub fn of(settings: &Settings) -> Self {
        let mut secrets = Self::default();
        let servers = || settings.mcp_servers.values();
        for (name, value) in settings.env.iter().chain(servers().flat_map(|server| &server.env)) {
            secrets.add_named(name, &value.as_literal().unwrap_or_default());
        }
        for command in servers().map(|server| &server.command).chain([&settings.command]) {
            let words: Vec<_> = command.iter().map(Template::as_literal).map(Option::unwrap_or_default).collect();
            for (position, word) in words.iter().enumerate().skip(1) {
                let previous = &words[position - 1];
                let flag = if previous.starts_with('-') && !word.starts_with('-') { previous.as_str() } else { "" };
                secrets.add_named(flag, word);
                if let Some((name, value)) = word.split_once(['=', ':']).filter(|(name, _)| !name.contains(' ')) {
                    secrets.add_named(name, value.trim());
                }
            }
        }
        secrets
    }

    pub fn add(&mut self, value: &str) {
        if value.len() >= MIN_SECRET_BYTES {
            self.0.push(value.into());
        }
    }

    fn add_named(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let has_login = value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
        if has_login || SECRET_WORDS.iter().any(|word| name.contains(word)) {
            self.add(value);
        }
    }

    /// How many bytes before a tail [`Secrets::mask_tail`] must see to know a secret that its cut splits.
    pub fn longest(&self) -> usize {
        self.0.iter().map(String::len).max().unwrap_or(0)
    }

    pub fn mask(&self, text: &str) -> String {
        self.mask_tail(text.as_bytes(), text.len())
    }

    /// The last `length` bytes as text, with every secret that reaches into them masked.
    pub fn mask_tail(&self, bytes: &[u8], length: usize) -> String {
        let text = String::from_utf8_lossy(bytes);
        let mut hidden = vec![false; text.len()];
        for secret in &self.0 {
            for (at, _) in text.match_indices(secret) {
                hidden[at..at + secret.len()].fill(true);
            }
        }
        let start = text.len().saturating_sub(length);
        let mut masked = String::new();
        let mut was_hidden = false;
        for (at, letter) in text.char_indices().filter(|(at, _)| *at >= start) {
            if !hidden[at] {
                masked.push(letter);
            } else if !was_hidden {
                masked.push_str(MASK);
            }
            was_hidden = hidden[at];
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_split_by_the_cut_stays_hidden() {
        let mut secrets = Secrets::default();
        secrets.add("sk-123456");
        assert_eq!(secrets.mask_tail("key sk-123456 é".as_bytes(), 7), "[redacted] é");
    }

    #[test]
    fn secrets_are_found_by_the_name_of_their_variable_or_flag() {
        let settings = toml::from_str(
            r#"command = ["agent", "--api-key", "first-1", "--token=second-2", "--auth", "--verbose", "-H", "Cookie: third-3"]
               env = { GH_TOKEN = "fourth-4", DB = "pg://me:fifth@db", MODE = "ordinary", USE_AUTH = "1" }"#,
        );
        let text = "first-1 second-2 third-3 fourth-4 pg://me:fifth@db ordinary 1 --verbose";
        assert_eq!(
            Secrets::of(&settings.unwrap()).mask(text),
            format!("{}ordinary 1 --verbose", "[redacted] ".repeat(5))
        );
    }
}
