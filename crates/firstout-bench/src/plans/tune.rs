//! `tune`: one early-stopping comparison for each remedy, and then for the winners together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use firstout_results::modes::{DeclaredRemedy, Pair, Paired, PairedConfig, Pairs, Setup, Trial, Tune, TuneConfig};
use firstout_results::{Arms, Artifact, Body, Metric, Protocol, Status, Text};
use firstout_targets::{Remedy, Target, Transport};

use super::pairs::{PairPlan, take_pairs};
use crate::disclosure::{quote, quote_word};
use crate::harness::{Halt, Harness};
use crate::sample::{Sample, Script};
use crate::subject::variants;
use crate::{Bench, BenchError, ResultFolder, Subject};

/// One launch sets up each arm's home and fills its cache.
const WARMUP_PAIRS: usize = 1;

/// A checked plan for `tune`.
pub struct TunePlan {
    target: Target,
    control: Subject,
    remedies: Vec<(String, Remedy)>,
    protocol: Protocol,
    max_pairs: usize,
}

impl TunePlan {
    /// With the remedies named in `only`, or with all of the target's if there are none.
    pub fn new(target: &str, only: &[String], protocol: Protocol, max_pairs: usize) -> Result<Self, BenchError> {
        let target = Target::load(target)?;
        let (name, mut remedies) = (&target.name, target.settings.remedies());
        let refuse = |why| Err(BenchError::Plan(why));
        if target.settings.transport != Transport::Stdio {
            return refuse(format!("{name} is a daemon, and `tune` is for agents that a client starts over stdio"));
        }
        if remedies.is_empty() {
            return refuse(format!(
                "{name} declares no remedy. Add [remedies.NAME] or [warm.watch] to its target file"
            ));
        }
        let names: Vec<_> = remedies.iter().map(|(name, _)| name.clone()).collect();
        if let Some(unknown) = only.iter().find(|wanted| !names.contains(wanted)) {
            return refuse(format!("{name} has no remedy {unknown:?}. It has: {}", names.join(", ")));
        }
        remedies.retain(|(name, _)| only.is_empty() || only.contains(name));
        let plan = Self { control: Subject::new(target.clone())?, target, remedies, protocol, max_pairs };
        let declared = plan.config().remedies;
        match declared.iter().map(|remedy| remedy.skipped.as_ref().map(Text::whole)).collect::<Option<Vec<_>>>() {
            Some(reasons) => refuse(format!("no remedy fits: {}", reasons.join("; "))),
            None => Ok(plan),
        }
    }

    pub fn can_resume(earlier: &Artifact) -> bool {
        matches!(earlier.body, Body::Tune(_)) && earlier.status != Status::Complete
    }

    fn config(&self) -> TuneConfig {
        let declare = |(name, remedy): &(String, Remedy)| DeclaredRemedy {
            name: name.clone(),
            price: quote(&remedy.price),
            uses_spare: remedy.uses_spare,
            skipped: self.target.with_remedies(&[remedy]).err().map(Text::private),
        };
        let remedies = self.remedies.iter().map(declare).collect();
        let registry_id = self.target.settings.registry_id.as_deref().map(quote);
        TuneConfig { variant: self.control.variant.clone(), registry_id, max_pairs: self.max_pairs, remedies }
    }

    fn chosen(&self, names: &[String]) -> Vec<&Remedy> {
        self.remedies.iter().filter(|(name, _)| names.contains(name)).map(|(_, remedy)| remedy).collect()
    }

