//! Text that knows which of its parts may be shared.
//!
//! Results are posted in public, and no list of patterns finds every key. So whatever came from a target or from the
//! user is a [`Text`], which serializes and displays without its private parts. Only [`Text::whole`] has them.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What stands for a private part, and for a credential that is masked.
pub const REDACTED: &str = "[redacted]";
/// Of one private part. Reports show less, and cut it only after masking.
const MAX_PRIVATE_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Default)]
pub struct Text {
    shared: String,
    /// `None` if no part is private.
    whole: Option<String>,
}

/// Like `format!` with plain `{}` only. Each argument is a [`Text`], a literal or a number, so that no string gets
/// into a shared message by accident.
#[macro_export]
macro_rules! text {
    ($template:literal $(, $part:expr)* $(,)?) => {
        $crate::Text::fill($template, [$($crate::Text::from($part)),*])
    };
}

impl Text {
    /// For text that firstout wrote, or that has been proved harmless.
    pub fn harmless(text: impl fmt::Display) -> Self {
        Self { shared: text.to_string(), whole: None }
    }

    /// For anything else.
    pub fn private(text: impl fmt::Display) -> Self {
        let mut whole = text.to_string();
        whole.truncate(whole.floor_char_boundary(MAX_PRIVATE_BYTES));
        whole.shrink_to_fit();
        if whole.is_empty() { Self::default() } else { Self { shared: REDACTED.into(), whole: Some(whole) } }
    }

    /// The work of [`text!`].
    pub fn fill<const N: usize>(template: &'static str, parts: [Self; N]) -> Self {
        let mut pieces = template.split("{}").map(Self::from);
        let start = pieces.next().unwrap_or_default();
        parts.into_iter().zip(pieces).fold(start, |text, (part, piece)| text.followed_by(&part).followed_by(&piece))
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &'static str) -> Self {
        parts
            .into_iter()
            .reduce(|text, part| text.followed_by(&separator.into()).followed_by(&part))
            .unwrap_or_default()
    }

    fn followed_by(mut self, next: &Self) -> Self {
        if self.whole.is_some() || next.whole.is_some() {
            self.whole.get_or_insert_with(|| self.shared.clone()).push_str(next.whole());
        }
        self.shared += &next.shared;
        self
    }

    pub fn shared(&self) -> &str {
        &self.shared
    }

    /// With the private parts, unless it was read from a file, which never held them.
    pub fn whole(&self) -> &str {
        self.whole.as_ref().unwrap_or(&self.shared)
    }

    pub fn has_private_part(&self) -> bool {
        self.whole.is_some()
    }
}

/// A text equals what it would be after storing and opening it.
impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.shared == other.shared
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.shared)
    }
}

macro_rules! harmless_types {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Text {
            fn from(value: $kind) -> Self {
                Self::harmless(value)
            }
        }
    )*};
}

harmless_types!(&'static str, bool, u16, u32, u64, usize, i32, f64, crate::Metric);

impl From<&std::io::Error> for Text {
    /// The system's own wording is harmless. Any other may name a file of the user's.
    fn from(error: &std::io::Error) -> Self {
        if error.raw_os_error().is_some() { Self::harmless(error) } else { Self::private(error) }
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.shared)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { shared: String::deserialize(deserializer)?, whole: None })
    }
}

impl schemars::JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let description = format!("Each part that was not proved harmless is {REDACTED}.");
        schemars::json_schema!({ "description": description, "type": "string" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_part_is_only_in_the_whole_text() {
        let inner = text!("{} said {}", 7_u32, Text::private("sk-1 {}"));
        let outer = Text::join([text!("{ it } and {}!", inner), "end".into()], " ");
        assert_eq!(outer.whole(), "{ it } and 7 said sk-1 {}! end");
        assert_eq!(outer.to_string(), "{ it } and 7 said [redacted]! end");
        let reopened: Text = serde_json::from_str(&serde_json::to_string(&outer).unwrap()).unwrap();
        assert_eq!((reopened.whole(), &reopened), (outer.shared(), &outer));
    }
}
