//! Which samples each command takes, and in what order.

mod baseline;
mod gate;
mod pairs;
mod profile;
mod range;
mod regression;
mod survey;
mod tune;

pub use gate::GatePlan;
pub use pairs::{Comparison, Exploring, RssPlan};
pub use profile::ProfilePlan;
pub use range::RangePlan;
pub use survey::SurveyPlan;
pub use tune::TunePlan;
pub(crate) use tune::{declare, require_known, with_remedies};
