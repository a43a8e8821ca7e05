//! Measures an agent with the user's own settings, in their project, without touching either.

mod plan;
mod proof;
mod repository;
mod tune;
mod warm_up;

use firstout_results::{Protocol, SampleState};

pub use self::plan::MinePlan;
pub(crate) use self::proof::{Proof, prove};
pub use self::tune::TuneMinePlan;
pub(crate) use self::warm_up::Priming;
use crate::ResolvedTarget;
use crate::sample::{SampleSpec, Script};
use crate::user_setup::{OwnSpec, UserSetup};

/// The rest of an answer follows its first word after this long, which is never.
const HELD_MS: u64 = 86_400_000;

impl UserSetup {
    fn spec(&self, mut target: ResolvedTarget, protocol: &Protocol, own: OwnSpec, threads: usize) -> SampleSpec {
        target.settings.env.retain(|name, _| !self.rules.trust.contains(name));
        target.credentials.add(self.secrets());
        SampleSpec { own: Some(own), ..held(target, protocol, threads) }
    }
}

/// `protocol` with answers that never end.
fn holding(protocol: &Protocol) -> Protocol {
    Protocol { provider_pace_ms: Some(HELD_MS), ..protocol.clone() }.starting_from(SampleState::Returning)
}

fn held(target: ResolvedTarget, protocol: &Protocol, threads: usize) -> SampleSpec {
    SampleSpec::new(target, &holding(protocol), Script::Held { sessions: threads })
}
