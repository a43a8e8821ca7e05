//! A scriptable agent and daemon, and helpers for the tests.
//!
//! ```no_run
//! use testkit::{Log, Script, Step, wait_until};
//!
//! let log = Log::new();
//! let script = Script::new()
//!     .log(&log)
//!     .before("session/new", [Step::Sleep(2000)])
//!     .instead("session/prompt", [Step::say("you said {{prompt}}"), Step::WaitForCancel])
//!     .only(2);
//! let command: Vec<String> = script.command();
//! // Give the command to the code under test, then:
//! assert_eq!(log.received("session/prompt").len(), 2);
//! wait_until("the agent to end", || log.live_processes().is_empty());
//! ```

mod fake_provider;
pub mod http;
mod log;
pub mod mcp;
mod processes;
mod provider;
pub mod real;
mod script;
mod wait;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use fake_provider::{ANSWER, FakeProvider};
pub use log::{Entry, Log, Seen};
pub use processes::{kill_behind_stalled_keeper, live_processes, parent_of, signal, write_program};
pub use provider::{MockProvider, ProviderReply};
pub use rustix::process::Signal;
pub use script::step::{Bytes, ProviderCall, Step};
pub use script::{Hook, Moment, Script, route};
pub use wait::{wait_for, wait_until};

/// The executable that plays a [`Script`], built on first use.
pub fn scripted_agent() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        // Building the whole workspace's way keeps the features, and so the compiled dependencies, the same.
        let build = escargot::CargoBuild::new()
            .manifest_path(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"))
            .arg("--workspace")
            .example("scripted-agent")
            .current_release();
        build.run().expect("the scripted agent builds").path().to_owned()
    });
    &PATH
}
