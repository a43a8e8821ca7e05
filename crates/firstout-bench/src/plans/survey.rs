//! `measure`: rounds in which every target runs once.

use firstout_results::modes::Survey;
use firstout_results::{Artifact, Body, Protocol};

use crate::sample::{Sample, Script, Slot};
use crate::{Bench, BenchError, ResultFolder, Subject};

pub struct SurveyPlan {
    pub subjects: Vec<Subject>,
    /// Presets that were looked for in vain.
    pub not_found: Vec<String>,
    pub protocol: Protocol,
    pub runs: usize,
    pub sessions: usize,
}

impl Bench {
    pub fn survey(&self, plan: SurveyPlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let SurveyPlan { mut subjects, not_found, protocol, runs, sessions } = plan;
        name_apart(&mut subjects);
        let variants = subjects.iter().map(|subject| subject.variant.clone()).collect();
        let mut survey = Survey::new(protocol.clone(), variants, runs, sessions);
        survey.config.not_found = not_found;
        let warmups = survey.config.warmup_runs;
        self.run(folder.into(), async move |harness| {
            harness.save(Body::Survey(survey.clone()))?;
            let mut sound: Vec<_> = subjects.iter().collect();
            for round in 0..warmups + runs {
                harness.expect((warmups + runs - round) * sound.len());
                let measured = round >= warmups;
                let index = if measured { round - warmups + 1 } else { round + 1 };
                // Rotation gives each target every place in a round, so that drift favours none.
                let order: Vec<_> = sound.iter().copied().cycle().skip(index - 1).take(sound.len()).collect();
                for (position, subject) in order.into_iter().enumerate() {
                    let sample = Sample { subject, protocol: &protocol, script: Script::Turns { sessions } };
                    let slot = Slot {
                        variant: &subject.variant.name,
                        measured,
                        index,
                        pair_index: None,
                        position: Some(position + 1),
                    };
                    let run = harness.take(sample, slot).await?;
                    // A broken target is left out from here on, and the others go on.
                    sound.retain(|other| run.is_valid() || other.variant.name != run.variant);
                    if measured { &mut survey.runs } else { &mut survey.warmup_runs }.push(run);
                    harness.save(Body::Survey(survey.clone()))?;
                    if harness.is_tainted() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }
}

/// Samples name their target, so no two may share a name.
fn name_apart(subjects: &mut [Subject]) {
    for index in 0..subjects.len() {
        let (earlier, rest) = subjects.split_at_mut(index);
        let name = &mut rest[0].variant.name;
        let (given, mut number) = (name.clone(), 1);
        while earlier.iter().any(|other| other.variant.name == *name) {
            number += 1;
            *name = format!("{given} ({number})");
        }
    }
}
