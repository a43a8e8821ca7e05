//! Places the agent's own profile, which has durations but no offsets, on the timeline.

use std::cmp::Ordering;

use firstout_profile::{Field, Profile};

use super::Timeline;
use crate::Sample;

#[derive(Debug, Clone, Copy)]
pub struct PlacedPhase {
    pub field: Field,
    /// 0 for the total.
    pub depth: usize,
    pub from: f64,
    pub ms: f64,
}

impl Timeline {
    pub fn own_profile(&self) -> Option<Profile> {
        Profile::from_json(&self.startup_profile.as_ref()?.to_string())
    }

    /// Each valid duration, followed by its parts, which are laid end to end. The total ends at the response.
    pub fn own_phases(&self, sample: &Sample) -> Vec<PlacedPhase> {
        let mut placed = Vec::new();
        if let Some((profile, received)) = self.own_profile().zip(sample.timestamps.daemon_ready) {
            let built = received - self.response_transport_ms.unwrap_or(0.0);
            let from = built - length(&profile, Field::ProcessToResponse);
            place(&profile, Field::ProcessToResponse, 0, from, &mut placed);
        }
        placed
    }

    /// Of the processes alive at the `initialize` response, the one that began nearest to where the profile begins.
    pub fn answering_process(&self, sample: &Sample) -> Option<usize> {
        let (begins, received) = (self.own_phases(sample).first()?.from, sample.timestamps.daemon_ready?);
        let misfit = |&index: &usize| {
            // A profile may count from anywhere between the fork and the last `exec`, but not from before the fork.
            let (forked, began) = (self.forked_at(index), self.processes[index].began);
            (forked > begins + self.sampling.longest_gap_ms, (forked - begins).max(begins - began).max(0.0))
        };
        self.alive_at(received).min_by(|a, b| misfit(a).partial_cmp(&misfit(b)).unwrap_or(Ordering::Equal))
    }

    /// When the first program with this one's pid began.
    fn forked_at(&self, index: usize) -> f64 {
        let programs = self.lineage(index).map(|index| &self.processes[index]);
        let own = programs.take_while(|program| program.pid == self.processes[index].pid);
        own.map(|program| program.began).fold(f64::INFINITY, f64::min)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::{Sampling, TimelineProcess};

    /// Each process is a pid and a start, and descends from the one before. The response comes at 1000 ms.
    fn answering(chain: &[(u32, f64)], profile_begins: f64) -> Option<usize> {
        let process = |(index, &(pid, began)): (usize, &(u32, f64))| {
            let ended = chain.get(index + 1).filter(|next| next.0 == pid).map(|next| next.1);
            TimelineProcess { pid, parent: index.checked_sub(1), began, ended, ..TimelineProcess::default() }
        };
        let timeline = Timeline {
            processes: chain.iter().enumerate().map(process).collect(),
            startup_profile: Some(serde_json::json!({ "v": 1, "processToResponseMs": 1000.0 - profile_begins })),
            sampling: Sampling { longest_gap_ms: 3.0, ..Sampling::default() },
            ..Timeline::default()
        };
        let mut sample = Sample::default();
        sample.timestamps.daemon_ready = Some(1000.0);
        timeline.answering_process(&sample)
    }

    #[test]
    fn a_profile_that_counts_from_before_an_exec_is_not_the_launchers() {
        assert_eq!(answering(&[(1, 0.0), (2, 5.0), (2, 305.0)], 10.0), Some(2));
    }

    #[test]
    fn a_helper_that_began_after_the_profile_did_not_answer() {
        assert_eq!(answering(&[(1, 0.0), (2, 110.0)], 100.0), Some(0));
        assert_eq!(answering(&[(1, 0.0), (2, 101.0)], 100.0), Some(1), "within a gap, the order is not known");
    }
}
