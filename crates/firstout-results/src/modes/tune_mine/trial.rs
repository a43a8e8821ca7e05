//! Whether one remedy helps, from the few launches that five minutes allow.

use crate::modes::{Setup, Waits};
use crate::stats::{MATERIAL_MS, median};
use crate::{Sample, Text};

const MIN_ROUNDS: usize = 3;
/// For 3, 4, 5 and 6 rounds: how many pairs of a launch with the remedy and one without it may go the other way.
/// This is the Mann-Whitney test. From 4 rounds on, chance passes each about once in 50 times or less.
const MAX_UPSETS: [usize; 4] = [0, 0, 2, 5];
/// Chance separates 3 rounds once in 20 times, so they count only for a change of this share of the wait.
const LARGE_SHARE: f64 = 0.25;
/// A smaller change is not worth any price.
const MIN_SHARE: f64 = 0.03;

const WAITS: [fn(&Sample) -> Option<f64>; 2] = [Sample::launch_ms, Sample::new_thread_ms];

stored! {
    /// The set-up with the remedies that were advised before, against the same with one more.
    #[derive(Default)]
    pub struct RemedyTrial {
        pub remedy: String,
        /// The servers or hooks that it changes.
        pub parts: Vec<Text>,
        /// False where it is measured only for the user to know.
        pub may_be_advised: bool,
        /// How a user starts the agent with it, if it changes that.
        pub setup: Option<Setup>,
        pub warmup_runs: Vec<Sample>,
        pub without: Vec<Launch>,
        pub with: Vec<Launch>,
        /// Medians, as is the next.
        pub waits_without: Waits,
        pub waits_with: Waits,
        pub finding: RemedyFinding,
    }

    pub struct Launch {
        pub run: Sample,
        /// For each thread, the servers whose tools were in its first request.
        pub offered: Vec<Vec<Text>>,
    }
}

