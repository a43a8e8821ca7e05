//! The record that all launches share: hits, misses, why no spare waits, and what the spares cost.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::folder::{LaunchKey, StateFolder};
use crate::messages::PATIENCE;
use crate::request::base_name;
use crate::{Reason, Request, SpareLimits};

const FILE: &str = "ledger.json";
const LAUNCHES_KEPT: usize = 50;
const SLOTS_KEPT: usize = 100;
const FIRST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_mins(30);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LaunchLog {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    /// Of the wait for the first answer, over all hits, against each one's latest miss.
    pub(crate) saved: Duration,
    /// How often `warm stop` has run.
    pub(crate) stops: u64,
    /// Oldest first.
    pub(crate) launches: VecDeque<LaunchRecord>,
    /// Socket name and memory of each waiting spare, oldest first.
    spares: Vec<(String, u64)>,
    keys: BTreeMap<String, KeyRecord>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub at: SystemTime,
    pub agent: String,
    /// The directory's last component. The whole path is also the value of `PWD`.
    pub project: String,
    /// `None` for a hit.
    pub miss: Option<Reason>,
}

#[derive(Debug, Serialize, Deserialize)]
struct KeyRecord {
    /// What to tell a launch that finds no spare.
    vacancy: Reason,
    since: SystemTime,
    /// Spares in a row that ended by themselves, and when the last did.
    failures: Option<(u32, SystemTime)>,
    /// How long the latest miss waited for its first answer.
    cold_wait: Option<Duration>,
}

/// How a launch got its agent.
#[derive(Debug)]
pub(crate) enum LaunchOutcome {
    Hit,
    Miss(Reason),
    /// No spare waited. Unless the launch log knows why, it is for this difference from a spare that does wait.
    Vacant(Option<Reason>),
}

impl LaunchLog {
    /// Applies `change` while no other process can. A damaged log starts over: no spare's validity rests on it.
    pub(crate) fn update<T>(folder: &StateFolder, change: impl FnOnce(&mut Self) -> T) -> io::Result<T> {
        let mut file = folder.lock(FILE, PATIENCE)?;
        let mut before = Vec::new();
        file.read_to_end(&mut before)?;
        let mut log: Self = serde_json::from_slice(&before).unwrap_or_default();
        let waiting = folder.sockets()?;
        log.spares.retain(|(name, _)| waiting.contains(name));
        let result = change(&mut log);
        // One padded write in place: a rename or a truncation makes some file systems flush, during a launch.
        let mut after = serde_json::to_vec(&log)?;
        after.resize(after.len().max(before.len()), b' ');
        file.write_all_at(&after, 0)?;
        Ok(result)
    }

    pub(crate) fn record_launch(&mut self, request: &Request, key: &LaunchKey, outcome: LaunchOutcome) {
        let miss = match outcome {
            LaunchOutcome::Hit => None,
            LaunchOutcome::Miss(reason) => Some(reason),
            LaunchOutcome::Vacant(difference) => Some(self.vacancy(key, difference)),
        };
        *(if miss.is_some() { &mut self.misses } else { &mut self.hits }) += 1;
        self.record_vacancy(key, Reason::NotYetStarted);
        if let Some(record) = self.keys.get_mut(&key.prefix()).filter(|_| miss.is_none()) {
            record.failures = None;
        }
        let project = std::env::current_dir().map(|path| base_name(&path)).unwrap_or_default();
        self.launches.push_back(LaunchRecord { at: SystemTime::now(), agent: request.name(), project, miss });
        if self.launches.len() > LAUNCHES_KEPT {
            self.launches.pop_front();
        }
    }

    /// For a launch that is on record, and has had its first answer.
    pub(crate) fn record_wait(&mut self, key: &LaunchKey, is_hit: bool, wait: Duration) {
        let Some(record) = self.keys.get_mut(&key.prefix()) else { return };
        if is_hit {
            self.saved += record.cold_wait.unwrap_or_default().saturating_sub(wait);
        } else {
            record.cold_wait = Some(wait);
        }
    }

    fn vacancy(&self, key: &LaunchKey, difference: Option<Reason>) -> Reason {
        let spare_with = |part: &str| self.spares.iter().any(|(name, _)| name.contains(part));
        match self.keys.get(&key.prefix()).map(|record| record.vacancy.clone()).or(difference) {
            Some(reason) => reason,
            None if self.keys.keys().any(|known| known.starts_with(&key.place_prefix())) => {
                Reason::changed("environment")
            }
            None if spare_with(&key.command) => Reason::OtherDirectory,
            None if spare_with(&key.directory) => Reason::OtherCommand,
            None => Reason::FirstLaunch,
        }
    }

