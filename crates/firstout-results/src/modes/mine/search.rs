//! Which launch to take next. A launch can take many seconds, so parts are left out in groups, and only a group
//! that matters is split.

use std::time::Duration;

use super::{Mine, MineConfig, PartKind, Waits};
use crate::Sample;

/// Up to so many servers, hooks and plugins are left out one by one from the start.
const FIRST_GROUPS: usize = 6;
const SPLIT_INTO: usize = 3;
/// One launch cannot tell a smaller saving from noise.
const NOISE_MS: f64 = 100.0;
/// A launch is noisier than a new thread: it adds the start of the agent's runtime.
const LAUNCH_NOISE_SHARE: f64 = 0.06;
/// Parts hide each other when this share of a wait goes only with several of them.
const HIDDEN_SHARE: f64 = 0.1;
/// From this share on, finding them is worth going past the time limit.
const MOSTLY_HIDDEN_SHARE: f64 = 0.33;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NextLaunch {
    EmptyHome,
    /// The user's set-up without these parts.
    Without(Vec<usize>),
}

impl MineConfig {
    /// No launch that only adds precision may end later than this in the run.
    pub const TIME_LIMIT: Duration = Duration::from_secs(105);

    /// The most measured launches of a set-up with so many parts.
    pub fn most_launches(parts: usize) -> usize {
        (12 + 3 * parts).min(80)
    }
}

fn split(group: &[usize], pieces: usize) -> impl Iterator<Item = Vec<usize>> {
    let pieces = pieces.min(group.len());
    (0..pieces).map(move |piece| group[piece * group.len() / pieces..(piece + 1) * group.len() / pieces].to_vec())
}

impl Mine {
    pub fn next_launch(&self) -> Option<NextLaunch> {
        let taken: usize = self.trials.iter().map(|trial| trial.runs.len()).sum();
        let has_failed = !self.runs_without(&[]).iter().all(Sample::is_valid);
        if has_failed || taken >= MineConfig::most_launches(self.config.parts.len()) {
            return None;
        }
        let (whole, groups) = (NextLaunch::Without(Vec::new()), self.groups());
        let mut needed = vec![whole.clone(), NextLaunch::EmptyHome, NextLaunch::Without(self.removable())];
        // Without the servers a launch is quick, and what costs nothing alone need not be left out.
        needed.push(NextLaunch::Without(self.all_but(&self.only_read())));
        needed.extend(groups.iter().filter(|group| !self.is_free_alone(group)).cloned().map(NextLaunch::Without));
        let mut useful = Vec::new();
        let alone = |group: &Vec<usize>| NextLaunch::Without(self.all_but(group));
        if self.hides(&groups, MOSTLY_HIDDEN_SHARE) {
            let is_unblamed = |group: &&Vec<usize>| !self.saving(group).exceeds(self.share_of_waits(HIDDEN_SHARE));
            needed.extend(groups.iter().filter(is_unblamed).map(alone));
        }
        if self.hides(&groups, HIDDEN_SHARE) {
            useful.extend(groups.iter().map(alone));
        }
        // Two launches of the whole set-up show how noisy this machine is, which decides what is worth splitting.
        if !self.empty_home_runs.is_empty() && self.runs_of(&whole).len() < 2 {
            return Some(whole);
        }
        if let Some(launch) = needed.iter().find(|launch| self.runs_of(launch).is_empty()) {
            return Some(launch.clone());
        }
        let costly = groups.into_iter().filter(|group| self.saving(group).exceeds(self.noise()));
        let wanted = [whole].into_iter().chain(costly.map(NextLaunch::Without)).chain(useful).chain(needed);
        let is_worth_another = |launch: &NextLaunch| {
            let runs = self.runs_of(launch);
            runs.len() < self.config.repeats && runs.iter().all(Sample::is_valid) && self.has_time_for(launch)
        };
        wanted.filter(is_worth_another).min_by_key(|launch| self.runs_of(launch).len())
    }

    /// How many groups have not been left out yet, as far as the groups are known.
    pub fn launches_needed(&self) -> usize {
        self.groups().iter().filter(|group| self.runs_without(group).is_empty() && !self.is_free_alone(group)).count()
    }

    pub fn runs_of(&self, launch: &NextLaunch) -> &[Sample] {
        match launch {
            NextLaunch::EmptyHome => &self.empty_home_runs,
            NextLaunch::Without(left_out) => self.runs_without(left_out),
        }
    }

    fn has_time_for(&self, launch: &NextLaunch) -> bool {
        let all = self.trials.iter().flat_map(|trial| &trial.runs).chain(&self.empty_home_runs);
        let now = all.filter_map(|sample| sample.ended_at_ms).fold(0.0, f64::max);
        let like_it = self.runs_of(launch).last().or(self.runs_without(&[]).last());
        let takes = like_it.and_then(|sample| sample.sessions.last()?.timestamps.first_model_output).unwrap_or(0.0);
        (now + takes) / 1e3 <= MineConfig::TIME_LIMIT.as_secs_f64()
    }

