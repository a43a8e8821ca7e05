//! The files that an agent may have read at its start, and whether they are still as they were.

mod list;
mod mentions;
mod pattern;
mod state;
mod witness;

pub(crate) use list::WatchList;
pub use list::Watched;
pub(crate) use pattern::{Context, Environment};
pub(crate) use witness::Witness;
