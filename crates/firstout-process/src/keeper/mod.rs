//! One process tree, owned through a keeper process.

mod owner;
mod protocol;
mod watch;

pub use owner::{Keeper, Pipes};
pub use protocol::{Cleanup, Exit, Launch};
pub(crate) use watch::watch;
