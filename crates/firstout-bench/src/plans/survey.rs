//! `measure`: rounds in which every target runs once.

use firstout_results::modes::Survey;
use firstout_results::{Artifact, Body, Protocol, Sample};

use crate::sample::{SampleSpec, Script, blank_sample};
use crate::{Bench, BenchError, ResolvedTarget, ResultFolder};

pub struct SurveyPlan {
    pub targets: Vec<ResolvedTarget>,
    /// Presets that were looked for in vain.
    pub not_found: Vec<String>,
    pub protocol: Protocol,
    pub runs: usize,
    pub sessions: usize,
}

impl Bench {
    pub fn survey(&self, plan: SurveyPlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let SurveyPlan { mut targets, not_found, protocol, runs, sessions } = plan;
        name_apart(&mut targets);
        let variants = targets.iter().map(|target| target.variant.clone()).collect();
        let mut survey = Survey::new(protocol.clone(), variants, runs, sessions);
        survey.config.not_found = not_found;
        let warmups = survey.config.warmup_runs;
        self.run(folder.into(), |harness| {
            harness.recorder.save(Body::Survey(survey))?;
            let arm = |target| harness.arm(SampleSpec::new(target, &protocol, Script::Turns { sessions }));
            let mut sound: Vec<_> = targets.into_iter().map(arm).collect::<Result<_, _>>()?;
            for round in 0..warmups + runs {
                harness.expect((warmups + runs - round) * sound.len(), None);
                let measured = round >= warmups;
                let index = if measured { round - warmups + 1 } else { round + 1 };
                let mut is_sound = vec![true; sound.len()];
                for position in 0..sound.len() {
                    // Rotation gives each target every place in a round, so that drift favours none.
                    let turn = (index - 1 + position) % sound.len();
                    let arm = &mut sound[turn];
                    let blank = Sample {
                        order_position: Some(position + 1),
                        ..blank_sample(&arm.spec.target, measured, index)
                    };
                    is_sound[turn] = harness.take(arm, &blank)?;
                    if harness.is_tainted {
                        return Ok(());
                    }
                }
                // A broken target is left out from here on, and the others go on.
                sound = sound.into_iter().zip(is_sound).filter_map(|(arm, is_sound)| is_sound.then_some(arm)).collect();
            }
            Ok(())
        })
    }
}

/// Samples name their target, so no two may share a name.
fn name_apart(targets: &mut [ResolvedTarget]) {
    for index in 0..targets.len() {
        let (earlier, rest) = targets.split_at_mut(index);
        let name = &mut rest[0].variant.name;
        let (given, mut number) = (name.clone(), 1);
        while earlier.iter().any(|other| other.variant.name == *name) {
            number += 1;
            *name = format!("{given} ({number})");
        }
    }
}
