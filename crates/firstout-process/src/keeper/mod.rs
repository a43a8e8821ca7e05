//! One process tree, owned through a keeper process.
//!
//! Every keeper runs [`KeptTree::serve`]. Its owner holds a [`Keeper`] if it has an async runtime, or a [`KeeperLink`].

mod kept;
mod link;
mod owner;
mod protocol;
mod watch;

pub use kept::{KeptTree, Stage};
pub use link::KeeperLink;
pub use owner::{Keeper, Pipes};
pub use protocol::{Launch, Streams};
pub(crate) use watch::watch;
