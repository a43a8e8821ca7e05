//! Proves that a value can be no secret: it is public already, or of a form that leaves no room for one.

use crate::PRESETS;

/// The words that names of models start with.
const MODEL_FAMILIES: [&str; 22] = [
    "anthropic",
    "auto",
    "claude",
    "codestral",
    "deepseek",
    "devstral",
    "gemini",
    "gemma",
    "glm",
    "google",
    "gpt",
    "grok",
    "haiku",
    "kimi",
    "llama",
    "minimax",
    "mistral",
    "o",
    "openai",
    "opus",
    "qwen",
    "sonnet",
];
/// The other words in them.
const MODEL_WORDS: [&str; 26] = [
    "air", "astra", "chat", "code", "coder", "codex", "exp", "fast", "flash", "instruct", "k", "large", "latest",
    "lite", "luna", "max", "medium", "mini", "nano", "plus", "preview", "pro", "small", "sol", "terra", "turbo",
];
const MAX_MODEL_PARTS: usize = 7;

pub fn is_harmless(value: &str) -> bool {
    PRESETS.iter().any(|preset| preset.text.contains(value)) || is_version(value) || is_model_name(value)
}

fn is_number(part: &str, most_digits: usize) -> bool {
    (1..=most_digits).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_version(value: &str) -> bool {
    let parts: Vec<_> = value.strip_prefix('v').unwrap_or(value).splitn(4, '.').collect();
    (2..=3).contains(&parts.len()) && parts.iter().all(|part| is_number(part, 4))
}

/// Such as `gemini-2.5-flash`, `qwen3-coder-480b` or `claude-sonnet-4-5-20250929`.
fn is_model_name(value: &str) -> bool {
    let is_word_of = |words: &[&str], part: &str| {
        let word = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
        words.contains(&word) && part.len() - word.len() <= 1
    };
    let is_known = |part: &&str| {
        let is_date = part.len() == 8 && part.starts_with("20") && is_number(part, 8);
        let is_size = part.strip_suffix(['b', 'o']).is_some_and(|number| is_number(number, 3));
        is_word_of(&MODEL_FAMILIES, part) || is_word_of(&MODEL_WORDS, part) || is_number(part, 2) || is_date || is_size
    };
    let parts: Vec<_> = value.splitn(MAX_MODEL_PARTS, ['-', '.', '/']).collect();
    is_word_of(&MODEL_FAMILIES, parts[0]) && parts.iter().all(is_known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn public_words_versions_and_model_names_are_harmless() {
        for value in ["--acp", "${token}", "v22.1.0", "gemini-2.5-flash", "openai/gpt-4o", "claude-sonnet-4-5-20250929"]
        {
            assert!(is_harmless(value), "{value}");
        }
        for value in [
            "hunter2",
            "sk-9fA3kQ7z",
            "gemini-9fA3kQ7z",
            "gpt-48213",
            "10.1.2.3",
            "482913",
            "--acp=x",
            "o-1-2-3-4-5-6-7",
        ] {
            assert!(!is_harmless(value), "{value}");
        }
    }
}