    /// The target with these remedies, and how a user would start it so.
    fn candidate(&self, names: &[String]) -> Result<(Subject, Setup), BenchError> {
        let chosen = self.chosen(names);
        let mut target = self.target.with_remedies(&chosen).map_err(BenchError::Plan)?;
        target.name = format!("{} with {}", target.name, names.join(" + "));
        // The control's credentials cover the remedies, and leave their other values to be shown.
        let candidate = Subject { credentials: self.control.credentials.clone(), ..Subject::new(target)? };
        let quote = |word| quote_word(word, &candidate.variant.cli_path);
        // The target's own variables are left out: they point the agent at the fake Provider.
        let added =
            candidate.settings.env.iter().filter(|(name, value)| self.target.settings.env.get(*name) != Some(value));
        let mut env: BTreeMap<_, _> = added.map(|(name, value)| (name.clone(), quote(value))).collect();
        if chosen.iter().any(|remedy| remedy.compile_cache) {
            env.insert("NODE_COMPILE_CACHE".into(), Text::harmless(users_cache().join("node-compile-cache").display()));
        }
        let setup = Setup { command: candidate.variant.command.clone(), env };
        Ok((candidate, setup))
    }

    async fn run_trial(&self, harness: &mut Harness<'_>, tune: &mut Tune, names: Vec<String>) -> Result<(), Halt> {
        let (chosen, (mut candidate, setup)) = (self.chosen(&names), self.candidate(&names)?);
        if chosen.iter().any(|remedy| remedy.compile_cache) {
            candidate = harness.with_cache(&candidate);
        }
        let arms = Arms { control: &self.control, candidate: &candidate };
        harness.move_in(arms.control, &self.protocol, false)?;
        harness.move_in(arms.candidate, &self.protocol, chosen.iter().any(|remedy| remedy.uses_spare))?;

        let config = PairedConfig::formal(self.protocol.clone(), variants(arms), self.max_pairs);
        let config = config.exploring(Metric::PRIMARY, uuid::Uuid::new_v4().as_fields().0);
        let comparison = Paired::new(PairedConfig { warmup_pairs: WARMUP_PAIRS, waits_for_stages: false, ..config });
        tune.trials.push(Trial { remedies: names, setup, comparison });
        // Each remedy alone, and two combinations.
        let trials_left = (self.remedies.len() + 3).saturating_sub(tune.trials.len());
        harness.expect(trials_left * 2 * (WARMUP_PAIRS + self.max_pairs));
        let sample = |subject| Sample { subject, protocol: &self.protocol, script: Script::Turns { sessions: 1 } };
        take_pairs(harness, tune, arms.map(sample)).await?;
        Ok(harness.move_out()?)
    }
}

fn users_cache() -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"))
}

/// Its pairs are those of its latest trial.
impl PairPlan for Tune {
    fn warmup_pairs(&self) -> usize {
        WARMUP_PAIRS
    }

    fn next_pair(&self) -> Option<Pair> {
        self.trials.last()?.comparison.next_pair()
    }

    fn samples(&mut self) -> &mut Pairs {
        &mut self.trials.last_mut().expect("a trial has been begun").comparison.samples
    }

    fn body(&self) -> Body {
        Body::Tune(self.clone())
    }
}

impl Bench {
    /// Takes over the finished trials of an interrupted run in `folder`.
    pub fn tune(&self, plan: &TunePlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let mut tune = Tune::new(plan.config());
        if let Some(earlier @ Artifact { body: Body::Tune(old), .. }) = &folder.earlier {
            if old.config != tune.config || !earlier.platform.is_same_host(&self.platform(false)?) {
                let why = "holds an unfinished run of another target, with other options, or from another host".into();
                return Err(BenchError::Occupied { path: folder.path().into(), why });
            }
            let is_decided = |trial: &&Trial| trial.is_over() && !trial.has_failed();
            tune.trials = old.trials.iter().filter(is_decided).cloned().collect();
            // The stored set-ups lack their private parts.
            for trial in &mut tune.trials {
                trial.setup = plan.candidate(&trial.remedies)?.1;
            }
        }
        self.run(folder.into(), async |harness| {
            harness.mask_in_reports(&plan.control);
            harness.save(tune.body())?;
            while let Some(names) = tune.next_trial().filter(|_| !harness.is_tainted()) {
                plan.run_trial(harness, &mut tune, names).await?;
            }
            Ok(())
        })
    }
}