    pub(super) fn removable(&self) -> Vec<usize> {
        (0..self.config.parts.len()).filter(|&part| self.config.parts[part].can_be_left_out).collect()
    }

    pub(super) fn all_but(&self, group: &[usize]) -> Vec<usize> {
        self.removable().into_iter().filter(|part| !group.contains(part)).collect()
    }

    /// The removable parts that run no program.
    pub(super) fn only_read(&self) -> Vec<usize> {
        let is_read =
            |part: &usize| matches!(self.config.parts[*part].kind, PartKind::Instructions | PartKind::Repository);
        self.removable().into_iter().filter(is_read).collect()
    }

    /// Whether these are the parts that are only read, and they cost no more than noise with no other part there.
    pub(super) fn is_free_alone(&self, group: &[usize]) -> bool {
        let cost = self.cost_alone(group);
        group == self.only_read() && cost.launch_ms.is_some() && !cost.exceeds(self.noise())
    }

    /// Every removable part once, in groups that are as small as what is known so far calls for.
    fn groups(&self) -> Vec<Vec<usize>> {
        let read = self.only_read();
        let running = self.all_but(&read);
        let mut open: Vec<_> = split(&running, FIRST_GROUPS).chain(split(&read, 1)).collect();
        let mut groups = Vec::new();
        while let Some(group) = open.pop() {
            let matters = self.saving(&group).exceeds(self.noise()) || self.is_hidden(&group);
            if matters && group.len() > 1 {
                open.extend(split(&group, SPLIT_INTO));
            } else {
                groups.push(group);
            }
        }
        groups
    }

    pub(super) fn saving(&self, group: &[usize]) -> Waits {
        if self.is_free_alone(group) {
            return self.cost_alone(group);
        }
        self.waits_without(&[]).above(self.waits_without(group))
    }

    /// What the group costs when no other part is there.
    pub(super) fn cost_alone(&self, group: &[usize]) -> Waits {
        self.waits_without(&self.all_but(group)).above(self.waits_without(&self.removable()))
    }

    /// Savings up to these may be noise.
    pub fn noise(&self) -> Waits {
        let spread = |wait: fn(&Sample) -> Option<f64>| {
            let mut waits: Vec<_> = self.runs_without(&[]).iter().filter_map(wait).collect();
            waits.sort_by(f64::total_cmp);
            // One slow launch among several moves no median.
            waits.truncate(waits.len().saturating_sub(1).max(2));
            waits.last().zip(waits.first()).map_or(0.0, |(slowest, quickest)| slowest - quickest).max(NOISE_MS)
        };
        let least_for_a_launch = self.waits_without(&[]).launch_ms.unwrap_or(0.0) * LAUNCH_NOISE_SHARE;
        Waits {
            launch_ms: Some(spread(Sample::launch_ms).max(least_for_a_launch)),
            new_thread_ms: Some(spread(Sample::new_thread_ms)),
        }
    }

    /// Whether the launches scatter so much that a tenth of a wait, and more than a quiet host hides, would not show.
    pub fn is_noisy(&self) -> bool {
        let limit = |wait: Option<f64>| Some((wait? * HIDDEN_SHARE).max(2.0 * NOISE_MS));
        let waits = self.waits_without(&[]);
        self.noise().exceeds(Waits { launch_ms: limit(waits.launch_ms), new_thread_ms: limit(waits.new_thread_ms) })
    }

    /// A share of each wait, and never so little that noise in a difference of differences could reach it.
    fn share_of_waits(&self, share: f64) -> Waits {
        let (waits, noise) = (self.waits_without(&[]), self.noise());
        let of = |wait: Option<f64>, noise: Option<f64>| Some((wait? * share).max(2.0 * noise?));
        Waits {
            launch_ms: of(waits.launch_ms, noise.launch_ms),
            new_thread_ms: of(waits.new_thread_ms, noise.new_thread_ms),
        }
    }

    /// Whether leaving out everything saves `share` of a wait more than the groups do one at a time.
    fn hides(&self, groups: &[Vec<usize>], share: f64) -> bool {
        let unexplained =
            groups.iter().fold(self.saving(&self.removable()), |left, group| left.above(self.saving(group)));
        unexplained.exceeds(self.share_of_waits(share))
    }

    pub fn has_hidden_parts(&self) -> bool {
        self.hides(&self.groups(), HIDDEN_SHARE)
    }

    pub(super) fn is_hidden(&self, group: &[usize]) -> bool {
        self.cost_alone(group).above(self.saving(group)).exceeds(self.share_of_waits(HIDDEN_SHARE))
    }
}
