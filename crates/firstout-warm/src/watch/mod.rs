//! The files that an agent may have read at its start, and whether they are still as they were.

mod list;
mod pattern;
mod state;
mod witness;

pub use list::Watched;
pub(crate) use list::{WatchList, is_log};
pub(crate) use pattern::Environment;
pub(crate) use witness::Witness;
