//! What a traced process does, in the terms that its observer needs.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

/// Paths are absolute, with links as the process named them.
#[derive(Debug)]
pub enum Act {
    /// `follows` says whether a link at the path's end is followed.
    Path {
        path: PathBuf,
        follows: bool,
        usage: Use,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    /// A process has loaded a program, and run none of it yet.
    Start {
        arguments: Vec<OsString>,
        environment: Vec<(OsString, OsString)>,
    },
    /// Connects to the Unix socket at a path.
    Connect(PathBuf),
    /// Reads from a socket whose other end is outside the tree and has no path. Name look-ups are left out.
    Receive,
    /// Looks into the kernel's keyrings.
    ReadKeyring,
    /// Mounts something or changes its root, so that its paths lead elsewhere than ours.
    ChangeView,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Learns only whether something is there, of what kind, and who may use it.
    Probe,
    /// Learns its size and times too.
    Examine,
    Read,
    /// Goes on reading with no further call.
    Map,
    Run,
    List,
    /// Makes something new, or fails.
    Create,
    /// Opens a file to write in it, and may make it.
    OpenToWrite {
        appends: bool,
        empties: bool,
    },
    /// Changes its content, mode, owner or times.
    Change,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// The call is not made. It fails with this `errno`, or seems to succeed if that is 0.
    Skip(i32),
}

pub trait Observer {
    /// The thread stands still meanwhile. A process whose [`Act::Start`] is not allowed is killed.
    fn before(&mut self, act: &Act) -> Verdict;

    /// The call of an allowed act has ended, with a result unless it failed.
    fn after(&mut self, act: &Act, result: Option<u64>);
}

pub type SharedObserver = Rc<RefCell<dyn Observer>>;
