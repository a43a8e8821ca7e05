//! `tune`: one early-stopping comparison for each remedy, and then for the winners together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use firstout_results::modes::{DeclaredRemedy, Pair, Paired, PairedConfig, Pairs, Setup, Trial, Tune, TuneConfig};
use firstout_results::{Arms, Artifact, Body, Metric, Protocol, Status};
use firstout_targets::{Remedy, Secrets, Target, Transport};

use super::pairs::{PairPlan, take_pairs};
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
        match declared.iter().map(|remedy| remedy.skipped.clone()).collect::<Option<Vec<_>>>() {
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
            price: remedy.price.clone(),
            uses_spare: remedy.uses_spare,
            skipped: self.target.with_remedies(&[remedy]).err(),
        };
        let remedies = self.remedies.iter().map(declare).collect();
        TuneConfig { variant: self.control.variant.clone(), max_pairs: self.max_pairs, remedies }
    }

    async fn run_trial(&self, harness: &mut Harness<'_>, tune: &mut Tune, names: Vec<String>) -> Result<(), Halt> {
        let chosen: Vec<_> = self.remedies.iter().filter(|(name, _)| names.contains(name)).map(|(_, it)| it).collect();
        let mut target = self.target.with_remedies(&chosen).map_err(BenchError::Plan)?;
        target.name = format!("{} with {}", target.name, names.join(" + "));
        let setup = setup(&self.target, &target, &chosen);
        let mut candidate = Subject::new(target)?;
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

/// The target's own variables are left out: they point the agent at the fake Provider.
fn setup(installed: &Target, target: &Target, remedies: &[&Remedy]) -> Setup {
    let added = target.settings.env.iter().filter(|(name, value)| installed.settings.env.get(*name) != Some(value));
    let mut env: BTreeMap<_, _> = added.filter_map(|(name, value)| Some((name.clone(), value.as_literal()?))).collect();
    if remedies.iter().any(|remedy| remedy.compile_cache) {
        env.insert("NODE_COMPILE_CACHE".into(), users_cache().join("node-compile-cache").display().to_string());
    }
    let secrets = Secrets::of(&target.settings);
    let word = |word: &firstout_targets::Template| secrets.mask(&word.as_literal().unwrap_or_else(|| word.to_string()));
    Setup { command: target.settings.command.iter().map(word).collect(), env }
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
        }
        self.run(folder.into(), async |harness| {
            harness.save(tune.body())?;
            while let Some(names) = tune.next_trial().filter(|_| !harness.is_tainted()) {
                plan.run_trial(harness, &mut tune, names).await?;
            }
            Ok(())
        })
    }
}
