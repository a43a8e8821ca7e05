//! `tune`: one early-stopping comparison for each remedy, and then for the winners together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use firstout_results::modes::{DeclaredRemedy, Paired, PairedConfig, Setup, Trial, Tune, TuneConfig};
use firstout_results::{Arms, Artifact, Body, Metric, Protocol, SampleState, Status, Text};
use firstout_targets::{Remedy, Target, Transport};

use super::pairs::{new_seed, take_pairs, two_arms};
use crate::disclosure::{quote, quote_word};
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::sample::{SampleSpec, Script};
use crate::target::variants;
use crate::{Bench, BenchError, ResolvedTarget, ResultFolder};

/// A checked plan for `tune`.
pub struct TunePlan {
    target: Target,
    control: ResolvedTarget,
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
        require_known(&target, only, &names)?;
        remedies.retain(|(name, _)| only.is_empty() || only.contains(name));
        let plan = Self {
            control: ResolvedTarget::new(target.clone())?,
            target,
            remedies,
            protocol: protocol.starting_from(SampleState::Accumulating),
            max_pairs,
        };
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
        let remedies = self.remedies.iter().map(|(name, remedy)| declare(&self.target, name, remedy)).collect();
        let registry_id = self.target.settings.registry_id.as_deref().map(quote);
        TuneConfig { variant: self.control.variant.clone(), registry_id, max_pairs: self.max_pairs, remedies }
    }

    fn chosen(&self, names: &[String]) -> Vec<&Remedy> {
        self.remedies.iter().filter(|(name, _)| names.contains(name)).map(|(_, remedy)| remedy).collect()
    }

    fn candidate(&self, names: &[String]) -> Result<(ResolvedTarget, Setup), BenchError> {
        let (mut candidate, setup) = with_remedies(&self.target, &self.control, &self.chosen(names))?;
        candidate.variant.name = format!("{} with {}", self.target.name, names.join(" + "));
        Ok((candidate, setup))
    }

    fn run_trial(&self, harness: &mut Harness<'_>, mut tune: Tune, names: Vec<String>) -> Result<(), Halt> {
        let (chosen, (mut candidate, setup)) = (self.chosen(&names), self.candidate(&names)?);
        if chosen.iter().any(|remedy| remedy.compile_cache) {
            candidate = harness.with_cache(&candidate);
        }
        let targets = Arms { control: self.control.clone(), candidate };
        let config = PairedConfig::formal(self.protocol.clone(), variants(targets.as_ref()), self.max_pairs);
        let comparison = Paired::new(config.exploring(Metric::PRIMARY, new_seed()));
        let pairs = comparison.config.warmup_pairs + self.max_pairs;
        tune.trials.push(Trial { remedies: names, setup, comparison });
        // Each remedy alone, and two combinations.
        harness.expect((self.remedies.len() + 3).saturating_sub(tune.trials.len()) * 2 * pairs, None);
        harness.recorder.save(Body::Tune(tune))?;

        let mut specs = targets.map(|target| SampleSpec::new(target, &self.protocol, Script::Turns { sessions: 1 }));
        specs.candidate.uses_spare = chosen.iter().any(|remedy| remedy.uses_spare);
        specs.candidate.makes_session = chosen.iter().any(|remedy| remedy.makes_session);
        let mut arms = two_arms(harness, specs)?;
        take_pairs(harness, &mut arms, None)?;
        if !harness.is_tainted {
            arms.control
                .remove_home()
                .and(arms.candidate.remove_home())
                .map_err(BenchError::harness("remove a home"))?;
        }
        Ok(())
    }
}

pub(crate) fn require_known(target: &Target, wanted: &[String], names: &[String]) -> Result<(), BenchError> {
    let Some(unknown) = wanted.iter().find(|wanted| !names.contains(wanted)) else { return Ok(()) };
    Err(BenchError::Plan(format!("{} has no remedy {unknown:?}. It has: {}", target.name, names.join(", "))))
}

pub(crate) fn declare(target: &Target, name: &str, remedy: &Remedy) -> DeclaredRemedy {
    DeclaredRemedy {
        name: name.into(),
        price: quote(&remedy.price),
        uses_spare: remedy.uses_spare,
        skipped: target.with_remedies(&[remedy]).err().map(Text::private),
    }
}

/// `target` with the `chosen` remedies, and how a user would start it so. `control` is the same without them.
pub(crate) fn with_remedies(
    target: &Target,
    control: &ResolvedTarget,
    chosen: &[&Remedy],
) -> Result<(ResolvedTarget, Setup), BenchError> {
    let changed = target.with_remedies(chosen).map_err(BenchError::Plan)?;
    // The control's credentials cover the remedies, and leave their other values to be shown.
    let candidate = ResolvedTarget { credentials: control.credentials.clone(), ..ResolvedTarget::new(changed)? };
    let quote = |word| quote_word(word, &candidate.variant.cli_path);
    // The target's own variables are left out: they point the agent at the fake Provider.
    let added = candidate.settings.env.iter().filter(|(name, value)| target.settings.env.get(*name) != Some(value));
    let mut env: BTreeMap<_, _> = added.map(|(name, value)| (name.clone(), quote(value))).collect();
    if chosen.iter().any(|remedy| remedy.compile_cache) {
        env.insert("NODE_COMPILE_CACHE".into(), Text::harmless(users_cache().join("node-compile-cache").display()));
    }
    let setup = Setup { command: candidate.variant.command.clone(), env };
    Ok((candidate, setup))
}

fn users_cache() -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"))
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
        self.run(folder.into(), |harness| {
            harness.recorder.credentials.add_all(&plan.control.credentials);
            harness.recorder.save(Body::Tune(tune))?;
            while let Body::Tune(tune) = harness.recorder.body()
                && let Some(names) = tune.next_trial().filter(|_| !harness.is_tainted)
            {
                plan.run_trial(harness, tune.clone(), names)?;
            }
            Ok(())
        })
    }
}
