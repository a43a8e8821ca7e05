//! Takes samples: plans, isolation, the fake Provider and the two drivers.
//!
//! A [`Bench`] runs a plan. The plan asks the harness for one sample after another, and saves the artifact
//! in between. Nothing here prints, and nothing of ours wakes during a sample unless the target makes it.

mod bench;
mod clock;
mod copy;
mod disclosure;
mod drivers;
mod error;
mod folder;
mod harness;
mod plans;
mod platform;
mod provider;
mod real;
mod residence;
mod sample;
mod sandbox;
mod spare;
mod subject;

pub use bench::{Bench, Interrupter, Progress};
pub use disclosure::audience;
pub use error::BenchError;
pub use folder::{ResultFolder, read_artifact};
pub use plans::{Comparison, GatePlan, RssPlan, SurveyPlan, TunePlan};
pub use real::RealAccess;
pub use subject::Subject;
