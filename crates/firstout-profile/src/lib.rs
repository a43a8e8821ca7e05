#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// The example shows what belongs in `main`.
#![allow(clippy::needless_doctest_main)]

mod collector;
mod field;
mod marks;
mod profile;

pub use collector::Collector;
pub use field::{Field, Group, Phase};
pub use profile::{AttributeValue, Profile};

/// The key, in the `_meta` of both the `initialize` request and its result, that carries the profile.
pub const META_KEY: &str = "qwen.daemon.channelStartupProfile";

/// The one version of the profile that this crate writes and reads.
pub const VERSION: u8 = 1;

/// The name of the span that [`Profile::span_attributes`] belong on.
pub const SPAN_NAME: &str = "channel.initialize";

/// The `_meta` of an `initialize` request that asks for the profile.
pub fn request_meta() -> serde_json::Value {
    serde_json::json!({ META_KEY: { "v": VERSION } })
}
