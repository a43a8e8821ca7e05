//! The stored format, statistics and verdicts. No I/O and no clock.
//!
//! Times are milliseconds since the spawn of the process they belong to.

/// Gives each type the traits and the camel-case names that the artifact needs.
macro_rules! stored {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

/// As [`stored`], for an enum of plain words in snake case.
macro_rules! stored_words {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        $item
    )*};
}

mod artifact;
pub mod functions;
mod metric;
mod milestone;
pub mod modes;
mod stage;
pub mod stats;
pub mod timeline;
pub mod turn;
pub mod words;

pub use artifact::*;
pub use metric::Metric;
pub use milestone::Milestone;
pub use stage::Stage;
