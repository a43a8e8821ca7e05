//! `tune`: which remedies shorten the wait, alone and together?

use std::collections::BTreeMap;

use super::{Mode, Paired, PairedMetric, PlannedPair, failures_by_code};
use crate::stats::median;
use crate::words::{ms, number};
use crate::{Decision, FailureCode, Metric, Outcome, Sample, Text, Variant};

/// A combination is advised unless it leaves this many times the share of the wait that another trial leaves.
/// Trials run one after another, so smaller gaps between them are drift.
const CLEARLY_WORSE: f64 = 1.25;

stored! {
    pub struct Tune {
        pub config: TuneConfig,
        pub trials: Vec<Trial>,
        pub summary: TuneSummary,
    }

    pub struct TuneConfig {
        pub variant: Variant,
        /// The agent's id in the ACP registry.
        #[serde(default)]
        pub registry_id: Option<Text>,
        /// For each trial, which may stop sooner.
        pub max_pairs: usize,
        pub remedies: Vec<DeclaredRemedy>,
    }

    pub struct DeclaredRemedy {
        pub name: String,
        pub price: Text,
        pub uses_spare: bool,
        /// Why it does not fit this installation.
        pub skipped: Option<Text>,
    }

    /// The target as installed, against the target with some remedies.
    pub struct Trial {
        pub remedies: Vec<String>,
        pub setup: Setup,
        pub comparison: Paired,
    }

    /// How a user starts the agent with those remedies.
    pub struct Setup {
        pub command: Vec<Text>,
        /// Only the variables that the remedies add.
        pub env: BTreeMap<String, Text>,
    }

    #[derive(Default)]
    pub struct TuneSummary {
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub advice: Option<Advice>,
        pub decision: Decision,
    }

    pub struct Advice {
        pub remedies: Vec<String>,
        #[serde(flatten)]
        pub setup: Setup,
        /// The same as one line for a POSIX shell.
        pub shell_command: String,
    }
}

impl Trial {
    pub fn name(&self) -> String {
        self.remedies.join(" + ")
    }

    /// Whether no pair is left to take: it is decided, out of pairs, or a sample failed.
    pub fn is_over(&self) -> bool {
        self.has_failed() || self.comparison.samples.all_valid() && self.comparison.next_pair().is_none()
    }

    pub fn has_failed(&self) -> bool {
        self.comparison.samples.processes().any(|sample| !sample.is_valid())
    }

    pub fn total(&self) -> Option<PairedMetric> {
        self.comparison.compare_metric(Metric::PRIMARY)
    }

    /// The share of the wait that is left, if the remedies are shown to help.
    pub fn share_left(&self) -> Option<f64> {
        let total = self.total().filter(|_| self.is_over() && !self.has_failed())?;
        let helps = self.comparison.decide(&total).outcome == Outcome::Improved;
        helps.then(|| total.arms.candidate.p50 / total.arms.control.p50)
    }

    /// The median proportional set size of the waiting spare.
    pub fn spare_bytes(&self) -> Option<f64> {
        let candidates = self.comparison.samples.pairs.iter().filter_map(|pair| pair.arms.candidate.as_ref());
        let idle = candidates.flat_map(|sample| &sample.resources).filter(|reading| reading.sessions == 0);
        median(idle.filter_map(|reading| Some(reading.pss_bytes? as f64)))
    }

    /// A remedy that breaks the agent is a finding. An agent that fails without it, or a tree that could
    /// not be ended, leaves nothing to compare.
    fn control_failure(&self) -> Option<String> {
        let samples = &self.comparison.samples;
        let controls = samples.warmups.iter().chain(&samples.pairs).filter_map(|pair| pair.arms.control.as_ref());
        let unended = samples.processes().filter(|sample| sample.diagnostics.deferred_temp_root.is_some());
        controls.chain(unended).find_map(Sample::invalid_reason)
    }
}

impl Tune {
    pub fn new(config: TuneConfig) -> Self {
        Self { config, trials: Vec::new(), summary: TuneSummary::default() }
    }

