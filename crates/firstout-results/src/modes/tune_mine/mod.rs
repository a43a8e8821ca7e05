//! `tune --mine`: remedies on a user's own set-up, each tried on top of those that have helped so far.

mod trial;

use std::collections::BTreeMap;

pub use trial::{Launch, RemedyFinding, RemedyTrial};

use super::{Advice, DeclaredRemedy, Mode, Waits, failures_by_code};
use crate::words::{ms, number};
use crate::{Decision, FailureCode, Outcome, Protocol, Sample, Text, Variant};

stored! {
    pub struct TuneMine {
        pub config: TuneMineConfig,
        /// The launch that shows, with loopback only, that the prompt goes to the fake Provider.
        pub proof: Option<Sample>,
        /// Of the set-up as it is. Those with a remedy are in its trial.
        pub warmup_runs: Vec<Sample>,
        pub trials: Vec<RemedyTrial>,
        /// Null until every remedy has had its turn.
        pub edits: Option<Vec<FileEdit>>,
        pub summary: TuneMineSummary,
    }

    pub struct TuneMineConfig {
        #[serde(flatten)]
        pub protocol: Protocol,
        pub variant: Variant,
        /// The TARGET as it was typed.
        pub argument: Option<String>,
        /// The agent's id in the ACP registry.
        pub registry_id: Option<Text>,
        /// In the order in which they are tried.
        pub remedies: Vec<DeclaredRemedy>,
        /// What the agent offers for a slow hook.
        pub hook_advice: Option<Text>,
    }

    /// What remedies change in one settings file.
    pub struct FileEdit {
        pub remedies: Vec<String>,
        pub file: Text,
        /// The change in words, with no value of the settings.
        pub description: Text,
        /// Its lines may hold secrets, so it is never stored.
        pub diff: Text,
        pub state: EditState,
        /// Why it is protected, or was refused.
        pub reason: Option<Text>,
    }

    #[derive(Default)]
    pub struct TuneMineSummary {
        /// The remedies that are advised.
        pub remedies: Vec<String>,
        /// Medians, as is the next.
        pub yours: Waits,
        /// With every advised remedy.
        pub tuned: Waits,
        /// How to start the agent, if an advised remedy changes that.
        pub advice: Option<Advice>,
        pub failures_by_code: BTreeMap<FailureCode, usize>,
        pub decision: Decision,
    }
}

stored_words! {
    pub enum EditState {
        /// `--apply` would make it.
        Advised,
        /// It helps but changes what the agent does, so `--apply` makes it only if `--only` names it.
        Offered,
        /// firstout does not write this file.
        Protected,
        Applied,
        /// `--apply` could not make it.
        Refused,
    }
}

impl TuneMine {
    pub const MCP: &str = "mcp";
    pub const BACKGROUND_HOOKS: &str = "background-hooks";
    /// Shows what the hooks cost that cannot run in the background. It is never advised.
    pub const NO_START_HOOKS: &str = "no-start-hooks";

    pub fn new(config: TuneMineConfig) -> Self {
        let (proof, warmup_runs, trials, edits, summary) = Default::default();
        Self { config, proof, warmup_runs, trials, edits, summary }
    }

    /// A remedy that breaks the agent is a finding. A set-up that fails without it, or a tree that could not be
    /// ended, leaves nothing to compare.
    pub fn control_failure(&self) -> Option<String> {
        let controls = self.trials.iter().flat_map(|trial| &trial.without).map(|launch| &launch.run);
        let unended = self.processes().into_iter().filter(|sample| sample.diagnostics.deferred_temp_root.is_some());
        self.proof.iter().chain(&self.warmup_runs).chain(controls).chain(unended).find_map(Sample::invalid_reason)
    }

    fn decide(&self, summary: &TuneMineSummary) -> Decision {
        if let Some(reason) = self.control_failure() {
            return Decision::new(Outcome::Invalid, reason);
        }
        let (name, Some(edits)) = (&self.config.variant.name, &self.edits) else { return Decision::default() };
        let change = |wait: fn(Waits) -> Option<f64>| {
            Some(format!("from {} to {}", number(wait(summary.yours)?), ms(wait(summary.tuned)?)))
        };
        let mut decision = match change(|it| it.launch_ms).zip(change(|it| it.new_thread_ms)) {
            Some((launch, thread)) => {
                let remedies = summary.remedies.join(" + ");
                let reason = format!("With {remedies}, a launch of {name} goes {launch}, and a new thread {thread}.");
                Decision::new(Outcome::Improved, reason)
            }
            None if self.trials.is_empty() => {
                Decision::new(Outcome::Inconclusive, format!("There is no remedy left to try on your {name}."))
            }
            None => Decision::new(Outcome::Inconclusive, format!("No remedy is advised for your {name}.")),
        };
        if edits.iter().any(|edit| edit.state == EditState::Refused) {
            decision.outcome = Outcome::Failed;
            decision.reasons.insert(0, "An advised edit was not made.".into());
        }
        decision
    }
}

impl Mode for TuneMine {
    fn summarize(&mut self) {
        self.trials.iter_mut().for_each(RemedyTrial::summarize);
        let advised: Vec<_> = self.trials.iter().filter(|trial| trial.is_advised()).collect();
        let starts_otherwise: Vec<_> = advised.iter().filter(|trial| trial.setup.is_some()).collect();
        let mut summary = TuneMineSummary {
            remedies: advised.iter().map(|trial| trial.remedy.clone()).collect(),
            yours: advised.first().copied().or(self.trials.first()).map(|it| it.waits_without).unwrap_or_default(),
            tuned: advised.last().map(|trial| trial.waits_with).unwrap_or_default(),
            advice: starts_otherwise.last().and_then(|trial| trial.setup.clone()).map(|setup| Advice {
                remedies: starts_otherwise.iter().map(|trial| trial.remedy.clone()).collect(),
                shell_command: setup.shell_command(Text::to_string),
                setup,
            }),
            failures_by_code: failures_by_code(self.processes()),
            decision: Decision::default(),
        };
        summary.decision = self.decide(&summary);
        self.summary = summary;
    }

    /// A sample does not say what it was tried with, so the plan puts all but these warm-ups into their trials.
    fn record(&mut self, sample: Sample) {
        self.warmup_runs.push(sample);
    }

    fn variants(&self) -> Vec<&Variant> {
        vec![&self.config.variant]
    }

    fn processes(&self) -> Vec<&Sample> {
        self.proof.iter().chain(&self.warmup_runs).chain(self.trials.iter().flat_map(RemedyTrial::processes)).collect()
    }

    fn decision(&self) -> &Decision {
        &self.summary.decision
    }
}
