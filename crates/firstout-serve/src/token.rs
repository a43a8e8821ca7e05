//! The bearer token, and the places it must not reach.

use std::ffi::OsStr;
use std::fmt;

use subtle::ConstantTimeEq;

/// A shorter token occurs by chance inside paths and messages, so only exact matches count as a leak.
const DISTINCTIVE_LENGTH: usize = 8;

#[derive(Clone)]
pub struct Token(String);

#[derive(Debug, thiserror::Error)]
#[error("the token must be 1 to {} printable ASCII characters", Token::MAX_BYTES)]
pub struct InvalidToken;

impl Token {
    pub const MAX_BYTES: usize = 4096;

    /// Ignores what a file adds around a token: a byte order mark and line ends.
    pub fn new(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim_start_matches('\u{FEFF}').trim();
        let printable = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        if printable && (1..=Self::MAX_BYTES).contains(&text.len()) { Ok(Self(text.into())) } else { Err(InvalidToken) }
    }

    /// 256 bits from the operating system's generator.
    pub fn generate() -> Self {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the system has random bytes");
        Self(hex::encode(bytes))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether a variable's value would give the token away.
    pub fn is_in(&self, value: &OsStr) -> bool {
        let value = value.to_string_lossy();
        if self.0.len() < DISTINCTIVE_LENGTH { value.trim() == self.0 } else { value.contains(&self.0) }
    }

    pub(crate) fn redact(&self, text: String) -> String {
        if self.0.len() < DISTINCTIVE_LENGTH { text } else { text.replace(&self.0, "[token]") }
    }

    /// Cut the text after this, not before: a cut could leave half a token.
    pub(crate) fn redact_bytes(&self, bytes: &[u8]) -> String {
        self.redact(String::from_utf8_lossy(bytes).into_owned())
    }

    /// The time taken tells at most the token's length.
    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[token]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_saved_in_a_file_is_the_same_token() {
        assert!(Token::new("\u{FEFF}secret\r\n").unwrap().matches(b"secret"));
        assert!(Token::new(" \n").is_err());
        assert!(Token::new("a\nb").is_err());
    }

    #[test]
    fn a_short_token_does_not_take_the_path_with_it() {
        let (short, long) = (Token::new("bin").unwrap(), Token::new("long-secret").unwrap());
        assert!(short.is_in("bin".as_ref()) && !short.is_in("/usr/bin".as_ref()));
        assert!(long.is_in("Bearer long-secret".as_ref()));
    }
}