    /// The remedies of the next trial: each alone, then the winners that need no spare, which is what a miss
    /// gets, then all the winners.
    pub fn next_trial(&self) -> Option<Vec<String>> {
        if self.trials.iter().any(|trial| trial.control_failure().is_some()) {
            return None;
        }
        let usable = || self.config.remedies.iter().filter(|remedy| remedy.skipped.is_none());
        let winners = |with_spare: bool| {
            let won = |name: &String| self.trial(std::slice::from_ref(name)).and_then(Trial::share_left).is_some();
            let winners = || usable().filter(|remedy| won(&remedy.name));
            // Each remedy with a spare includes the one before it.
            let spare = winners().rfind(|remedy| with_spare && remedy.uses_spare);
            let names = winners().filter(|remedy| !remedy.uses_spare).chain(spare).map(|remedy| remedy.name.clone());
            Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty())
        };
        let mut planned =
            usable().map(|remedy| vec![remedy.name.clone()]).chain([false, true].into_iter().filter_map(winners));
        planned.find(|names| !self.trial(names).is_some_and(Trial::is_over))
    }

    fn trial(&self, remedies: &[String]) -> Option<&Trial> {
        self.trials.iter().find(|trial| trial.remedies == remedies)
    }

    /// The trial with the most remedies among those that are about as good as the best.
    pub fn advised_trial(&self) -> Option<&Trial> {
        let helpful: Vec<_> = self.trials.iter().filter_map(|trial| Some((trial, trial.share_left()?))).collect();
        let best = helpful.iter().map(|(_, share)| *share).min_by(f64::total_cmp)?;
        let close = helpful.into_iter().filter(|(_, share)| *share <= best * CLEARLY_WORSE);
        close
            .max_by(|a, b| a.0.remedies.len().cmp(&b.0.remedies.len()).then(b.1.total_cmp(&a.1)))
            .map(|(trial, _)| trial)
    }

    fn decide(&self) -> Decision {
        if let Some(reason) = self.trials.iter().find_map(Trial::control_failure) {
            return Decision::new(Outcome::Invalid, reason);
        }
        if self.next_trial().is_some() {
            return Decision::default();
        }
        let name = &self.config.variant.name;
        let Some((trial, total)) = self.advised_trial().and_then(|trial| Some((trial, trial.total()?))) else {
            let failed = self.trials.iter().filter(|trial| trial.has_failed()).count();
            return if failed == self.trials.len() {
                Decision::new(Outcome::Invalid, format!("{name} failed with every remedy."))
            } else {
                Decision::new(Outcome::Inconclusive, format!("No remedy is shown to make {name} faster."))
            };
        };
        let (before, after) = (number(total.arms.control.p50), ms(total.arms.candidate.p50));
        let hit = if trial.spare_bytes().is_some() { ", when a spare is waiting" } else { "" };
        let sentence =
            format!("With {}, {name}'s wait for its first output falls from {before} to {after}{hit}.", trial.name());
        Decision::new(Outcome::Improved, sentence)
    }
}

impl Setup {
    /// With each value as `read` gives it.
    pub fn shell_command(&self, read: impl Fn(&Text) -> String) -> String {
        let variables = self.env.iter().map(|(name, value)| format!("{name}={}", read(value)));
        let prefix = (!self.env.is_empty()).then(|| "env".to_owned());
        let words = prefix.into_iter().chain(variables).chain(self.command.iter().map(&read));
        let words: Vec<_> = words.collect();
        shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str)).expect("only a NUL is refused")
    }
}

impl Mode for Tune {
    fn summarize(&mut self) {
        self.trials.iter_mut().for_each(|trial| trial.comparison.summarize());
        let decision = self.decide();
        let advice = self.advised_trial().filter(|_| decision.outcome == Outcome::Improved).map(|trial| Advice {
            remedies: trial.remedies.clone(),
            setup: trial.setup.clone(),
            shell_command: trial.setup.shell_command(Text::to_string),
        });
        self.summary = TuneSummary { failures_by_code: failures_by_code(self.processes()), advice, decision };
    }

    /// Its pairs are those of its latest trial.
    fn record(&mut self, sample: Sample) {
        if let Some(trial) = self.trials.last_mut() {
            trial.comparison.record(sample);
        }
    }

    fn next_pair(&self) -> Option<PlannedPair> {
        self.trials.last()?.comparison.next_pair()
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variant]
    }

    fn processes(&self) -> Vec<&Sample> {
        self.trials.iter().flat_map(|trial| trial.comparison.processes()).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
