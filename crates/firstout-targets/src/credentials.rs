//! Guesses which of a target's values are credentials, so that its owner's terminal and log need not show them.

use std::path::Path;

use serde_json::Value;

use crate::command_words::command_of;
use crate::is_harmless;

/// From this length, an argument of letters and digits is taken for a key, whatever its flag is called.
const MIN_OPAQUE_BYTES: usize = 12;
const SECRET_WORDS: [&str; 8] = ["key", "token", "secret", "pass", "auth", "credential", "cookie", "bearer"];
/// What agents call their tables of variables and of headers.
const TABLES_OF_VALUES: [&str; 4] = ["env", "environment", "headers", "http_headers"];

#[derive(Default)]
pub(crate) struct Found(pub(crate) Vec<String>);

/// Those of an agent's own settings, and the commands in them.
pub(crate) fn in_settings(settings: &Value) -> Vec<String> {
    let mut found = Found::default();
    found.add_setting("", "", settings);
    found.0
}

impl Found {
    fn add_setting(&mut self, table: &str, name: &str, value: &Value) {
        match value {
            Value::Object(entries) => {
                self.add_command(&command_of(value));
                entries.iter().for_each(|(inner, value)| self.add_setting(name, inner, value));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_setting(table, name, item)),
            Value::String(text) => {
                if TABLES_OF_VALUES.contains(&table) && !Path::new(text).exists() {
                    self.add(text);
                }
                self.add_named(name, text);
                if text.contains("://") {
                    self.add_parts(text);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn add_command(&mut self, words: &[String]) {
        self.add_arguments(words);
        // One word may be a whole command, as after `sh -c`.
        for word in words {
            let inner: Vec<_> = word.split_whitespace().map(|part| part.trim_matches(['"', '\'']).into()).collect();
            self.add_arguments(&[&[String::new()], &inner[..]].concat());
        }
    }

    pub(crate) fn add(&mut self, value: &str) {
        if !is_harmless(value) {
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

    pub(crate) fn add_named(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let is_count = name.ends_with("tokens") && value.parse::<u32>().is_ok();
        let is_choice = ["type", "method"].iter().any(|word| name.ends_with(word));
        if !is_count && !is_choice && !value.starts_with("${") && SECRET_WORDS.iter().any(|word| name.contains(word)) {
            self.add(value);
        }
    }

    /// Looks inside a `--flag=value`, a header or a URL.
    pub(crate) fn add_parts(&mut self, word: &str) {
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
}

#[cfg(test)]
mod tests {
    use crate::Settings;

    #[test]
    fn variables_and_credential_like_arguments_are_secrets() {
        let settings: Result<Settings, _> = toml::from_str(
            r#"command = [
                 "agent", "--api-key", "first-1", "--token=second-2", "--auth", "--verbose", "-H", "Cookie: third-3",
                 "-k", "sk-0123456789", "https://me:fourth@example.com/mcp?a=fifth-5&b=${home}", "--mode", "ordinary",
                 "-c", "KEY=seventh exec agent --token 'eighth'", "--auth-type", "openai", "--max-tokens", "100000",
                 "--model", "gemini-2.5-flash",
               ]
               env = { GITHUB_PAT = "sixth-6", USE_AUTH = "1", FOLDER = "/usr/bin" }
               remedies.lean = { price = "", env = { MY_TOKEN = "ninth-9", NODE_OPTIONS = "--jitless" } }"#,
        );
        let found = settings.unwrap().likely_credentials();
        let is_found = |value: &str| found.iter().any(|credential| credential == value);
        for value in
            "first-1 second-2 third-3 sk-0123456789 me:fourth fifth-5 sixth-6 seventh eighth ninth-9".split(' ')
        {
            assert!(is_found(value), "{value}");
        }
        for value in "ordinary 1 --verbose /usr/bin openai 100000 gemini-2.5-flash --jitless".split(' ') {
            assert!(!is_found(value), "{value}");
        }
    }
}