    pub(crate) fn record_vacancy(&mut self, key: &LaunchKey, vacancy: Reason) {
        let since = SystemTime::now();
        let (mut failures, cold_wait) =
            self.keys.remove(&key.prefix()).map(|record| (record.failures, record.cold_wait)).unwrap_or_default();
        if matches!(vacancy, Reason::SpareEnded(_) | Reason::TooMuchOutput(_)) {
            failures = Some((failures.map_or(1, |(count, _)| count.saturating_add(1)), since));
        }
        if self.keys.len() >= SLOTS_KEPT {
            let oldest = self.keys.values().map(|record| record.since).min();
            self.keys.retain(|_, record| Some(record.since) != oldest);
        }
        self.keys.insert(key.prefix(), KeyRecord { vacancy, since, failures, cold_wait });
    }

    /// One failure may be chance. From the second on, each doubles the pause before the next spare.
    pub(crate) fn is_backing_off(&self, key: &LaunchKey, now: SystemTime) -> bool {
        let Some((count @ 2.., last)) = self.keys.get(&key.prefix()).and_then(|record| record.failures) else {
            return false;
        };
        let pause = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(count - 2)).min(LONGEST_BACKOFF);
        now.duration_since(last).is_ok_and(|passed| passed < pause)
    }

    /// Notes a spare's memory, and returns the spares that must end for all to fit `limits`: the oldest.
    pub(crate) fn weigh(&mut self, socket: &str, memory_bytes: u64, limits: SpareLimits) -> Vec<(String, Reason)> {
        match self.spares.iter_mut().find(|(name, _)| name == socket) {
            Some((_, memory)) => *memory = memory_bytes,
            None => self.spares.push((socket.into(), memory_bytes)),
        }
        let (mut count, mut total) = (0, 0);
        let excess = |(name, memory): &(String, u64)| {
            let reason = if count >= limits.spares {
                Reason::TooMany(limits.spares)
            } else if total + memory > limits.memory_bytes {
                Reason::TooMuchMemory(limits.memory_bytes >> 20)
            } else {
                (count, total) = (count + 1, total + memory);
                return None;
            };
            Some((name.clone(), reason))
        };
        self.spares.iter().rev().filter_map(excess).collect()
    }
}

#[cfg(test)]
mod tests {
    use firstout_process::Exit;
    use proptest::prelude::*;

    use super::*;

    fn key(number: usize) -> LaunchKey {
        LaunchKey { command: format!("c{number}"), directory: "d".into(), environment: "e".into() }
    }

    #[test]
    fn the_pause_starts_at_the_second_failure_and_doubles() {
        let mut log = LaunchLog::default();
        let mut pauses_after_failure = |seconds: [u64; 2]| {
            log.record_vacancy(&key(0), Reason::SpareEnded(Exit::Code(1)));
            seconds.map(|later| log.is_backing_off(&key(0), SystemTime::now() + Duration::from_secs(later)))
        };
        assert_eq!(pauses_after_failure([0, 0]), [false, false]);
        assert_eq!(pauses_after_failure([0, 31]), [true, false]);
        assert_eq!(pauses_after_failure([31, 61]), [true, false]);
    }

    #[test]
    fn only_so_many_slots_are_remembered() {
        let mut log = LaunchLog::default();
        (0..SLOTS_KEPT * 2).for_each(|number| log.record_vacancy(&key(number), Reason::Expired));
        assert!(log.keys.len() <= SLOTS_KEPT);
        assert_eq!(log.vacancy(&key(SLOTS_KEPT * 2 - 1), None), Reason::Expired);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_spares_that_stay_fit_the_limits(sizes in prop::collection::vec(0..150u64, 1..10), spares in 1..5usize) {
            let limits = SpareLimits { ttl: Duration::MAX, spares, memory_bytes: 100 };
            let mut log = LaunchLog::default();
            for (number, &size) in sizes.iter().enumerate() {
                let ended = log.weigh(&number.to_string(), size, limits);
                log.spares.retain(|(name, _)| ended.iter().all(|(gone, _)| gone != name));
                prop_assert!(log.spares.len() <= spares);
                prop_assert!(log.spares.iter().map(|(_, size)| size).sum::<u64>() <= 100);
                // The newest stays unless it is too large by itself.
                prop_assert_eq!(log.spares.iter().any(|(name, _)| *name == number.to_string()), size <= 100);
            }
        }
    }
}
