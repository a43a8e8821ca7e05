//! `measure --mine` and `profile --mine`: the proof, two warm-ups, and then the launches that the result asks for.

use std::sync::Arc;
use std::time::Instant;

use firstout_results::modes::{self, DeclaredPart, Mine, MineConfig, NextLaunch};
use firstout_results::{Artifact, Body, NetworkKind, Protocol, Sample, Text};
use firstout_targets::{Part, PartKind, Rewrite};

use super::repository::Bulk;
use super::warm_up::Taps;
use super::{Proof, UserSetup, held, holding, prove};
use crate::arm::Arm;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::sample::{Script, blank_sample};
use crate::{Bench, BenchError, ResultFolder};

pub struct MinePlan {
    pub user: Arc<UserSetup>,
    /// `measure` or `profile`.
    pub command: &'static str,
    pub protocol: Protocol,
    pub threads: usize,
    pub repeats: usize,
}

impl MinePlan {
    pub fn announcement(&self) -> String {
        // The repository is one more part, and the warm-up one more launch.
        self.user.announcement(MineConfig::most_launches(self.user.parts().count() + 1) + 1)
    }

    fn config(&self, proof: Option<&Proof>, bulk: Option<&Bulk>) -> MineConfig {
        let (user, can_mount) = (&self.user, proof.is_some_and(|proof| proof.can_mount));
        let secrets: Vec<_> = user.secrets().collect();
        let declare = |part: &Part| DeclaredPart {
            name: quote_name(&part.name, &secrets),
            kind: match part.kind {
                PartKind::Server => modes::PartKind::Server,
                PartKind::Hook => modes::PartKind::Hook,
                PartKind::Extension => modes::PartKind::Extension,
                PartKind::Plugin => modes::PartKind::Plugin,
                PartKind::Instructions => modes::PartKind::Instructions,
            },
            scope: part.scope.to_string(),
            files: None,
            can_be_left_out: user.can_change(part, can_mount),
            start: None,
        };
        let repository = bulk.map(|bulk| DeclaredPart {
            name: "repository".into(),
            kind: modes::PartKind::Repository,
            scope: "project".into(),
            files: Some(bulk.tracked_files),
            can_be_left_out: can_mount,
            start: None,
        });
        MineConfig {
            protocol: holding(&self.protocol),
            command: self.command.into(),
            argument: user.argument.clone(),
            variant: user.resolved.variant.clone(),
            threads: self.threads,
            repeats: self.repeats,
            network: proof.map_or(NetworkKind::LoopbackOnly, |proof| proof.network),
            protects_project: can_mount && !user.project_folders().is_empty(),
            sees_tools: user.rules.tool_prefix.is_some(),
            parts: user.parts().map(declare).chain(repository).collect(),
        }
    }

    fn run(&self, harness: &mut Harness<'_>) -> Result<(), Halt> {
        let (user, bulk) = (&self.user, Bulk::of(&self.user));
        let (started, most_launches) = (Instant::now(), MineConfig::most_launches(user.parts().count() + 1));
        harness.expect(most_launches + 1, Some(MineConfig::TIME_LIMIT));
        let (sample, proof) = prove(harness, user, &self.protocol)?;
        let mut mine = Mine::new(self.config(proof.as_ref(), bulk.as_ref()));
        mine.proof = Some(sample);
        save(harness, &mine)?;
        let Some(proof) = proof else { return Ok(()) };

        let mut yours = self.warm_up(harness, &proof, &mut mine)?;
        let mut empty = harness.arm(held(user.resolved.clone(), &self.protocol, 1))?;
        mine.warmup_runs.push(harness.take_probed(&mut empty, &self.blank("an empty home", None), &mut ())?);
        save(harness, &mine)?;
        if !mine.warmup_runs.iter().all(Sample::is_valid) {
            return Ok(());
        }
        while let Some(launch) = mine.next_launch().filter(|_| !harness.is_tainted) {
            if started.elapsed() > MineConfig::TIME_LIMIT {
                harness.expect(mine.launches_needed(), None);
            }
            let (arm, name) = match &launch {
                NextLaunch::EmptyHome => (&mut empty, "an empty home".into()),
                NextLaunch::Without(left_out) => {
                    let own = yours.spec.own.as_mut().expect("this arm is of the user's set-up");
                    own.rewrites = self.without(left_out, bulk.as_ref())?;
                    (&mut yours, label(&mine, left_out))
                }
            };
            arm.spec.script = Script::Held { sessions: self.threads };
            let sample = harness.take_probed(arm, &self.blank(&name, Some(mine.runs_of(&launch).len())), &mut ())?;
            mine.add(launch, sample);
            save(harness, &mine)?;
        }
        Ok(())
    }

    /// Launches the whole set-up once, with a tap before each server that can have one.
    fn warm_up(&self, harness: &mut Harness<'_>, proof: &Proof, mine: &mut Mine) -> Result<Arm, Halt> {
        let user = &self.user;
        let (mut taps, rewrites) = Taps::place(user, harness.new_path(), proof.can_mount)?;
        let mut arm = proof.arm(harness, user.resolved.clone(), rewrites, 1)?;
        mine.warmup_runs.push(harness.take_probed(&mut arm, &self.blank("your set-up", None), &mut taps)?);
        arm.spec.thread_pause = taps.last_listed;
        for (part, start) in taps.seen {
            mine.config.parts[part].start = Some(start);
        }
        save(harness, mine)?;
        Ok(arm)
    }

    fn without(&self, left_out: &[usize], bulk: Option<&Bulk>) -> Result<Vec<Rewrite>, BenchError> {
        let all: Vec<_> = self.user.parts().collect();
        let parts: Vec<_> = left_out.iter().filter_map(|&index| all.get(index).copied()).collect();
        let mut rewrites = self.user.setup.without(&parts)?;
        let hidden = bulk.filter(|_| left_out.contains(&all.len())).into_iter().flat_map(|bulk| &bulk.folders);
        rewrites.extend(hidden.map(|path| Rewrite { path: path.clone(), text: None }));
        Ok(rewrites)
    }

    /// `earlier` is the number of launches of its kind so far, and none for a warm-up.
    fn blank(&self, name: &str, earlier: Option<usize>) -> Sample {
        let blank = blank_sample(&self.user.resolved, earlier.is_some(), earlier.unwrap_or(0) + 1);
        Sample { variant: name.into(), ..blank }
    }
}

impl Bench {
    pub fn mine(&self, plan: &MinePlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        plan.user.check_network(self.network)?;
        self.run(folder.into(), |harness| {
            save(harness, &Mine::new(plan.config(None, None)))?;
            plan.run(harness)
        })
    }
}

fn save(harness: &mut Harness<'_>, mine: &Mine) -> Result<(), BenchError> {
    harness.recorder.save(Body::Mine(mine.clone()))
}

fn label(mine: &Mine, left_out: &[usize]) -> String {
    match left_out {
        [] => "your set-up".into(),
        [part] => format!("without {}", mine.config.parts[*part].name),
        parts => format!("without {} parts", parts.len()),
    }
}

/// A name is the user's label for a part, which they want to find in the result.
pub(super) fn quote_name(name: &str, secrets: &[String]) -> Text {
    const SHORTEST_SECRET: usize = 12;
    let has_secret = secrets.iter().any(|secret| secret.len() >= SHORTEST_SECRET && name.contains(secret));
    if has_secret { Text::private(name) } else { Text::harmless(name) }
}