stored_words! {
    #[derive(Default)]
    pub enum RemedyFinding {
        #[default]
        Unfinished,
        Faster,
        /// No faster, but a first request has tools that it lacked.
        MoreTools,
        NoGain,
        Slower,
        /// A first request lacks tools that it had.
        FewerTools,
        Failed,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shown {
    Yes,
    No,
    NotYet,
}

impl RemedyTrial {
    pub const MAX_ROUNDS: usize = MIN_ROUNDS + MAX_UPSETS.len() - 1;

    pub fn summarize(&mut self) {
        let waits = |launches: &[Launch]| {
            let [launch_ms, new_thread_ms] = WAITS.map(|wait| median(times(launches, wait)));
            Waits { launch_ms, new_thread_ms }
        };
        (self.waits_without, self.waits_with) = (waits(&self.without), waits(&self.with));
        self.finding = self.find();
    }

    pub fn helps(&self) -> bool {
        matches!(self.finding, RemedyFinding::Faster | RemedyFinding::MoreTools)
    }

    /// No gain was shown, though the medians of the two waits together fell by a tenth.
    pub fn looked_faster(&self) -> bool {
        self.finding == RemedyFinding::NoGain && both(self.waits_with) < 0.9 * both(self.waits_without)
    }

    pub fn is_advised(&self) -> bool {
        self.may_be_advised && self.helps()
    }

    pub fn rounds(&self) -> usize {
        self.without.len().min(self.with.len())
    }

    /// The servers whose tools a first request has only with the remedy.
    pub fn gained_tools(&self) -> Vec<&Text> {
        offered_only_in(&self.with, &self.without)
    }

    pub fn lost_tools(&self) -> Vec<&Text> {
        offered_only_in(&self.without, &self.with)
    }

    pub fn processes(&self) -> impl Iterator<Item = &Sample> {
        self.warmup_runs.iter().chain(self.without.iter().chain(&self.with).map(|launch| &launch.run))
    }

    fn find(&self) -> RemedyFinding {
        if self.processes().any(|sample| !sample.is_valid()) {
            return RemedyFinding::Failed;
        } else if self.rounds() < MIN_ROUNDS || self.without.len() != self.with.len() {
            return RemedyFinding::Unfinished;
        } else if !self.lost_tools().is_empty() {
            return RemedyFinding::FewerTools;
        }
        let shown = |a: &[Launch], b: &[Launch]| WAITS.map(|wait| is_shorter(&times(a, wait), &times(b, wait)));
        let (faster, slower) = (shown(&self.with, &self.without), shown(&self.without, &self.with));
        let loses_overall = both(self.waits_with) > both(self.waits_without);
        if faster.contains(&Shown::Yes) && !loses_overall {
            RemedyFinding::Faster
        } else if slower.contains(&Shown::Yes) && loses_overall {
            RemedyFinding::Slower
        } else if faster.contains(&Shown::NotYet) {
            RemedyFinding::Unfinished
        } else if self.gained_tools().is_empty() {
            RemedyFinding::NoGain
        } else if slower.contains(&Shown::NotYet) {
            RemedyFinding::Unfinished
        } else {
            RemedyFinding::MoreTools
        }
    }
}

fn both(waits: Waits) -> f64 {
    waits.launch_ms.unwrap_or(0.0) + waits.new_thread_ms.unwrap_or(0.0)
}

fn times(launches: &[Launch], wait: fn(&Sample) -> Option<f64>) -> Vec<f64> {
    launches.iter().map(|launch| &launch.run).filter(|sample| sample.is_valid()).filter_map(wait).collect()
}

fn is_shorter(own: &[f64], other: &[f64]) -> Shown {
    let (Some(mine), Some(theirs)) = (median(own.iter().copied()), median(other.iter().copied())) else {
        return Shown::No;
    };
    let upsets: usize = own.iter().map(|own| other.iter().filter(|other| own >= other).count()).sum();
    let (gain, step) = (theirs - mine, own.len().saturating_sub(MIN_ROUNDS).min(MAX_UPSETS.len() - 1));
    if gain < MATERIAL_MS.max(MIN_SHARE * theirs) || upsets > MAX_UPSETS[MAX_UPSETS.len() - 1] {
        Shown::No
    } else if upsets <= MAX_UPSETS[step] && (step > 0 || gain >= LARGE_SHARE * theirs) {
        Shown::Yes
    } else {
        Shown::NotYet
    }
}

/// Servers that one thread has in all of `own`, and in under half of `other`: a race may go either way once.
fn offered_only_in<'a>(own: &'a [Launch], other: &[Launch]) -> Vec<&'a Text> {
    let mut servers = Vec::new();
    for (thread, offered) in own.first().iter().flat_map(|first| first.offered.iter().enumerate()) {
        for server in offered {
            let has = |launch: &&Launch| launch.offered.get(thread).is_some_and(|offered| offered.contains(server));
            let count = |launches: &[Launch]| launches.iter().filter(has).count();
            if count(own) == own.len() && 2 * count(other) < other.len() && !servers.contains(&server) {
                servers.push(server);
            }
        }
    }
    servers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Random;
    use crate::{Session, SessionTimestamps};

    fn launch([launch_ms, thread_ms]: [f64; 2], offered: &[&'static str]) -> Launch {
        let session = |ms| {
            let (session_create_start, prompt_start, first_model_output) = (Some(0.0), Some(ms), Some(ms));
            let at = SessionTimestamps { session_create_start, prompt_start, first_model_output, ..Default::default() };
            Session { timestamps: SessionTimestamps { session_ready: Some(ms), ..at }, ..Session::default() }
        };
        let mut sample = Sample { sessions: vec![session(launch_ms), session(thread_ms)], ..Sample::default() };
        sample.cleanup.completed = true;
        Launch { run: sample, offered: vec![offered.iter().map(|name| Text::from(*name)).collect(); 2] }
    }

    /// Takes rounds until there is a finding.
    fn finding(mut round: impl FnMut() -> [Launch; 2]) -> (RemedyFinding, usize) {
        let mut trial = RemedyTrial::default();
        while trial.finding == RemedyFinding::Unfinished {
            let [without, with] = round();
            trial.without.push(without);
            trial.with.push(with);
            trial.summarize();
            assert!(trial.rounds() <= RemedyTrial::MAX_ROUNDS);
        }
        (trial.finding, trial.rounds())
    }

    #[test]
    fn each_finding_takes_as_few_rounds_as_it_can() {
        let against = |with, offered| finding(|| [launch([1000.0, 500.0], &["a"]), launch(with, offered)]);
        assert_eq!(against([1000.0, 100.0], &["a"]), (RemedyFinding::Faster, 3));
        assert_eq!(against([900.0, 500.0], &["a"]), (RemedyFinding::Faster, 4));
        assert_eq!(against([980.0, 495.0], &["a"]), (RemedyFinding::NoGain, 3));
        assert_eq!(against([2000.0, 100.0], &["a"]), (RemedyFinding::Slower, 3));
        assert_eq!(against([100.0, 100.0], &[]), (RemedyFinding::FewerTools, 3));
        assert_eq!(against([1000.0, 500.0], &["a", "b"]), (RemedyFinding::MoreTools, 3));
    }

    #[test]
    fn noise_is_seldom_advised_and_a_gain_of_its_size_nearly_always() {
        let mut random = Random::new(7);
        let mut advised = |gain: f64| {
            let mut noisy =
                |less: f64| launch([2000.0 - less, 300.0].map(|ms| ms * (1.0 + random.below(150) as f64 / 1e3)), &[]);
            (0..1000).filter(|_| finding(|| [noisy(0.0), noisy(gain)]).0 == RemedyFinding::Faster).count()
        };
        let (by_chance, rightly) = (advised(0.0), advised(300.0));
        assert!(by_chance <= 50 && rightly >= 950, "{by_chance} and {rightly} of 1000");
    }
}
