//! `profile`: unprofiled starts for the totals and the timeline, and then starts under profilers.

use std::time::Duration;

use firstout_process::file_clock;
use firstout_results::functions::MIN_RUNS;
use firstout_results::modes::Profiled;
use firstout_results::{Arms, Artifact, Body, Protocol, Sample};

use crate::arm::Arm;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::profilers::{Profiling, RUNS_OF_TWO};
use crate::sample::{SampleSpec, Script, blank_sample};
use crate::watcher::Watcher;
use crate::{Bench, BenchError, ResolvedTarget, ResultFolder};

const RUNS_OF_ONE: usize = 3;

/// A checked plan for `profile`.
pub struct ProfilePlan {
    control: Option<ResolvedTarget>,
    /// The candidate, if there is a control.
    target: ResolvedTarget,
    protocol: Protocol,
    /// Of each target, under profilers.
    runs: usize,
}

impl ProfilePlan {
    pub fn one(target: ResolvedTarget, protocol: Protocol, runs: Option<usize>) -> Self {
        Self { control: None, target, protocol, runs: runs.unwrap_or(RUNS_OF_ONE) }
    }

    pub fn two(arms: Arms<ResolvedTarget>, protocol: Protocol, runs: Option<usize>) -> Result<Self, BenchError> {
        let runs = runs.unwrap_or(RUNS_OF_TWO);
        if runs < MIN_RUNS {
            return Err(BenchError::Plan(format!("to tell a difference from noise, give --runs {MIN_RUNS} or more")));
        }
        Ok(Self { control: Some(arms.control), target: arms.candidate, protocol, runs })
    }
}

impl Bench {
    pub fn profile(&self, plan: &ProfilePlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let began = file_clock();
        self.run(folder.into(), |harness| {
            let control = plan.control.as_ref().map(|control| control.variant.clone());
            let profiled = Profiled::new(plan.protocol.clone(), plan.target.variant.clone(), control);
            harness.recorder.save(Body::Profile(profiled.clone()))?;
            let mut starts = Starts { harness, profiled, began };
            match &plan.control {
                None => starts.of_one(plan),
                Some(control) => starts.of_two(Arms { control, candidate: &plan.target }, plan),
            }
        })
    }
}

struct Starts<'h, 'a> {
    harness: &'h mut Harness<'a>,
    profiled: Profiled,
    began: Duration,
}

impl Starts<'_, '_> {
    fn of_one(&mut self, plan: &ProfilePlan) -> Result<(), Halt> {
        let mut arm = self.arm(&plan.target, plan)?;
        self.harness.expect(2 + plan.runs, None);
        for measured in [false, true] {
            if !self.take_watched(&mut arm, &blank_sample(&plan.target, measured, 1))? {
                return Ok(());
            }
        }
        let functions = Profiling::new(self.harness, self.began).one(&mut arm, plan.runs, &self.profiled.runs[0])?;
        self.profiled.functions = Some(functions);
        self.save()
    }

    fn of_two(&mut self, targets: Arms<&ResolvedTarget>, plan: &ProfilePlan) -> Result<(), Halt> {
        let mut arms =
            Arms { control: self.arm(targets.control, plan)?, candidate: self.arm(targets.candidate, plan)? };
        let unprofiled = plan.runs.div_ceil(2);
        self.harness.expect(2 * (1 + unprofiled + plan.runs), None);
        for round in 0..=unprofiled {
            let mut order = Arms { control: &mut arms.control, candidate: &mut arms.candidate }.named();
            // The first measured start is the one shown, and so is the candidate's.
            order.rotate_left(round % 2);
            for (name, arm) in order {
                let blank = Sample { variant: name.into(), ..blank_sample(&plan.target, round > 0, round.max(1)) };
                if !self.take_watched(arm, &blank)? {
                    return Ok(());
                }
            }
        }
        let arms = Arms { control: &mut arms.control, candidate: &mut arms.candidate };
        self.profiled.functions = Some(Profiling::new(self.harness, self.began).two(arms, plan.runs)?);
        self.save()
    }

    fn arm(&mut self, target: &ResolvedTarget, plan: &ProfilePlan) -> Result<Arm, BenchError> {
        // Only the report of one target tells of a second session.
        let sessions = if plan.control.is_some() { 1 } else { 2 };
        self.harness.arm(SampleSpec::new(target.clone(), &plan.protocol, Script::Turns { sessions }))
    }

    /// Says whether it is valid. A warm-up is watched too: if it fails, where it got stuck is what the user came for.
    fn take_watched(&mut self, arm: &mut Arm, blank: &Sample) -> Result<bool, Halt> {
        let mut watcher = Watcher::default();
        let mut sample = self.harness.take_probed(arm, blank, &mut watcher)?;
        let timeline = watcher.timeline(&sample, arm.spec.protocol.timeouts_ms, self.began).transpose();
        let timeline = timeline.unwrap_or_else(|error| {
            sample.failure.get_or_insert(error.into());
            None
        });
        let (profiled, is_valid) = (&mut self.profiled, sample.is_valid());
        if !sample.measured && is_valid {
            profiled.warmup_runs.push(sample);
        } else if profiled.runs.is_empty() || !is_valid {
            profiled.timeline = timeline;
            profiled.runs.insert(0, sample);
        } else {
            profiled.runs.push(sample);
        }
        self.save().map(|()| is_valid)
    }

    fn save(&mut self) -> Result<(), Halt> {
        Ok(self.harness.recorder.save(Body::Profile(self.profiled.clone()))?)
    }
}
