//! Takes samples: plans, isolation, the two drivers and the turn tracker.
//!
//! A [`Bench`] runs a plan. The plan asks the harness for samples, in turn or together, and the recorder saves
//! each. Nothing here prints, and nothing of ours wakes during a sample unless the target makes it.

mod arm;
mod bench;
mod clock;
mod copy;
mod disclosure;
mod drivers;
mod error;
mod folder;
mod harness;
mod interrupts;
mod kept_home;
mod linked_home;
mod mine;
mod mounts;
mod plans;
mod platform;
mod profilers;
mod provider;
mod real;
mod recorder;
mod sample;
mod sandbox;
mod saved_state;
mod shared_core;
mod spare;
mod target;
pub mod turn;
mod user_setup;
mod version_managers;
mod watcher;

pub use bench::{Bench, Progress};
pub use disclosure::audience;
pub use error::BenchError;
pub use folder::{ResultFolder, read_artifact};
pub use interrupts::Interrupter;
pub use mine::{MinePlan, TuneMinePlan};
pub use plans::{Comparison, Exploring, GatePlan, ProfilePlan, RangePlan, RssPlan, SurveyPlan, TunePlan};
#[cfg(feature = "fuzzing")]
pub use profilers::fuzzing;
pub use real::RealAccess;
pub use target::ResolvedTarget;
pub use user_setup::UserSetup;
