//! The paths that a spare has touched, and whether they are still as they were.

mod files;
mod ignore;
mod look;
mod pattern;

pub(crate) use files::{FileWatch, Interest, NodeId};
pub(crate) use ignore::Globs;
pub(crate) use look::{Identity, Look};
pub(crate) use pattern::Context;
