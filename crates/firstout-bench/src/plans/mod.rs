//! Which samples each command takes, and in what order.

mod baseline;
mod gate;
mod pairs;
mod profile;
mod survey;

pub use gate::GatePlan;
pub use pairs::{Comparison, RssPlan};
pub use survey::SurveyPlan;
