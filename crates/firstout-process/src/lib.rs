//! The keeper, process trees, memory and namespaces.
//!
//! Real agents are trees: launchers that forward no signal, workers that ignore EOF, shells under `setsid`.
//! Neither a process group nor a parent-death signal holds them all, so each tree has a [`Keeper`]: this
//! binary run again, which adopts every orphan and ends the tree when asked to or when its owner dies.
//! The keeper's parent is its guard, which ends the tree if the keeper is killed.
//!
//! Every Linux-only call of the workspace, and all of its `unsafe`, is in the `linux` module.

mod helper;
mod keeper;
mod linux;
mod scratch;
mod script;
mod tail;
pub mod wire;

pub use helper::run_if_helper;
pub use keeper::{Keeper, KeeperLink, KeptTree, Launch, Pipes, Stage, Streams};
pub use linux::changes::{Change, FolderChanges, FolderId};
pub use linux::clock::{file_time_now, since_boot};
pub use linux::connections::connected_below;
pub use linux::cores::ReservedCore;
pub use linux::descriptors::{files_open_for_writing, has_exclusive_lock};
pub use linux::host::{CpuTicks, Host, cpu_ticks, load_average};
pub use linux::inherited::inherited_settings;
pub use linux::lineage::{Relative, lineage};
pub use linux::mounts::PrivateMounts;
pub use linux::name_service::use_built_in_name_services;
pub use linux::naming::{FileName, Name, file_clock};
pub use linux::network::{Network, OpenNetwork};
pub use linux::orphan::{become_orphan, fork_helper};
pub use linux::ports::{can_limit_ports, limit_ports};
pub use linux::private::{Peer, PrivateFolder};
pub use linux::resident::release_code_pages;
pub use linux::sampler::{Program, Reading, Recording, Sampler};
pub use linux::signals::{Exit, SignalQueue, exit_like, signal_name, unblock_all as unblock_signals};
pub use linux::table::{Census, Memory, Process, descendants};
pub use linux::tracer::{Act, Observer, SharedObserver, Use, Verdict};
pub use linux::tree::{Cleanup, Tree};
pub use linux::{HANG_UP, this_binary, wait_readable};
pub use scratch::Scratch;
pub use script::{cannot_run, check_line_endings};
pub use tail::Tail;
