//! Decides which words of a target's, or of the user's, a shared file may hold.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use firstout_report::Audience;
use firstout_results::{EXPECTED_ANSWER, Text, text};
use firstout_targets::{Template, is_harmless};

/// Methods, parts of the Providers' routes, ACP's stop reasons, the default model, and an option of `warm`.
const PROTOCOL_WORDS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS \
    api v1 v1alpha v1beta chat completions responses messages models embeddings hello count_tokens input_tokens \
    countTokens generateContent streamGenerateContent \
    end_turn max_tokens max_turn_requests refusal cancelled fake-model --watch";

/// Who will read this process's output and its log. A CI job's output is often public, and jobs upload whole folders.
/// Azure Pipelines is the one large service that does not set `CI`.
pub fn audience() -> Audience {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if ["CI", "TF_BUILD"].into_iter().any(is_set) { Audience::Anyone } else { Audience::Owner }
}

/// `value`, private unless it is proved harmless.
pub(crate) fn quote(value: &str) -> Text {
    let is_ours = EXPECTED_ANSWER.contains(value) || PROTOCOL_WORDS.split(' ').any(|word| word == value);
    if is_ours || is_harmless(value) { Text::harmless(value) } else { Text::private(value) }
}

pub(crate) fn quote_bytes(bytes: &[u8]) -> Text {
    quote(&String::from_utf8_lossy(bytes))
}

/// A request's path, part by part.
pub(crate) fn quote_route(path: &str) -> Text {
    const MAX_PARTS: usize = 8;
    let segment = |segment: &str| Text::join(segment.splitn(2, ':').map(quote), ":");
    Text::join(path.splitn(MAX_PARTS, '/').map(segment), "/")
}

/// The numbers of a version stay when its suffix cannot.
pub(crate) fn quote_version(version: &str) -> Text {
    version
        .split_once('-')
        .map_or_else(|| quote(version), |(numbers, rest)| text!("{}-{}", quote(numbers), quote(rest)))
}

/// A word of a command, or a variable's value. The path of a program is harmless, as is that of `entry`, its script.
pub(crate) fn quote_word(word: &Template, entry: &str) -> Text {
    let word = word.as_literal().unwrap_or_else(|| word.to_string());
    let path = Path::new(&word);
    let is_program = path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if path.is_absolute() && (is_program || word == entry) { Text::harmless(word) } else { quote(&word) }
}
