//! Keeps keys, tokens and inherited values out of whatever is stored.

use std::path::Path;

use crate::{Settings, Template};

const MASK: &str = "[redacted]";
/// Shorter values, such as `1` or `true`, are no secrets, and masking them would shred the text.
const MIN_SECRET_BYTES: usize = 6;
/// From this length, an argument of letters and digits is taken for a key, whatever its flag is called.
const MIN_OPAQUE_BYTES: usize = 12;
const SECRET_WORDS: [&str; 8] = ["key", "token", "secret", "pass", "auth", "credential", "cookie", "bearer"];

/// Values to mask.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The values that a target gives to variables, and those of its arguments that look like credentials.
    pub fn of(settings: &Settings) -> Self {
        let mut secrets = Self::default();
        let servers = || settings.mcp_servers.values();
        for value in settings.env.values().chain(servers().flat_map(|server| server.env.values())) {
            // A path is what a reader needs to see in a stack trace.
            let literal = value.as_literal().filter(|value| !Path::new(value).exists());
            secrets.add(&literal.unwrap_or_default());
            secrets.add_parts(&value.to_string());
        }
        for command in servers().map(|server| &server.command).chain([&settings.command]) {
            let words: Vec<_> = command.iter().map(Template::to_string).collect();
            secrets.add_arguments(&words);
            // One word may be a whole command, as after `sh -c`.
            for word in &words {
                let inner: Vec<_> = word.split_whitespace().map(|part| part.trim_matches(['"', '\'']).into()).collect();
                secrets.add_arguments(&[&[String::new()], &inner[..]].concat());
            }
        }
        secrets
    }

    pub fn add(&mut self, value: &str) {
        if value.len() >= MIN_SECRET_BYTES {
            self.0.push(value.into());
        }
    }

    /// The first word is the program.
    fn add_arguments(&mut self, words: &[String]) {
        for [previous, word] in words.array_windows() {
            if previous.starts_with('-') && !word.starts_with('-') {
                self.add_named(previous, word);
            }
            self.add_parts(word);
        }
    }

    fn add_named(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let is_count = name.ends_with("tokens") && value.parse::<u32>().is_ok();
        let is_choice = ["type", "method"].iter().any(|word| name.ends_with(word));
        if !is_count && !is_choice && !value.starts_with("${") && SECRET_WORDS.iter().any(|word| name.contains(word)) {
            self.add(value);
        }
    }

    /// Looks inside a `--flag=value`, a header or a URL.
    fn add_parts(&mut self, word: &str) {
        if let Some((name, value)) = word.split_once(['=', ':']).filter(|(name, _)| !name.contains([' ', '"'])) {
            self.add_named(name, value.trim());
        }
        if word.contains([' ', '"']) {
            return;
        }
        let address = word.split_once("://").map_or("", |(_, address)| address);
        self.add(address.rsplit_once('@').unwrap_or_default().0);
        for parameter in address.split(['?', '&']).skip(1) {
            self.add(parameter.split_once('=').unwrap_or_default().1);
        }
        let is_opaque = |part: &&str| {
            let mixed = part.contains(|letter: char| letter.is_ascii_digit()) && part.contains(char::is_alphabetic);
            mixed && part.len() >= MIN_OPAQUE_BYTES && !part.starts_with('-') && !part.contains('/')
        };
        for part in word.split('=').chain(address.split('/').skip(1)).filter(is_opaque) {
            self.add(part);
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
    fn variables_and_credential_like_arguments_are_secrets() {
        let settings = toml::from_str(
            r#"command = [
                 "agent", "--api-key", "first-1", "--token=second-2", "--auth", "--verbose", "-H", "Cookie: third-3",
                 "-k", "sk-0123456789", "https://me:fourth@example.com/mcp?a=fifth-5&b=${home}", "--mode", "ordinary",
                 "-c", "KEY=seventh exec agent --token 'eighth'", "--auth-type", "openai", "--max-tokens", "100000",
               ]
               env = { GITHUB_PAT = "sixth-6", USE_AUTH = "1", FOLDER = "/usr/bin" }"#,
        );
        let (hidden, shown) = (
            "first-1 second-2 third-3 sk-0123456789 me:fourth fifth-5 sixth-6 seventh eighth",
            "ordinary 1 --verbose /usr/bin openai 100000",
        );
        let masked = Secrets::of(&settings.unwrap()).mask(&format!("{hidden} {shown}"));
        assert_eq!(masked, "[redacted] ".repeat(9) + shown);
    }
}
