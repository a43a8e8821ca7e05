//! The keeper, process trees, memory and namespaces.
//!
//! Real agents are trees: launchers that forward no signal, workers that ignore EOF, shells under `setsid`.
//! Neither a process group nor a parent-death signal holds them all, so each tree has a [`Keeper`]: this
//! binary run again, which adopts every orphan and ends the tree when asked to or when its owner dies.
//!
//! Every Linux-only call of the workspace, and all of its `unsafe`, is in the `linux` module.

mod helper;
mod keeper;
mod linux;
mod scratch;
mod tail;

pub use helper::run_if_helper;
pub use keeper::{Cleanup, Exit, Keeper, Launch, Pipes};
pub use linux::host::{CpuTicks, Host, cpu_ticks, load_average};
pub use linux::network::Network;
pub use linux::signals::{SignalQueue, signal_name};
pub use linux::table::{Memory, Process, descendants};
pub use linux::tree::Tree;
pub use scratch::Scratch;
pub use tail::Tail;
