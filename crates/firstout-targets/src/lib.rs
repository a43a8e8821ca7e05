//! Target files and the presets, as data.
//!
//! A [`Target`] is a checked description of how to start an agent against the fake Provider.
//! Whatever is particular to one agent lives in `presets/`, never in code.

mod code;
mod command_words;
mod credentials;
mod error;
mod harmless;
mod identity;
mod load;
mod mine;
mod near_code;
mod overlay;
mod package;
mod pattern;
mod pinning;
mod presets;
mod release_error;
mod releases;
mod remedy;
mod repository;
mod resolver;
mod settings;
mod setup;
mod template;
mod warm;
mod with_remedies;

pub use error::TargetError;
pub use harmless::is_harmless;
pub use identity::{BuildStamps, FileKind, Identity};
pub use load::{Target, read_toml};
pub use mine::{MineRules, PROXY_EXCEPTIONS, Treatment};
pub use near_code::stamp_near_code;
pub use overlay::overlay;
pub use package::{Package, packages_behind};
pub use pattern::{PatternContext, pattern_variable};
pub use presets::{PRESETS, Preset, UnknownPreset};
pub use release_error::ReleaseError;
#[cfg(feature = "fuzzing")]
pub use releases::fuzzing;
pub use releases::{CachedRelease, Release, ReleaseCache, report_installs_to};
pub use remedy::Remedy;
pub use repository::{Repository, git};
pub use settings::{Copies, LocalUpdate, McpServer, Settings, SideRequest, Transport};
pub use setup::{
    Document, Edit, FileRule, HookRules, Journal, LastingProgram, Part, PartKind, Revision, Rewrite, Scope,
    ServerRules, SettingsFile, Setup, SetupError, SetupRules, Surroundings, Undone,
};
pub use template::{Placeholders, Template};
pub use warm::WarmRules;
