//! Places the agent's own profile, which has durations but no offsets, on the timeline.

use firstout_profile::{Field, Profile};

use super::Timeline;
use crate::ProcessRun;

#[derive(Debug, Clone, Copy)]
pub(crate) struct PlacedPhase {
    pub(crate) field: Field,
    /// 0 for the total.
    pub(crate) depth: usize,
    pub(crate) from: f64,
    pub(crate) ms: f64,
}

impl Timeline {
    pub fn own_profile(&self) -> Option<Profile> {
        Profile::from_json(&self.startup_profile.as_ref()?.to_string())
    }

    /// Each valid duration, followed by its parts, which are laid end to end. The total ends at the response.
    pub(crate) fn own_phases(&self, run: &ProcessRun) -> Vec<PlacedPhase> {
        let mut placed = Vec::new();
        if let Some((profile, received)) = self.own_profile().zip(run.timestamps.daemon_ready) {
            let built = received - self.response_transport_ms.unwrap_or(0.0);
            let from = built - length(&profile, Field::ProcessToResponse);
            place(&profile, Field::ProcessToResponse, 0, from, &mut placed);
        }
        placed
    }

    /// Of the processes alive at the `initialize` response, the one that began nearest to where the profile begins.
    pub(crate) fn answering_process(&self, run: &ProcessRun) -> Option<usize> {
        let (begins, received) = (self.own_phases(run).first()?.from, run.timestamps.daemon_ready?);
        let distance = |index: &usize| (self.processes[*index].began - begins).abs();
        let alive = (0..self.processes.len()).filter(|&index| self.processes[index].lives_at(received));
        alive.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

fn parts(whole: Field) -> Vec<Field> {
    let mut parts: Vec<_> = Field::ALL.into_iter().filter(|part| part.parent() == Some(whole)).collect();
    // Whatever lay between the phases, the handler came last.
    parts.sort_by_key(|&part| part == Field::InitializeHandler);
    parts
}

/// A duration that was invalid still takes the room of its valid parts.
fn length(profile: &Profile, field: Field) -> f64 {
    profile.get(field).unwrap_or_else(|| parts(field).into_iter().map(|part| length(profile, part)).sum())
}

fn place(profile: &Profile, field: Field, depth: usize, mut from: f64, placed: &mut Vec<PlacedPhase>) {
    placed.extend(profile.get(field).map(|ms| PlacedPhase { field, depth, from, ms }));
    for part in parts(field) {
        place(profile, part, depth + 1, from, placed);
        from += length(profile, part);
    }
}
